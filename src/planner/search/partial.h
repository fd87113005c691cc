/*
 * partial.h
 *	  Splits an aggregate into two phases.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_PARTIAL_H
#define JOIN_OPT_PLANNER_SEARCH_PARTIAL_H

#include "nodes/primnodes.h"

typedef struct SplitAggregates
{
	bool allow_distinct;
	Expr *distinct; /* no value of this may be in two parts */
	List *partials; /* the aggregates of the first phase */
	bool failed;
} SplitAggregates;

/* Replaces each aggregate with an expression that aggregates partial ones. */
extern List *partial_split(List *exprs, SplitAggregates *split);

/*
 * Returns coalesce(count, 0).  A count comes out as NULL where an outer join padded it,
 * or where there were no partial counts to add up.
 */
extern Expr *partial_zero_if_null(Expr *count);

#endif
