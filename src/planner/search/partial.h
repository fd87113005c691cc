/*
 * partial.h
 *	  Splits an aggregate into two steps.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_PARTIAL_H
#define JOIN_OPT_PLANNER_SEARCH_PARTIAL_H

#include "nodes/primnodes.h"

typedef struct SplitAggregates
{
	bool allow_distinct;
	Expr *distinct; /* no value of this may be in two parts */
	List *partials; /* plain aggregates of the rows */
	bool failed;
} SplitAggregates;

/* Replaces each aggregate with an expression that aggregates partial ones. */
extern List *partial_split(List *exprs, SplitAggregates *split);

/* Makes a count of what an outer join padded, or of no partial counts, 0. */
extern Expr *partial_zero_if_null(Expr *count);

#endif
