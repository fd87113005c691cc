/*
 * rewrite.h
 *	  Puts batch nodes into a finished plan.
 */
#ifndef JOIN_OPT_BATCH_REWRITE_H
#define JOIN_OPT_BATCH_REWRITE_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/* Registers the nodes, so that parallel workers can read plans that hold them. */
extern void batch_init(void);

/* Replaces, in place, each node that a batch node covers. */
extern void batch_rewrite_plan(PlannedStmt *stmt, bool uses_cache);

/* Adjusts the paths of a table for a plan that will be rewritten. */
extern void batch_price_scans(PlannerInfo *root, RelOptInfo *rel,
							  const RangeTblEntry *rte, bool uses_cache);

/* A batch join's inputs are its outerPlanState and innerPlanState. */
extern bool batch_is_join(PlanState *state);
extern bool batch_is_range_join(PlanState *state, bool with_equalities);

#endif
