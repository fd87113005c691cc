/*
 * join_rows.h
 *	  Corrects PostgreSQL's estimate of a join's rows.
 */
#ifndef JOIN_OPT_PLANNER_ESTIMATES_JOIN_ROWS_H
#define JOIN_OPT_PLANNER_ESTIMATES_JOIN_ROWS_H

#include "planner/core/join_request.h"

/* For the first pair of sides that the join is made from, as PostgreSQL's estimate is. */
extern void join_rows_correct(const JoinRequest *request);

#endif
