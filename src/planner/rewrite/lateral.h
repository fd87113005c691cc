/*
 * lateral.h
 *	  Rewrites the LATERAL subqueries that PostgreSQL would run once for each row.
 */
#ifndef JOIN_OPT_PLANNER_REWRITE_LATERAL_H
#define JOIN_OPT_PLANNER_REWRITE_LATERAL_H

#include "nodes/parsenodes.h"

/* Changes the first of the queries, which lies within the others.  Returns how often. */
extern int lateral_rewrite(List *queries);

#endif
