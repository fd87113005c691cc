/*
 * aggregate.h
 *	  Candidates for GROUP BY, aggregates and DISTINCT.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_AGGREGATE_H
#define JOIN_OPT_PLANNER_SEARCH_AGGREGATE_H

#include "nodes/pathnodes.h"

extern void aggregate_add_candidates(PlannerInfo *root, RelOptInfo *input,
									 RelOptInfo *grouped, GroupPathExtraData *extra);
extern void aggregate_add_distinct(PlannerInfo *root, RelOptInfo *input,
								   RelOptInfo *distinct);

#endif
