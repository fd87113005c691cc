/*
 * invariants.h
 *	  What holds for every finished candidate, for use in Assert().
 */
#ifndef JOIN_OPT_PLANNER_CORE_INVARIANTS_H
#define JOIN_OPT_PLANNER_CORE_INVARIANTS_H

#include "planner/core/candidate.h"

/* Looks at the candidate and at how it uses its inputs, but not further down. */
extern bool candidate_is_valid(const Candidate *candidate);

/* Does it also meet what is asked of one that stands for a whole relation? */
extern bool candidate_is_complete(const Candidate *candidate);

#endif
