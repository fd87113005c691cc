/*
 * failure.h
 *	  Which expressions can raise an error.
 *
 * The planner needs to know before it moves an expression.  One that cannot fail may be
 * evaluated for rows that the query as written would have skipped.
 */
#ifndef JOIN_OPT_FAILURE_H
#define JOIN_OPT_FAILURE_H

#include "nodes/parsenodes.h"

/* Takes an expression of the planner's.  Its columns count as computed already. */
extern bool expr_may_fail(Node *expr);

/*
 * Takes an expression or a Query of the parser's, and the queries around it, the
 * innermost first.  A column of a view or subquery can fail if its definition can, since
 * the planner will put the definition in its place.
 */
extern bool parse_tree_may_fail(Node *node, List *queries);

/* Does it end in LIMIT 1? */
extern bool query_has_limit_of_one(const Query *query);

/* Does it always yield one row at most, as a scalar subquery must? */
extern bool query_has_one_row(const Query *query);

#endif
