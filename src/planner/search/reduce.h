/*
 * reduce.h
 *	  Makes a join's side smaller before it moves.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_REDUCE_H
#define JOIN_OPT_PLANNER_SEARCH_REDUCE_H

#include "planner/core/candidate.h"
#include "planner/core/placement.h"
#include "planner/search/grouping.h"

/*
 * Restricts the large side to the keys of the small one.  Returns the large side
 * unchanged if that is not legal or does not pay.
 */
extern Candidate *reduce_by_lookup(Candidate *const *sides, int large,
								   const JoinKey *key);

/* Returns the work that a side which stays in place is spared by the other's few keys. */
extern Cost reduce_spared_work(const Candidate *join);

/* Are the rows those of a grouping or a window? */
extern bool reduce_is_grouped(const Candidate *side);

/* Adds to the candidates of a semi or anti join's inner side one without duplicates. */
extern List *reduce_to_distinct(List *inners, List *conditions);

/*
 * Aggregates a side of a join below its exchange, and rewrites the grouping's
 * definitions to match.  Returns NULL, and changes nothing, unless that is cheaper.
 */
extern Candidate *reduce_by_aggregating(Candidate *input, Grouping *grouping);

#endif
