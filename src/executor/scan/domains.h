/*
 * domains.h
 *	  Checks the constraints of domains on the values that come back from the workers.
 */
#ifndef JOIN_OPT_DOMAINS_H
#define JOIN_OPT_DOMAINS_H

#include "nodes/execnodes.h"

#include "protocol/stage_plan.h"

/* Returns the checks for the rows that this node scans; NIL if none is needed. */
extern List *domains_prepare(CustomScanState *node, const StagePlan *plan);
extern void domains_check(List *checks, const TupleTableSlot *row);

#endif
