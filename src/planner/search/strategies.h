/*
 * strategies.h
 *	  The ways to bring a join's sides together.
 */
#ifndef JOIN_OPT_PLANNER_STRATEGIES_H
#define JOIN_OPT_PLANNER_STRATEGIES_H

#include "base/join_rules.h"
#include "planner/search/join_shape.h"

/* Adds the join's candidates for one candidate of each side. */
extern void strategies_try(JoinShape *shape, Candidate *const *sides, bool cheapest_pair);

static inline bool
may_copy_a_side(JoinType type)
{
	return join_may_copy(type, OUTER) || join_may_copy(type, INNER);
}

#endif
