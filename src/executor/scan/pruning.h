/*
 * pruning.h
 *	  Takes the shards that PostgreSQL prunes at executor start out of a stage plan.
 */
#ifndef JOIN_OPT_EXECUTOR_SCAN_PRUNING_H
#define JOIN_OPT_EXECUTOR_SCAN_PRUNING_H

#include "executor/scan_state.h"

/* The plan is the scan's own copy, and the scan's inputs have been collected. */
extern void pruning_apply(JoinOptState *state, StagePlan *plan);

#endif
