/*
 * hint_names.h
 *	  Finds the tables and subqueries that hints name.
 */
#ifndef JOIN_OPT_PLANNER_HINTS_HINT_NAMES_H
#define JOIN_OPT_PLANNER_HINTS_HINT_NAMES_H

#include "nodes/pathnodes.h"

#include "planner/hints/hint.h"

/*
 * Returns a position in the text that lies within the statement, or -1 if none is known.
 */
extern int hint_statement_offset(Query *query);

/* Returns the targets, and numbers the query's range table entries. */
extern List *hint_resolve(Query *query, List *hints);

/* Do these relations make up the target, with nothing missing and nothing more? */
extern bool hint_target_is(const HintTarget *target, PlannerInfo *root, Relids relids);

#endif
