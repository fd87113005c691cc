/*
 * explain.h
 *	  Shows the tree of steps in EXPLAIN.
 */
#ifndef JOIN_OPT_EXECUTOR_SCAN_EXPLAIN_H
#define JOIN_OPT_EXECUTOR_SCAN_EXPLAIN_H

#include "executor/scan_state.h"

extern void explain_scan(CustomScanState *node, List *ancestors, ExplainState *es);

#endif
