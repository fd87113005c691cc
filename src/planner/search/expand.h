/*
 * expand.h
 *	  Candidates for a lateral call of a set-returning function, such as unnest().
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_EXPAND_H
#define JOIN_OPT_PLANNER_SEARCH_EXPAND_H

#include "base/reason.h"
#include "planner/core/join_request.h"

/* Is the inner side a function that reads the rows of a remote outer side? */
extern bool expand_applies(const JoinRequest *request);

/* Returns why the workers cannot make that call, or NULL. */
extern const Reason *expand_add_candidates(const JoinRequest *request);

#endif
