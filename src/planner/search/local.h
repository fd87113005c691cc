/*
 * local.h
 *	  The candidate for rows that the coordinator computes.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_LOCAL_H
#define JOIN_OPT_PLANNER_SEARCH_LOCAL_H

#include "planner/core/candidate.h"

/* Always returns the candidate, but sets *problem if its columns cannot be moved. */
extern Candidate *local_candidate(PlannerInfo *root, Path *path, const Reason **problem);

#endif
