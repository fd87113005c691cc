/*
 * range_plan.c
 *	  Turns a join whose condition has inequalities between its sides into a range join: a
 *	  nested loop, or a hash join with many rows for each key.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/typcache.h"

#include "batch/expr.h"
#include "batch/order/partitions_plan.h"
#include "batch/order/range.h"
#include "batch/value.h"

#define READS_OUTER 1
#define READS_INNER 2

/* A hash join is replaced if it spends the price of so many rows on each outer row. */
#define MANY_PAIRS 50

typedef struct RangeColumns
{
	List *outer;
	List *inner;
} RangeColumns;

static bool
note_sides(Node *node, void *sides)
{
	if (node != NULL && IsA(node, Var))
		*(int *) sides |= ((Var *) node)->varno == OUTER_VAR ? READS_OUTER : READS_INNER;
	return expression_tree_walker(node, note_sides, sides);
}

static int
sides_read(Node *expr)
{
	int sides = 0;

	note_sides(expr, &sides);
	return sides;
}

/* Any integer can be cast to a numeric or a double. */
static bool
cannot_fail(Expr *expr)
{
	const FuncExpr *cast = (FuncExpr *) expr;
	Oid from;

	if (!IsA(expr, FuncExpr) ||
		(cast->funcformat != COERCE_IMPLICIT_CAST &&
		 cast->funcformat != COERCE_EXPLICIT_CAST) ||
		cast->funcid >= FirstGenbkiObjectId || list_length(cast->args) != 1)
		return partition_plan_is_plain(expr);
	from = exprType(linitial(cast->args));
	return (from == INT2OID || from == INT4OID || from == INT8OID) &&
		   (cast->funcresulttype == NUMERICOID || cast->funcresulttype == FLOAT8OID) &&
		   partition_plan_is_plain(linitial(cast->args));
}

/* The order of the left operands that puts first those for which the operator holds. */
static Oid
ordering_for(Oid opno)
{
	Oid left;
	Oid right;
	Oid family;
	int strategy;

	/* One that depends on the time zone is not monotonic where the clocks change. */
	if (!op_strict(opno) || op_volatile(opno) != PROVOLATILE_IMMUTABLE ||
		!batch_function_is_executable(get_opcode(opno)))
		return InvalidOid;
	op_input_types(opno, &left, &right);

	/* The elements of an array or the fields of a record may have no order. */
	if (left == RECORDOID || left == ANYARRAYOID)
		return InvalidOid;
	family = lookup_type_cache(left, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	strategy = get_op_opfamily_strategy(opno, family);
	if (strategy == InvalidStrategy || strategy == BTEqualStrategyNumber)
		return InvalidOid;
	return get_opfamily_member(family, left, left,
							   strategy < BTEqualStrategyNumber
								   ? BTLessStrategyNumber
								   : BTGreaterStrategyNumber);
}

/* Returns the condition with the inner side on the left, or NULL if it is no bound. */
static OpExpr *
as_bound(Expr *condition)
{
	OpExpr *bound = (OpExpr *) copyObject(condition);

	if (!IsA(bound, OpExpr) || list_length(bound->args) != 2 ||
		contain_subplans((Node *) bound))
		return NULL;
	if (sides_read(linitial(bound->args)) == READS_OUTER)
	{
		if (!OidIsValid(get_commutator(bound->opno)))
			return NULL;
		CommuteOpExpr(bound);
		set_opfuncid(bound);
	}
	if (sides_read(linitial(bound->args)) != READS_INNER ||
		sides_read(lsecond(bound->args)) != READS_OUTER ||
		!OidIsValid(ordering_for(bound->opno)))
		return NULL;

	/* Without a collation, comparing two strings is an error. */
	return OidIsValid(bound->inputcollid) ||
				   !type_is_collatable(exprType(linitial(bound->args)))
			   ? bound
			   : NULL;
}

/*
 * Returns the conditions with the bounds first, and lists the bounds' orderings.  A bound
 * may move ahead of another condition only if that was not there to keep it from failing.
 */
static List *
put_bounds_first(List *conditions, bool follow_equalities, List **orderings)
{
	List *bounds = NIL;
	List *others = NIL;
	ListCell *cell;

	foreach (cell, conditions)
	{
		OpExpr *bound =
			list_length(bounds) < RANGE_MAX_BOUNDS ? as_bound(lfirst(cell)) : NULL;

		if (bound != NULL &&
			((others == NIL && !follow_equalities) ||
			 (cannot_fail(linitial(bound->args)) && cannot_fail(lsecond(bound->args)))))
		{
			bounds = lappend(bounds, bound);
			*orderings = lappend_oid(*orderings, ordering_for(bound->opno));
		}
		else
			others = lappend(others, lfirst(cell));
	}
	return list_concat(bounds, others);
}

/*
 * A nested loop keeps the order of its outer side, and a range join does not.  The plan
 * no longer says whether anything relies on that, so the side must have no order to keep.
 */
static bool
has_no_order(Plan *plan)
{
	const CustomScanMethods *methods;
	ListCell *cell;

	switch (nodeTag(plan))
	{
		case T_SeqScan:
		case T_BitmapHeapScan:
		case T_ValuesScan:
		case T_HashJoin:
		case T_Gather:
			return true;
		case T_FunctionScan:
			return !((FunctionScan *) plan)->funcordinality;
		case T_Agg:
			return ((Agg *) plan)->aggstrategy == AGG_HASHED;
		case T_NestLoop:
			return has_no_order(outerPlan(plan));
		case T_SubqueryScan:
			return has_no_order(((SubqueryScan *) plan)->subplan);
		case T_Append:
			foreach (cell, ((Append *) plan)->appendplans)
				if (!has_no_order(lfirst(cell)))
					return false;
			return true;
		case T_CustomScan:
			methods = ((CustomScan *) plan)->methods;
			if (methods == &batch_sort_methods ||
				((CustomScan *) plan)->custom_plans != NIL)
				return false;
			return methods == &batch_join_methods || outerPlan(plan) == NULL ||
				   has_no_order(outerPlan(plan));
		default:
			return false;
	}
}

static Node *
read_pair(Node *node, void *context)
{
	RangeColumns *columns = context;
	Expr *column;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, read_pair, context);
	column = batch_plan_child_column((Var *) node);
	return (Node *) batch_plan_column(
		((Var *) node)->varno == OUTER_VAR
			? batch_plan_find_expr(&columns->outer, column)
			: list_length(columns->outer) + batch_plan_find_expr(&columns->inner, column),
		node);
}

static Plan *
replace_join(BatchRewrite *rewrite, Join *join, List *equalities)
{
	Plan *original = &join->plan;
	Plan *inner = innerPlan(original);
	JoinType type = join->jointype;
	RangeColumns columns = {NIL, NIL};
	List *orderings = NIL;
	List *conditions = put_bounds_first(join->joinqual, equalities != NIL, &orderings);
	List *exprs = list_make3(original->targetlist, original->qual,
							 list_concat(conditions, equalities));
	CustomScan *node;

	if (orderings == NIL || !batch_plan_supports((Node *) exprs) ||
		(type != JOIN_INNER && type != JOIN_LEFT && type != JOIN_SEMI &&
		 type != JOIN_ANTI))
		return original;

	/* The inner side is read only once, and the join keeps it. */
	if ((IsA(inner, Material) || IsA(inner, Hash)) && inner->initPlan == NIL)
		inner = outerPlan(inner);

	/* The first pass only counts the outer columns, which come before the inner ones. */
	read_pair((Node *) exprs, &columns);
	exprs = (List *) read_pair((Node *) exprs, &columns);

	node = batch_plan_create(original, &batch_range_methods);
	node->scan.plan.targetlist = linitial(exprs);
	node->scan.plan.qual = lsecond(exprs);
	node->custom_exprs = lthird(exprs);
	node->custom_private = list_make4(
		makeInteger(type),
		makeBoolean(join->inner_unique || type == JOIN_SEMI || type == JOIN_ANTI),
		orderings, makeInteger(list_length(equalities)));
	outerPlan(node) =
		batch_plan_input(rewrite, original, outerPlan(original), columns.outer);
	innerPlan(node) = batch_plan_input(rewrite, original, inner, columns.inner);
	batch_plan_add_columns(node, outerPlan(node), OUTER_VAR);
	batch_plan_add_columns(node, innerPlan(node), INNER_VAR);
	return &node->scan.plan;
}

Plan *
batch_plan_range(BatchRewrite *rewrite, NestLoop *loop)
{
	if (loop->nestParams != NIL || !has_no_order(outerPlan(loop)))
		return &loop->join.plan;
	return replace_join(rewrite, &loop->join, NIL);
}

/*
 * The plan no longer says how many pairs have equal keys, but its cost does.  An inner
 * side that is taken in parts has each outer row searched once for each.
 */
static bool
tests_many_pairs(const Plan *join)
{
	const Plan *outer = outerPlan(join);
	const Plan *inner = innerPlan(join);
	Cost probing = (join->total_cost - join->startup_cost) -
				   (outer->total_cost - outer->startup_cost);
	double parts = 4 * inner->plan_rows * inner->plan_width / (work_mem * 1024.0);

	return probing > MANY_PAIRS * cpu_tuple_cost * outer->plan_rows * Max(parts, 1);
}

/* Returns the clause between bare columns that can be sorted alike, or NULL. */
static OpExpr *
as_equality(const OpExpr *clause)
{
	OpExpr *equality = copyObject(unconstify(OpExpr *, clause));
	Oid left;
	Oid right;
	ListCell *cell;

	foreach (cell, equality->args)
	{
		lfirst(cell) = batch_expr_unlabel(lfirst(cell));
		if (!IsA(lfirst(cell), Var))
			return NULL;
	}
	op_input_types(clause->opno, &left, &right);
	if (left != right || IsPolymorphicType(left) || left == RECORDOID ||
		!op_strict(clause->opno) ||
		!batch_function_is_executable(get_opcode(clause->opno)) ||
		!OidIsValid(get_ordering_op_for_equality_op(clause->opno, false)) ||
		(type_is_collatable(left) && !OidIsValid(clause->inputcollid)))
		return NULL;
	Assert(linitial_node(Var, equality->args)->varno == OUTER_VAR);
	return equality;
}

Plan *
batch_plan_keyed_range(BatchRewrite *rewrite, HashJoin *join)
{
	Plan *original = &join->join.plan;
	List *equalities = NIL;
	ListCell *cell;

	if (original->parallel_aware || innerPlan(original)->initPlan != NIL ||
		list_length(join->hashclauses) > RANGE_MAX_EQUALITIES ||
		!tests_many_pairs(original))
		return original;
	foreach (cell, join->hashclauses)
	{
		equalities = lappend(equalities, as_equality(lfirst(cell)));
		if (llast(equalities) == NULL)
			return original;
	}
	return replace_join(rewrite, &join->join, equalities);
}
