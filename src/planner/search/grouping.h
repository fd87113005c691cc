/*
 * grouping.h
 *	  The ways to group a candidate.  Each returns NULL where it would not be right.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_GROUPING_H
#define JOIN_OPT_PLANNER_SEARCH_GROUPING_H

#include "planner/core/candidate.h"

/* What a query computes for each group. */
typedef struct Grouping
{
	List *keys;		   /* first those of GROUP BY, then columns that depend on them */
	List *clauses;	   /* the SortGroupClauses of the former */
	List *sets;		   /* lists of positions in the keys; NIL without GROUPING SETS */
	List *columns;	   /* as the plan above names them */
	List *definitions; /* from the keys and the input's columns */
	double groups;
} Grouping;

extern Candidate *grouping_partial(Candidate *input, List *keys, List *partials,
								   double groups);

/* Makes the first of two phases, and sets *finals to the definitions for the last. */
extern Candidate *grouping_first_phase(Candidate *input, const Grouping *grouping,
									   List **finals);

/* Finishes the groups on the workers, in one phase or two, whichever is cheaper. */
extern Candidate *grouping_on_workers(Candidate *input, const Grouping *grouping);

/* Do the workers find two values equal exactly when this clause does? */
extern bool grouping_is_exact(List *keys, List *clauses, Needs *needs);

#endif
