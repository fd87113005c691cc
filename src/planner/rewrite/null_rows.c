/*
 * null_rows.c
 *	  Keeps "composite IS NULL" from pruning shards.
 *
 * The test is also true of a value whose fields are all NULL, which may lie in any shard.
 * PostgreSQL reads only the shard for NULL keys, unless the test is wrapped in IS TRUE.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "planner/rewrite/null_rows.h"

static bool
is_row_test(const Node *node)
{
	const NullTest *test = (const NullTest *) node;

	return IsA(node, NullTest) && test->argisrow && IsA(test->arg, Var) &&
		   ((Var *) test->arg)->varattno > 0;
}

static bool
has_row_test(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_row_test, NULL, 0);
	return is_row_test(node) || expression_tree_walker(node, has_row_test, NULL);
}

static Node *
wrap_row_tests(Node *node, void *unused)
{
	BooleanTest *wrapper;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, wrap_row_tests, NULL, 0);

	/* Its condition must still match that of a partial index. */
	if (IsA(node, OnConflictExpr))
		return copyObject(node);
	if (!is_row_test(node))
		return expression_tree_mutator(node, wrap_row_tests, NULL);
	wrapper = makeNode(BooleanTest);
	wrapper->arg = (Expr *) copyObject(node);
	wrapper->booltesttype = IS_TRUE;
	wrapper->location = -1;
	return (Node *) wrapper;
}

Query *
null_rows_hide(Query *query)
{
	return has_row_test((Node *) query, NULL)
			   ? (Query *) wrap_row_tests((Node *) query, NULL)
			   : query;
}
