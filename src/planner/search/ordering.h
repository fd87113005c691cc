/*
 * ordering.h
 *	  Candidates for whatever sorts on the workers.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_ORDERING_H
#define JOIN_OPT_PLANNER_SEARCH_ORDERING_H

#include "planner/core/candidate.h"

/* Sorts each worker's rows.  Returns NULL if they might do that in another way. */
extern Candidate *ordering_sort(Candidate *input, List *clauses);

/* Has it enough rows to be sorted on the workers? */
extern bool ordering_is_large(const Candidate *input);

/* Returns LIMIT plus OFFSET if they are constants, and else 0. */
extern int64 ordering_rows_needed(const Query *query);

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
