/*
 * decorrelate.h
 *	  Turns subqueries into joins.
 */
#ifndef JOIN_OPT_PLANNER_REWRITE_DECORRELATE_H
#define JOIN_OPT_PLANNER_REWRITE_DECORRELATE_H

#include "nodes/parsenodes.h"

/* Returns a rewritten copy, or NULL if no subquery can become a join. */
extern Query *decorrelate(Query *query);

#endif
