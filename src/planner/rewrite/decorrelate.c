/*
 * decorrelate.c
 *	  Turns the subqueries that PostgreSQL would run row by row into joins.
 *
 * groups.c computes such a subquery for all keys at once.  At most one of its rows
 * matches an outer row, so a LEFT JOIN keeps each row exactly once; a row that matches
 * none gets what the subquery gives for no rows.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_func.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "deparse/failure.h"
#include "planner/rewrite/decorrelate.h"
#include "planner/rewrite/groups.h"
#include "planner/rewrite/lateral.h"
#include "planner/rewrite/sublinks.h"

/* Where an expression stands in a query. */
typedef enum Position
{
	AT_CONJUNCT,  /* WHERE keeps the row only if this is true */
	AT_CONDITION, /* under AND and OR alone, so that NULL does what false does */
	AT_VALUE
} Position;

typedef struct Rewriter
{
	Query *query;
	List *queries; /* that one, and those around it */
	int *changes;
} Rewriter;

static bool
join_groups(Rewriter *rewriter, Groups *groups)
{
	Query *query = rewriter->query;

	if (!groups_are_sound(groups))
		return false;
	query->jointree->fromlist = list_make1(groups_join(
		groups, query, (Node *) makeFromExpr(query->jointree->fromlist, NULL)));
	(*rewriter->changes)++;
	return true;
}

static Aggref *
make_aggregate(Oid function, Expr *argument)
{
	Aggref *aggregate = makeNode(Aggref);

	aggregate->aggfnoid = function;
	aggregate->aggtype = get_func_rettype(function);
	aggregate->aggstar = argument == NULL;
	aggregate->aggkind = AGGKIND_NORMAL;
	aggregate->aggno = aggregate->aggtransno = aggregate->location = -1;
	if (argument != NULL)
	{
		aggregate->args = list_make1(makeTargetEntry(argument, 1, NULL, false));
		aggregate->aggargtypes = list_make1_oid(exprType((Node *) argument));
		aggregate->aggcollid = exprCollation((Node *) argument);
		aggregate->inputcollid =
			OidIsValid(aggregate->aggcollid) ? C_COLLATION_OID : InvalidOid;
	}
	return aggregate;
}

/*
 * Replaces a scalar subquery that has no aggregate.  A group of one row has that row's
 * value as its min(), and at_most_one() raises PostgreSQL's error for a larger group.
 */
static Node *
single_value(Groups *groups, Expr *value)
{
	Oid type =
		exprType((Node *) value) == VARCHAROID ? TEXTOID : exprType((Node *) value);
	Oid count_type = INT8OID;
	Oid least = LookupFuncName(list_make2(makeString("pg_catalog"), makeString("min")), 1,
							   &type, true);
	Oid check =
		LookupFuncName(list_make2(makeString("join_opt"), makeString("at_most_one")), 1,
					   &count_type, true);
	CaseExpr *result = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	if (!OidIsValid(least) || !OidIsValid(check))
		return NULL;
	result->casetype = exprType((Node *) value);
	result->casecollid = exprCollation((Node *) value);
	result->args = list_make1(when);
	result->defresult = (Expr *) makeNullConst(
		result->casetype, exprTypmod((Node *) value), result->casecollid);
	when->expr = (Expr *) makeFuncExpr(
		check, BOOLOID,
		list_make1(groups_add_count(groups, make_aggregate(F_COUNT_, NULL))), InvalidOid,
		InvalidOid, COERCE_EXPLICIT_CALL);
	when->result = (Expr *) makeRelabelType(
		groups_add_result(groups,
						  (Expr *) make_aggregate(
							  least, (Expr *) makeRelabelType(copyObject(value), type, -1,
															  result->casecollid,
															  COERCE_IMPLICIT_CAST))),
		result->casetype, exprTypmod((Node *) value), result->casecollid,
		COERCE_IMPLICIT_CAST);
	result->location = when->location = -1;
	return (Node *) result;
}

static Node *
result_of(Groups *groups, const SubLink *link)
{
	Query *subquery = (Query *) link->subselect;
	NullTest *found;
	Expr *value;

	if (link->subLinkType == EXPR_SUBLINK)
	{
		value = linitial_node(TargetEntry, subquery->targetList)->expr;
		if (!subquery->hasAggs)
			return single_value(groups, value);
		return groups_add_aggregates(groups, (Node *) value);
	}
	if (subquery->hasAggs)
		return NULL;
	found = makeNode(NullTest);
	found->arg = groups_add_result(groups, (Expr *) make_aggregate(F_COUNT_, NULL));
	found->nulltesttype = IS_NOT_NULL;
	found->location = -1;
	return (Node *) found;
}

/* Is it a scalar subquery that takes the first row of some order? */
static bool
takes_one_row(const SubLink *link)
{
	const Query *subquery = (Query *) link->subselect;

	return link->subLinkType == EXPR_SUBLINK && groups_can_rank(subquery) &&
		   query_has_limit_of_one(subquery);
}

/* Returns what stands for the subquery once the groups are joined, or NULL. */
static Node *
make_groups(Groups *groups, const Rewriter *rewriter, const SubLink *link)
{
	Query *subquery = (Query *) link->subselect;
	bool is_ranked = takes_one_row(link);

	if (!(is_ranked || sublink_is_simple(subquery)) ||
		!groups_start(groups, subquery, rewriter->queries,
					  list_length(rewriter->query->rtable) + 1, is_ranked))
		return NULL;
	if (is_ranked)
	{
		groups_rank(groups);
		return (Node *) groups_add_result(
			groups, copyObject(linitial_node(TargetEntry, subquery->targetList)->expr));
	}
	groups->query->hasAggs = true;
	groups->query->groupClause = groups->keys;
	return result_of(groups, link);
}

static Node *rewrite(Rewriter *rewriter, Node *node, Position position);

static Node *
rewrite_sublink(Rewriter *rewriter, SubLink *link, bool negated, Position position)
{
	Groups groups;
	Node *result = NULL;

	/* PostgreSQL makes semi and anti joins of these itself. */
	if (position == AT_CONJUNCT && (link->subLinkType == EXISTS_SUBLINK ||
									(link->subLinkType == ANY_SUBLINK && !negated &&
									 !contain_vars_of_level(link->subselect, 1))))
		return NULL;

	if (link->subLinkType == ANY_SUBLINK)
	{
		int changes = *rewriter->changes;

		if (parse_tree_may_fail((Node *) link, rewriter->queries))
			return NULL;
		result =
			rewrite(rewriter, sublink_in_as_exists(link, negated, position != AT_VALUE),
					position);

		/* An EXISTS that becomes no join would run for each row, where IN runs once. */
		if (result == NULL || (position != AT_CONJUNCT && *rewriter->changes == changes))
			return NULL;
		(*rewriter->changes)++;
		return result;
	}
	if (link->subLinkType == EXISTS_SUBLINK || link->subLinkType == EXPR_SUBLINK)
		result = make_groups(&groups, rewriter, link);
	if (result == NULL || !join_groups(rewriter, &groups))
		return NULL;
	return negated ? (Node *) make_notclause((Expr *) result) : result;
}

static Node *
rewrite_value(Node *node, void *rewriter)
{
	return rewrite(rewriter, node, AT_VALUE);
}

static Node *
rewrite(Rewriter *rewriter, Node *node, Position position)
{
	bool negated = is_notclause(node);
	Node *operand = negated ? (Node *) get_notclausearg(node) : node;
	ListCell *cell;

	check_stack_depth();
	if (node == NULL)
		return NULL;
	if (IsA(operand, SubLink))
	{
		Node *result = rewrite_sublink(rewriter, (SubLink *) operand, negated, position);

		return result ? result : node;
	}
	if (!is_andclause(node) && !is_orclause(node))
		return expression_tree_mutator(node, rewrite_value, rewriter);

	if (is_orclause(node) && position == AT_CONJUNCT)
		position = AT_CONDITION;
	foreach (cell, ((BoolExpr *) node)->args)
		lfirst(cell) = rewrite(rewriter, lfirst(cell), position);
	return node;
}

static bool
rewrite_queries(Node *node, void *around)
{
	Query *query = (Query *) node;
	Rewriter rewriter = *(Rewriter *) around;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, rewrite_queries, around);

	rewriter.query = query;
	rewriter.queries = lcons(query, list_copy(rewriter.queries));
	query_tree_walker(query, rewrite_queries, &rewriter, 0);
	if (query->commandType != CMD_SELECT || query->rowMarks != NIL ||
		query->jointree->fromlist == NIL)
		return false;
	*rewriter.changes += lateral_rewrite(rewriter.queries);
	if (!query->hasSubLinks)
		return false;
	query->jointree->quals = rewrite(&rewriter, query->jointree->quals, AT_CONJUNCT);

	/* The select list of a grouped query could not read the columns that we join in. */
	if (!query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL &&
		query->havingQual == NULL)
		query->targetList =
			(List *) rewrite(&rewriter, (Node *) query->targetList, AT_VALUE);
	return false;
}

static bool
has_correlation(Node *node, void *unused)
{
	if (node != NULL && IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->lateral &&
			   ((RangeTblEntry *) node)->rtekind == RTE_SUBQUERY;
	if (node != NULL && IsA(node, Query))
		return ((Query *) node)->hasSubLinks ||
			   query_tree_walker((Query *) node, has_correlation, NULL,
								 QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, has_correlation, NULL);
}

/*
 * PostgreSQL can run a full join without an equality only if a condition above it makes
 * it a lesser join.  That may be the very condition that we would take out of a subquery.
 */
static bool
has_full_join(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, has_full_join, NULL, 0);
	return (node != NULL && IsA(node, JoinExpr) &&
			((JoinExpr *) node)->jointype == JOIN_FULL &&
			((JoinExpr *) node)->usingClause == NIL) ||
		   expression_tree_walker(node, has_full_join, NULL);
}

Query *
decorrelate(Query *query)
{
	int changes = 0;

	if (!has_correlation((Node *) query, NULL) || has_full_join((Node *) query, NULL))
		return NULL;
	query = copyObject(query);
	rewrite_queries((Node *) query, &(Rewriter){.changes = &changes});
	return changes > 0 ? query : NULL;
}
