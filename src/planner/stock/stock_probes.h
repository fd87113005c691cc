/*
 * stock_probes.h
 *	  Limits what postgres_fdw asks a worker to EXPLAIN under use_remote_estimate.
 */
#ifndef JOIN_OPT_PLANNER_STOCK_STOCK_PROBES_H
#define JOIN_OPT_PLANNER_STOCK_STOCK_PROBES_H

#include "nodes/pathnodes.h"

/* The fields of a query and a relation in which postgres_fdw finds orders and lookups. */
typedef struct ProbeSources
{
	List *query_pathkeys;
	List *joininfo;
	bool has_eclass_joins;
} ProbeSources;

/* These two go around the call in which postgres_fdw makes a scan's or a join's paths. */
extern ProbeSources stock_probes_hide(PlannerInfo *root, RelOptInfo *shard,
									  RelOptInfo *rel);
extern void stock_probes_restore(PlannerInfo *root, RelOptInfo *rel,
								 const ProbeSources *sources);

#endif
