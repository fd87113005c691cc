/*
 * ordering.h
 *	  Candidates for whatever sorts on the workers.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_ORDERING_H
#define JOIN_OPT_PLANNER_SEARCH_ORDERING_H

#include "nodes/pathnodes.h"

extern void ordering_add_windows(PlannerInfo *root, RelOptInfo *input,
								 RelOptInfo *output);
extern void ordering_add_distinct_on(PlannerInfo *root, RelOptInfo *input,
									 RelOptInfo *output);
extern void ordering_add_top_rows(PlannerInfo *root, RelOptInfo *input,
								  RelOptInfo *ordered);
extern void ordering_add_fence(PlannerInfo *root, RelOptInfo *input, RelOptInfo *final);
extern void ordering_add_limit(PlannerInfo *root, RelOptInfo *input, RelOptInfo *final,
							   FinalPathExtraData *extra);

#endif
