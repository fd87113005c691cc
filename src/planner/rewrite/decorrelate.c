/*
 * decorrelate.c
 *	  Turns the subqueries that PostgreSQL would run row by row into joins.
 *
 * Where a subquery depends on the outer row only through equalities, it can be computed
 * for all values at once, grouped by its side of them.  At most one group matches an
 * outer row, so a LEFT JOIN with the groups keeps each row exactly once; a row that
 * matches none gets what the subquery gives for no rows.
 *
 * That computes groups which no outer row asks for, and the keys of outer rows that would
 * never have reached the subquery.  So nothing in it may be able to fail.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_func.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "deparse/failure.h"
#include "deparse/shippable.h"
#include "planner/rewrite/decorrelate.h"
#include "planner/rewrite/sublinks.h"
#include "planner/search/partial.h"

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

/* A subquery on its way into the FROM list. */
typedef struct Groups
{
	Query *query;
	List *queries; /* that one, and those around it */
	int relation;  /* its index there; that of the join is the next */
	List *conditions;
} Groups;

static List *
add_conjuncts(List *conjuncts, Node *qual)
{
	ListCell *cell;

	if (!is_andclause(qual))
		return qual ? lappend(conjuncts, qual) : conjuncts;
	foreach (cell, ((BoolExpr *) qual)->args)
		conjuncts = add_conjuncts(conjuncts, lfirst(cell));
	return conjuncts;
}

/* Adds a column to the subquery, and returns the Var by which the join reads it. */
static Var *
add_output(Groups *groups, Expr *expr)
{
	List **targets = &groups->query->targetList;
	TargetEntry *target =
		makeTargetEntry(expr, (AttrNumber) (list_length(*targets) + 1), "value", false);

	*targets = lappend(*targets, target);
	return makeVarFromTargetEntry(groups->relation, target);
}

static Expr *
add_result(Groups *groups, Aggref *aggregate)
{
	Node *column = (Node *) add_output(groups, (Expr *) aggregate);

	if (compat_nulling_joins(column) != NULL)
		*compat_nulling_joins(column) = bms_make_singleton(groups->relation + 1);
	return (Expr *) column;
}

static bool
is_deterministic(Oid collation)
{
	return !OidIsValid(collation) || get_collation_isdeterministic(collation);
}

/*
 * Groups the subquery by the inner side of an equality, if it can.  For that, the
 * grouping must find two values equal exactly when they equal the same outer values.
 */
static bool
add_key(Groups *groups, OpExpr *equality, int inner_side)
{
	ListCell *inner = list_nth_cell(equality->args, inner_side);
	Node *outer = list_nth(equality->args, 1 - inner_side);
	TypeCacheEntry *type =
		lookup_type_cache(exprType(lfirst(inner)),
						  TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR | TYPECACHE_HASH_PROC);
	SortGroupClause *clause = makeNode(SortGroupClause);

	/* No stage can group by these, so the join would gain nothing. */
	if (type_class(type->type_id) == TYPE_OPAQUE ||
		type_class(type->type_id) == TYPE_IMMOBILE)
		return false;
	if (contain_vars_of_level(lfirst(inner), 1) || contain_vars_of_level(outer, 0) ||
		!OidIsValid(type->hash_proc) || !OidIsValid(type->lt_opr) ||
		!op_in_opfamily(equality->opno, type->hash_opf) ||
		func_volatile(get_opcode(equality->opno)) != PROVOLATILE_IMMUTABLE ||
		!is_deterministic(equality->inputcollid) ||
		!is_deterministic(exprCollation(lfirst(inner))))
		return false;

	IncrementVarSublevelsUp(outer, -1, 1);
	lfirst(inner) = add_output(groups, lfirst(inner));
	clause->tleSortGroupRef = list_length(groups->query->targetList);
	clause->eqop = type->eq_opr;
	clause->sortop = type->lt_opr;
	clause->hashable = true;
	llast_node(TargetEntry, groups->query->targetList)->ressortgroupref =
		clause->tleSortGroupRef;
	groups->query->groupClause = lappend(groups->query->groupClause, clause);
	return true;
}

/* Moves a conjunct that reads the outer row into the join. */
static bool
take_correlated(Groups *groups, Node *conjunct)
{
	OpExpr *equality = (OpExpr *) conjunct;

	if (checkExprHasSubLink(conjunct) || parse_tree_may_fail(conjunct, groups->queries))
		return false;
	groups->conditions = lappend(groups->conditions, conjunct);
	if (!contain_vars_of_level(conjunct, 0))
	{
		IncrementVarSublevelsUp(conjunct, -1, 1);
		return true;
	}
	return IsA(conjunct, OpExpr) && list_length(equality->args) == 2 &&
		   (add_key(groups, equality, 0) || add_key(groups, equality, 1));
}

static bool
start_groups(Groups *groups, const Rewriter *outer, Query *subquery)
{
	List *conjuncts;
	List *kept = NIL;
	ListCell *cell;

	if (!sublink_is_simple(subquery) || contain_volatile_functions((Node *) subquery) ||
		contain_aggs_of_level((Node *) subquery, 1))
		return false;
	*groups = (Groups){.query = copyObject(subquery),
					   .relation = list_length(outer->query->rtable) + 1};
	groups->queries = lcons(groups->query, list_copy(outer->queries));
	groups->query->targetList = NIL;
	groups->query->hasAggs = true;
	conjuncts = add_conjuncts(NIL, groups->query->jointree->quals);
	foreach (cell, conjuncts)
	{
		if (!contain_vars_of_level(lfirst(cell), 1))
			kept = lappend(kept, lfirst(cell));
		else if (!take_correlated(groups, lfirst(cell)))
			return false;
	}
	groups->query->jointree->quals = kept ? (Node *) make_ands_explicit(kept) : NULL;
	return groups->query->groupClause != NIL;
}

static bool
join_groups(Rewriter *rewriter, Groups *groups)
{
	Query *query = rewriter->query;
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	RangeTblRef *reference = makeNode(RangeTblRef);
	JoinExpr *join = makeNode(JoinExpr);

	if (contain_vars_of_level((Node *) groups->query, 1) ||
		parse_tree_may_fail((Node *) groups->query, rewriter->queries))
		return false;
	entry->rtekind = RTE_JOIN;
	entry->jointype = join->jointype = JOIN_LEFT;
	entry->eref = makeAlias("unnamed_join", NIL);
	query->rtable =
		lappend(lappend(query->rtable, sublink_make_entry(groups->query)), entry);

	reference->rtindex = groups->relation;
	join->larg = (Node *) makeFromExpr(query->jointree->fromlist, NULL);
	join->rarg = (Node *) reference;
	join->quals = (Node *) make_ands_explicit(groups->conditions);
	join->rtindex = groups->relation + 1;
	query->jointree->fromlist = list_make1(join);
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

static Expr *
add_count(Groups *groups, Aggref *count)
{
	return partial_zero_if_null(add_result(groups, count));
}

/* Every aggregate that cannot fail is NULL over no rows, except count. */
static Node *
move_aggregates(Node *node, void *groups)
{
	Aggref *aggregate = (Aggref *) node;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
	{
		Var *outer = copyObject((Var *) node);

		outer->varlevelsup--;
		return (Node *) outer;
	}
	if (!IsA(node, Aggref))
		return expression_tree_mutator(node, move_aggregates, groups);
	if (aggregate->aggfnoid == F_COUNT_ || aggregate->aggfnoid == F_COUNT_ANY)
		return (Node *) add_count(groups, copyObject(aggregate));
	return (Node *) add_result(groups, copyObject(aggregate));
}

static bool
has_immovable_part(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref))
		return ((Aggref *) node)->agglevelsup > 0;
	return IsA(node, SubLink) || IsA(node, GroupingFunc) ||
		   expression_tree_walker(node, has_immovable_part, NULL);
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
		check, BOOLOID, list_make1(add_count(groups, make_aggregate(F_COUNT_, NULL))),
		InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	when->result = (Expr *) makeRelabelType(
		add_result(groups,
				   make_aggregate(least, (Expr *) makeRelabelType(copyObject(value), type,
																  -1, result->casecollid,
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
		return has_immovable_part((Node *) value, NULL)
				   ? NULL
				   : move_aggregates((Node *) value, groups);
	}
	if (subquery->hasAggs)
		return NULL;
	found = makeNode(NullTest);
	found->arg = add_result(groups, make_aggregate(F_COUNT_, NULL));
	found->nulltesttype = IS_NOT_NULL;
	found->location = -1;
	return (Node *) found;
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
		if (parse_tree_may_fail((Node *) link, rewriter->queries))
			return NULL;
		result = sublink_in_as_exists(link, negated, position != AT_VALUE);
		*rewriter->changes += result != NULL;
		return rewrite(rewriter, result, position);
	}
	if ((link->subLinkType == EXISTS_SUBLINK || link->subLinkType == EXPR_SUBLINK) &&
		start_groups(&groups, rewriter, (Query *) link->subselect))
		result = result_of(&groups, link);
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
	if (!query->hasSubLinks || query->commandType != CMD_SELECT ||
		query->rowMarks != NIL || query->jointree->fromlist == NIL)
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
has_sublinks(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Query))
		return ((Query *) node)->hasSubLinks ||
			   query_tree_walker((Query *) node, has_sublinks, NULL, 0);
	return expression_tree_walker(node, has_sublinks, NULL);
}

Query *
decorrelate(Query *query)
{
	int changes = 0;

	if (!has_sublinks((Node *) query, NULL))
		return NULL;
	query = copyObject(query);
	rewrite_queries((Node *) query, &(Rewriter){.changes = &changes});
	return changes > 0 ? query : NULL;
}
