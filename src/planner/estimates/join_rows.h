/*
 * join_rows.h
 *	  Corrects PostgreSQL's estimate of a join's rows.
 */
#ifndef JOIN_OPT_PLANNER_ESTIMATES_JOIN_ROWS_H
#define JOIN_OPT_PLANNER_ESTIMATES_JOIN_ROWS_H

#include "planner/core/join_request.h"

/* It never lowers the estimate, and a second call for the same sides does nothing. */
extern void join_rows_correct(const JoinRequest *request);

#endif
