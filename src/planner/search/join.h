/*
 * join.h
 *	  Candidates for a join.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_JOIN_H
#define JOIN_OPT_PLANNER_SEARCH_JOIN_H

#include "planner/core/join_request.h"

extern void join_add_candidates(const JoinRequest *request);

#endif
