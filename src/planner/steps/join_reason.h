/*
 * join_reason.h
 *	  The text of EXPLAIN's Reason.
 */
#ifndef JOIN_OPT_PLANNER_STEPS_JOIN_REASON_H
#define JOIN_OPT_PLANNER_STEPS_JOIN_REASON_H

#include "planner/core/candidate.h"

extern char *join_reason(const Candidate *join);

#endif
