/*
 * actions.h
 *	  What follows for a statement if a write sets off the actions of foreign keys.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_ACTIONS_H
#define JOIN_OPT_PLANNER_WRITE_ACTIONS_H

#include "nodes/parsenodes.h"

/* Returns the roots of the tables that change on the workers along with the write's. */
extern List *actions_reach(const Query *write);

/* Those, and the ones that a trigger might add by changing a referenced column. */
extern List *actions_reach_at_most(const Query *write);

/* Raises an error if the statement could tell that those change early. */
extern void actions_require_unnoticed(Query *statement, List *parts);

#endif
