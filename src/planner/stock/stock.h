/*
 * stock.h
 *	  Keeps postgres_fdw from doing what it gets wrong on a worker's table.
 *
 * postgres_fdw sends a server any built-in call that is marked immutable, and trusts it
 * to sort and compare as the coordinator does.  The right answer is that of the
 * unsharded table, so whatever a stage would not be sent, postgres_fdw must not send
 * either.
 */
#ifndef JOIN_OPT_PLANNER_STOCK_H
#define JOIN_OPT_PLANNER_STOCK_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/* stock_paths.c */
extern void stock_init(void);

/* For a table of any server, once its paths have been made. */
extern void stock_restrict_rewritten(RelOptInfo *rel);

/* stock_async.c */
extern void stock_restrict_async(PlannedStmt *statement);

/* stock_checks.c: may postgres_fdw leave this to the worker that holds the shard? */
extern bool stock_may_compute(PlannerInfo *root, RelOptInfo *shard, Node *expr);
extern bool stock_may_sort(PlannerInfo *root, RelOptInfo *shard, RelOptInfo *rel,
						   List *pathkeys);
extern bool stock_may_group(PlannerInfo *root, RelOptInfo *shard, RelOptInfo *grouped,
							Node *having);
extern bool stock_may_limit(PlannerInfo *root, RelOptInfo *shard);

/* Those of a shard's RestrictInfos that must be applied on the coordinator. */
extern List *stock_filters_to_keep(PlannerInfo *root, RelOptInfo *shard, List *filters);

#endif
