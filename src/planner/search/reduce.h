/*
 * reduce.h
 *	  Makes a join's side smaller before it moves.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_REDUCE_H
#define JOIN_OPT_PLANNER_SEARCH_REDUCE_H

#include "planner/core/candidate.h"
#include "planner/core/placement.h"
#include "planner/search/grouping.h"

extern Candidate *reduce_by_lookup(Candidate *const *sides, int large,
								   const JoinKey *key);
extern List *reduce_to_distinct(List *inners, List *conditions);

/*
 * Aggregates a side below its exchange, and rewrites the definitions for the result;
 * NULL unless that is cheaper.
 */
extern Candidate *reduce_by_aggregating(Candidate *input, Grouping *grouping);

#endif
