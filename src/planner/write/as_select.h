/*
 * as_select.h
 *	  Rewrites one INSERT, UPDATE, DELETE or MERGE as the SELECT of its changes.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_AS_SELECT_H
#define JOIN_OPT_PLANNER_WRITE_AS_SELECT_H

#include "planner/write/write.h"

/*
 * Rewrites the query in place, and fills in the write's plan.  The marker gets this
 * number.  If it returns a reason, the query is of no further use.
 */
extern const Reason *write_as_select(Query *query, Write *write, int number);

#endif
