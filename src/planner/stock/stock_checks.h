/*
 * stock_checks.h
 *	  May postgres_fdw leave this to the worker that holds the shard?
 */
#ifndef JOIN_OPT_PLANNER_STOCK_STOCK_CHECKS_H
#define JOIN_OPT_PLANNER_STOCK_STOCK_CHECKS_H

#include "nodes/pathnodes.h"

extern bool stock_may_compute(PlannerInfo *root, RelOptInfo *shard, Node *expr);
extern bool stock_may_join(PlannerInfo *root, RelOptInfo *shard, Node *condition);
extern bool stock_may_sort(PlannerInfo *root, RelOptInfo *shard, RelOptInfo *rel,
						   List *pathkeys);
extern bool stock_may_group(PlannerInfo *root, RelOptInfo *shard, RelOptInfo *grouped,
							Node *having);
extern bool stock_may_limit(PlannerInfo *root, RelOptInfo *shard);

/* Returns those of a shard's RestrictInfos that must be applied on the coordinator. */
extern List *stock_filters_to_keep(PlannerInfo *root, RelOptInfo *shard, List *filters);

#endif
