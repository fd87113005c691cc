/*
 * failure.h
 *	  Which expressions can raise an error.
 *
 * One that cannot may be evaluated for rows that the query as written would have skipped.
 */
#ifndef JOIN_OPT_FAILURE_H
#define JOIN_OPT_FAILURE_H

#include "nodes/parsenodes.h"

/* For the planner's expressions, whose columns have been computed already. */
extern bool expr_may_fail(Node *expr);

/*
 * For an expression or a Query of the parser's, with the queries that it stands in, the
 * innermost first.  There a column of a view or subquery stands for its definition, which
 * the planner will put in its place.
 */
extern bool parse_tree_may_fail(Node *node, List *queries);

/* Does it always yield one row at most, as a scalar subquery must? */
extern bool query_has_one_row(const Query *query);

#endif
