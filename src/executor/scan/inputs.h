/*
 * inputs.h
 *	  The coordinator's own part of a distributed plan: its input plans and parameters.
 */
#ifndef JOIN_OPT_EXECUTOR_SCAN_INPUTS_H
#define JOIN_OPT_EXECUTOR_SCAN_INPUTS_H

#include "executor/scan_state.h"

extern void inputs_begin(CustomScanState *node, EState *estate, int eflags);
extern void inputs_end(CustomScanState *node);
extern void inputs_rescan(CustomScanState *node);

/* Finds the input plans and the parameters, also those of subqueries. */
extern void inputs_collect(JoinOptState *state, CustomScanState *node);

#endif
