/*
 * groups.c
 *	  Computes a correlated subquery for all values of its keys.
 *
 * Where a subquery depends on the outer row only through equalities, it can be computed
 * for all values at once: grouped by its side of them, or numbered within each value.
 * The equalities then join it to the outer rows.
 *
 * That computes groups which no outer row asks for, and the keys of outer rows that would
 * never have reached the subquery.  So nothing in it may be able to fail.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_proc.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "deparse/failure.h"
#include "deparse/shippable.h"
#include "planner/rewrite/groups.h"
#include "planner/rewrite/sublinks.h"
#include "planner/search/partial.h"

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

static Var *
groups_add_output(Groups *groups, Expr *expr)
{
	List **targets = &groups->query->targetList;
	TargetEntry *target =
		makeTargetEntry(expr, (AttrNumber) (list_length(*targets) + 1), "value", false);

	*targets = lappend(*targets, target);
	return makeVarFromTargetEntry(groups->relation, target);
}

Expr *
groups_add_result(Groups *groups, Expr *value)
{
	Node *column = (Node *) groups_add_output(groups, value);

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
 * Makes the inner side of an equality a key of the subquery, if it can.  For that, a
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
	lfirst(inner) = groups_add_output(groups, lfirst(inner));
	clause->tleSortGroupRef =
		assignSortGroupRef(llast(groups->query->targetList), groups->query->targetList);
	clause->eqop = type->eq_opr;
	clause->sortop = type->lt_opr;
	clause->hashable = true;
	groups->keys = lappend(groups->keys, clause);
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

bool
groups_start(Groups *groups, Query *subquery, List *queries, int relation,
			 bool keeps_columns)
{
	List *kept = NIL;
	ListCell *cell;

	if (contain_volatile_functions((Node *) subquery) ||
		contain_aggs_of_level((Node *) subquery, 1))
		return false;
	*groups = (Groups){.query = copyObject(subquery), .relation = relation};
	groups->queries = lcons(groups->query, list_copy(queries));
	if (!keeps_columns)
		groups->query->targetList = NIL;

	/* Hidden columns must come last, and more columns are about to follow. */
	foreach (cell, groups->query->targetList)
		lfirst_node(TargetEntry, cell)->resjunk = false;
	foreach (cell, add_conjuncts(NIL, groups->query->jointree->quals))
	{
		if (!contain_vars_of_level(lfirst(cell), 1))
			kept = lappend(kept, lfirst(cell));
		else if (!take_correlated(groups, lfirst(cell)))
			return false;
	}
	groups->query->jointree->quals = kept ? (Node *) make_ands_explicit(kept) : NULL;
	return groups->keys != NIL;
}

/* Returns the value of a LIMIT or an OFFSET, or -1 if it is no small constant. */
static int64
constant_count(Node *expr)
{
	const Const *count = (Const *) strip_implicit_coercions(expr);
	int64 value;

	if (!IsA(count, Const) || count->constisnull ||
		(count->consttype != INT4OID && count->consttype != INT8OID))
		return -1;
	value = count->consttype == INT4OID ? DatumGetInt32(count->constvalue)
										: DatumGetInt64(count->constvalue);
	return value >= 0 && value <= PG_INT32_MAX ? value : -1;
}

bool
groups_can_rank(const Query *subquery)
{
	Query rest = *subquery;

	rest.sortClause = NIL;
	rest.limitCount = rest.limitOffset = NULL;
	return sublink_is_simple(&rest) && !subquery->hasAggs &&
		   subquery->limitCount != NULL && constant_count(subquery->limitCount) > 0 &&
		   (subquery->limitOffset == NULL ||
			(constant_count(subquery->limitOffset) >= 0 &&
			 subquery->limitOption == LIMIT_OPTION_COUNT));
}

static Expr *
compare_number(Var *number, int strategy, int64 bound)
{
	Oid family = lookup_type_cache(INT8OID, TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	return make_opclause(get_opfamily_member(family, INT8OID, INT8OID, (int16) strategy),
						 BOOLOID, false, (Expr *) copyObject(number),
						 (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
											Int64GetDatum(bound), false, FLOAT8PASSBYVAL),
						 InvalidOid, InvalidOid);
}

void
groups_rank(Groups *groups)
{
	Query *query = groups->query;
	int64 skipped = query->limitOffset != NULL ? constant_count(query->limitOffset) : 0;
	WindowClause *window = makeNode(WindowClause);
	WindowFunc *function = makeNode(WindowFunc);
	Var *number;

	window->partitionClause = groups->keys;
	window->orderClause = query->sortClause;
	window->frameOptions = FRAMEOPTION_DEFAULTS;
	window->winref = function->winref = 1;
	function->winfnoid =
		query->limitOption == LIMIT_OPTION_WITH_TIES ? F_RANK_ : F_ROW_NUMBER;
	function->wintype = INT8OID;
	function->location = -1;
	number = groups_add_output(groups, (Expr *) function);

	groups->conditions = lappend(
		groups->conditions, compare_number(number, BTLessEqualStrategyNumber,
										   skipped + constant_count(query->limitCount)));
	if (skipped > 0)
		groups->conditions = lappend(
			groups->conditions, compare_number(number, BTGreaterStrategyNumber, skipped));
	query->windowClause = list_make1(window);
	query->hasWindowFuncs = true;
	query->sortClause = NIL;
	query->limitCount = query->limitOffset = NULL;
	query->limitOption = LIMIT_OPTION_COUNT;
}

Expr *
groups_add_count(Groups *groups, Aggref *count)
{
	return partial_zero_if_null(groups_add_result(groups, (Expr *) count));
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
		return (Node *) groups_add_count(groups, copyObject(aggregate));
	return (Node *) groups_add_result(groups, (Expr *) copyObject(aggregate));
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

Node *
groups_add_aggregates(Groups *groups, Node *value)
{
	return has_immovable_part(value, NULL) ? NULL : move_aggregates(value, groups);
}

bool
groups_are_sound(const Groups *groups)
{
	return !contain_vars_of_level((Node *) groups->query, 1) &&
		   !parse_tree_may_fail((Node *) groups->query,
								list_copy_tail(groups->queries, 1));
}

JoinExpr *
groups_join(const Groups *groups, Query *outer, Node *side)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	RangeTblRef *reference = makeNode(RangeTblRef);
	JoinExpr *join = makeNode(JoinExpr);

	Assert(groups->relation == list_length(outer->rtable) + 1);
	entry->rtekind = RTE_JOIN;
	entry->jointype = join->jointype = JOIN_LEFT;
	entry->eref = makeAlias("unnamed_join", NIL);
	outer->rtable =
		lappend(lappend(outer->rtable, sublink_make_entry(groups->query)), entry);

	reference->rtindex = groups->relation;
	join->larg = side;
	join->rarg = (Node *) reference;
	join->quals = (Node *) make_ands_explicit(groups->conditions);
	join->rtindex = groups->relation + 1;
	return join;
}
