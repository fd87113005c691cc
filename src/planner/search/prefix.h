/*
 * prefix.h
 *	  For ORDER BY with LIMIT over a join: joins only the first rows of one table.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_PREFIX_H
#define JOIN_OPT_PLANNER_SEARCH_PREFIX_H

#include "planner/core/candidate.h"

/* Gives the table a candidate for its first rows, if the query is sorted by them. */
extern void prefix_add_candidate(PlannerInfo *root, RelOptInfo *table);

/*
 * Returns how many of the table's rows the whole join is to start with.  Returns 0 if it
 * has no such candidate, or would need too many.
 */
extern double prefix_first_size(PlannerInfo *root, RelOptInfo *join);

#endif
