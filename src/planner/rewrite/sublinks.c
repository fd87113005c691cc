/*
 * sublinks.c
 *	  Rewrites IN and NOT IN with EXISTS, which can become a join.
 *
 * x IN (subquery) is true if a row matches.  Otherwise it is NULL if the subquery has a
 * NULL, or has any row while x is NULL; and else it is false.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "planner/rewrite/sublinks.h"

bool
sublink_is_simple(const Query *query)
{
	return query->commandType == CMD_SELECT && query->setOperations == NULL &&
		   query->cteList == NIL && query->groupClause == NIL &&
		   query->groupingSets == NIL && query->havingQual == NULL &&
		   !query->hasWindowFuncs && !query->hasTargetSRFs &&
		   query->distinctClause == NIL && query->sortClause == NIL &&
		   query->limitCount == NULL && query->limitOffset == NULL &&
		   query->rowMarks == NIL && query->jointree->fromlist != NIL;
}

RangeTblEntry *
sublink_make_entry(Query *subquery)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	ListCell *cell;

	entry->rtekind = RTE_SUBQUERY;
	entry->subquery = subquery;
	entry->inFromCl = true;
	entry->eref = makeAlias("subquery", NIL);
	foreach (cell, subquery->targetList)
	{
		TargetEntry *target = lfirst(cell);

		if (!target->resjunk)
			entry->eref->colnames =
				lappend(entry->eref->colnames,
						makeString(target->resname ? target->resname : "value"));
	}
	return entry;
}

/* Could a second evaluation give other rows? */
static bool
may_vary(Node *node, void *unused)
{
	Query *query = (Query *) node;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->tablesample != NULL;
	if (!IsA(node, Query))
		return expression_tree_walker(node, may_vary, NULL);
	return query->limitCount != NULL || query->limitOffset != NULL ||
		   query->hasDistinctOn || query->hasWindowFuncs || query->rowMarks != NIL ||
		   query_tree_walker(query, may_vary, NULL, QTW_EXAMINE_RTES_BEFORE);
}

/* Makes SELECT * FROM (subquery), to which a condition can be added. */
static Query *
wrap(Query *subquery)
{
	Query *query = makeNode(Query);
	RangeTblRef *reference = makeNode(RangeTblRef);
	ListCell *cell;

	IncrementVarSublevelsUp((Node *) subquery, 1, 1);
	reference->rtindex = 1;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->rtable = list_make1(sublink_make_entry(subquery));
	query->jointree = makeFromExpr(list_make1(reference), NULL);
	foreach (cell, subquery->targetList)
	{
		TargetEntry *target = lfirst(cell);

		if (!target->resjunk)
			query->targetList =
				lappend(query->targetList,
						makeTargetEntry((Expr *) makeVarFromTargetEntry(1, target),
										target->resno, target->resname, false));
	}
	return query;
}

static Node *
bind_outputs(Node *node, void *subquery)
{
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_SUBLINK)
		return (Node *) copyObject(list_nth_node(TargetEntry,
												 ((Query *) subquery)->targetList,
												 ((Param *) node)->paramid - 1)
									   ->expr);
	return expression_tree_mutator(node, bind_outputs, subquery);
}

static Expr *
exists(Query *subquery, Node *condition)
{
	SubLink *link = makeNode(SubLink);
	Query *query = copyObject(subquery);

	query->jointree->quals = make_and_qual(query->jointree->quals, copyObject(condition));
	link->subLinkType = EXISTS_SUBLINK;
	link->subselect = (Node *) query;
	link->location = -1;
	return (Expr *) link;
}

static Expr *
is_null(Node *value)
{
	NullTest *test = makeNode(NullTest);

	test->arg = (Expr *) copyObject(value);
	test->nulltesttype = IS_NULL;
	test->location = -1;
	return (Expr *) test;
}

static Expr *
test_boolean(Expr *value, BoolTestType type)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = value;
	test->booltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

#define AND(a, b) make_andclause(list_make2(a, b))
#define OR(a, b) make_orclause(list_make2(a, b))

/* Is this an equality that is NULL exactly when one of its operands is? */
static bool
is_strict_equality(Node *test)
{
	OpExpr *call = (OpExpr *) test;

	return IsA(test, OpExpr) && list_length(call->args) == 2 && op_strict(call->opno) &&
		   op_hashjoinable(call->opno, exprType(linitial(call->args)));
}

Node *
sublink_in_as_exists(SubLink *in, bool negated, bool null_is_false)
{
	Query *subquery = copyObject((Query *) in->subselect);
	Node *test = copyObject(in->testexpr);
	Expr *matches;
	Expr *unknown;

	if (contain_volatile_functions((Node *) in) || checkExprHasSubLink(test) ||
		contain_aggs_of_level(test, 0) || contain_windowfuncs(test) ||
		expression_returns_set(test) || !contain_vars_of_level(test, 0) ||
		may_vary((Node *) subquery, NULL))
		return NULL;
	if (!sublink_is_simple(subquery) || subquery->hasAggs ||
		checkExprHasSubLink((Node *) subquery->targetList))
		subquery = wrap(subquery);
	IncrementVarSublevelsUp(test, 1, 0);
	test = bind_outputs(test, subquery);
	matches = exists(subquery, test);
	if (null_is_false && !negated)
		return (Node *) matches;

	/*
	 * For any other test, such as one of several columns, we cannot tell cheaply when it
	 * is NULL.  In WHERE, NOT IN still means that the test is false for every row: an
	 * anti join.
	 */
	if (!is_strict_equality(test))
		return null_is_false
				   ? (Node *) make_notclause(exists(
						 subquery, (Node *) test_boolean((Expr *) test, IS_NOT_FALSE)))
				   : NULL;

	unknown = OR(
		exists(subquery, (Node *) is_null(lsecond(((OpExpr *) test)->args))),
		AND(is_null(linitial(((OpExpr *) in->testexpr)->args)), exists(subquery, NULL)));

	/*
	 * IS NOT TRUE keeps "unknown" in one piece.  Under NOT, PostgreSQL would split it,
	 * and the part that reads no column would become a gate of the whole join.
	 */
	if (null_is_false)
		return (Node *) AND(make_notclause(matches), test_boolean(unknown, IS_NOT_TRUE));
	matches = OR(matches, AND(makeBoolConst(false, true), unknown));
	return (Node *) (negated ? make_notclause(matches) : matches);
}
