/*
 * excerpt.h
 *	  Cuts a large value down where it is stored, if the query reads only a part of it.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_EXCERPT_H
#define JOIN_OPT_PLANNER_SEARCH_EXCERPT_H

#include "planner/core/candidate.h"

/*
 * Returns a candidate for the same rows that has, as columns, the excerpts that these
 * expressions take.  Returns the input if they take none.
 */
extern Candidate *excerpt_early(Candidate *input, List *exprs);

#endif
