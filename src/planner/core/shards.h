/*
 * shards.h
 *	  Questions about the tables of a query and their shards.
 */
#ifndef JOIN_OPT_PLANNER_CORE_SHARDS_H
#define JOIN_OPT_PLANNER_CORE_SHARDS_H

#include "nodes/pathnodes.h"

#include "base/reason.h"

extern bool shards_is_remote(RelOptInfo *rel); /* on any postgres_fdw server */
extern bool shards_is_on_worker(RelOptInfo *rel);
extern bool shards_use_remote_estimate(Oid table, Oid server);
extern bool shards_is_whole_table(PlannerInfo *root, RelOptInfo *rel);
extern bool shards_may_read(PlannerInfo *root, RelOptInfo *rel);
extern List *shards_live_children(PlannerInfo *root, RelOptInfo *rel);

/* Might the executor prune this table, or this partition, by a value not known yet? */
extern bool shards_may_be_pruned(PlannerInfo *root, RelOptInfo *rel);

/* Might a stock scan of the table fetch rows only to filter them here? */
extern bool shards_has_kept_filter(PlannerInfo *root, RelOptInfo *table);

/* Returns why this query must read the table the stock way, or NULL if it need not. */
extern const Reason *shards_check_context(PlannerInfo *root, RelOptInfo *rel);

#endif
