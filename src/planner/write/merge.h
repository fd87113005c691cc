/*
 * merge.h
 *	  Turns a MERGE's source and ON into a join, and its WHEN clauses into an expression.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_MERGE_H
#define JOIN_OPT_PLANNER_WRITE_MERGE_H

#include "nodes/parsenodes.h"

/*
 * Makes the join the query's FROM.  Returns the expression that yields a row's action:
 * its position in clauses_of(), from 1, or NULL for none.  The caller's own expressions
 * of the two tables are made to fit the join.
 */
extern Node *merge_as_join(Query *merge, List **exprs);

/*
 * Makes CASE WHEN action = 1 THEN first WHEN action = 2 ... END.  A result may be NULL.
 */
extern Node *merge_choose(Node *action, List *results, Oid type, Oid collation);

#endif
