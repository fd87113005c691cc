/*
 * partial.c
 *	  Splits an aggregate into partial aggregates and an expression that combines them.
 *
 * PostgreSQL has partial states of its own, but they differ between versions, and their
 * deserialization trusts its input.  So our partial aggregates are ordinary ones, such
 * as the sum and the count for an average, and only ordinary values cross between
 * servers.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "batch/group/formula.h"
#include "planner/core/columns.h"
#include "planner/search/partial.h"

static FormData_pg_aggregate
aggregate_form(Oid function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
	FormData_pg_aggregate form = {0};

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	form = *(Form_pg_aggregate) GETSTRUCT(tuple);
	ReleaseSysCache(tuple);
	return form;
}

static Expr *
add_partial(SplitAggregates *split, Aggref *aggregate)
{
	Aggref *partial = copyObject(aggregate);

	/*
	 * PostgreSQL has numbered the query's aggregates.  With the numbers erased, equal
	 * partial aggregates compare as equal, and are computed only once.
	 */
	partial->aggno = -1;
	partial->aggtransno = -1;
	columns_add(&split->partials, (Node *) partial);
	return (Expr *) partial;
}

static Expr *
sum_of(SplitAggregates *split, Aggref *partial)
{
	Oid function = partial->aggtype == INT8OID		 ? F_SUM_INT8
				   : partial->aggtype == FLOAT8OID	 ? F_SUM_FLOAT8
				   : partial->aggtype == INTERVALOID ? F_SUM_INTERVAL
													 : F_SUM_NUMERIC;
	Aggref *sum = formula_aggregate(partial, function, add_partial(split, partial));

	sum->aggfilter = NULL;
	sum->aggdistinct = NIL;
	return (Expr *) sum;
}

/* Divides as the built-in averages do, so that the digits are the same. */
static Expr *
split_average(SplitAggregates *split, Aggref *average, Oid sum_function)
{
	Expr *value = linitial_node(TargetEntry, average->args)->expr;
	Expr *count = sum_of(split, formula_aggregate(average, F_COUNT_ANY, value));
	Expr *sum;

	if (average->aggfnoid == F_AVG_FLOAT4)
		value = formula_call(F_FLOAT8_FLOAT4, list_make1(value));
	sum = sum_of(split, formula_aggregate(average, sum_function, value));

	/* With no rows the sum is NULL, so nothing is divided by zero. */
	if (average->aggtype == NUMERICOID)
		return formula_call(F_NUMERIC_DIV, list_make2(sum, count));
	count = formula_call(F_FLOAT8_NUMERIC, list_make1(count));
	if (average->aggtype == INTERVALOID)
		return formula_call(F_INTERVAL_DIV, list_make2(sum, count));

	/* avg() starts from 0, which absorbs a sum of -0. */
	sum = formula_call(
		F_FLOAT8PL,
		list_make2(sum, makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8),
								  Float8GetDatum(0), false, FLOAT8PASSBYVAL)));
	return formula_call(F_FLOAT8DIV, list_make2(sum, count));
}

/*
 * Splits min, max, bool_and and the like.  Their state is a value of the input's type,
 * so the same aggregate also combines the partial results.
 */
static Expr *
split_as_itself(SplitAggregates *split, Aggref *aggregate)
{
	FormData_pg_aggregate form = aggregate_form(aggregate->aggfnoid);
	Aggref *final;

	if (form.aggcombinefn != form.aggtransfn || OidIsValid(form.aggfinalfn) ||
		aggregate->aggfnoid >= FirstGenbkiObjectId || list_length(aggregate->args) != 1)
		return NULL;
	final = copyObject(aggregate);
	final->aggfilter = NULL;
	final->aggdistinct = NIL;
	formula_set_argument(final, add_partial(split, aggregate));
	return (Expr *) final;
}

Expr *
partial_zero_if_null(Expr *count)
{
	CoalesceExpr *coalesce = makeNode(CoalesceExpr);

	coalesce->coalescetype = INT8OID;
	coalesce->args =
		list_make2(count, makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
									Int64GetDatum(0), false, FLOAT8PASSBYVAL));
	coalesce->location = -1;
	return (Expr *) coalesce;
}

static Node *split_expression(Node *node, void *context);

static Expr *
split_aggregate(SplitAggregates *split, Aggref *aggregate)
{
	Expr *formula;

	switch (aggregate->aggfnoid)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
			return partial_zero_if_null(
				formula_call(F_INT8_NUMERIC, list_make1(sum_of(split, aggregate))));
		case F_SUM_INT2:
		case F_SUM_INT4:
			return formula_call(F_INT8_NUMERIC, list_make1(sum_of(split, aggregate)));
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
		case F_SUM_INTERVAL:
			return sum_of(split, aggregate);
		case F_AVG_INT2:
			return split_average(split, aggregate, F_SUM_INT2);
		case F_AVG_INT4:
			return split_average(split, aggregate, F_SUM_INT4);
		case F_AVG_INT8:
			return split_average(split, aggregate, F_SUM_INT8);
		case F_AVG_NUMERIC:
			return split_average(split, aggregate, F_SUM_NUMERIC);
		case F_AVG_FLOAT4:
		case F_AVG_FLOAT8:
			return split_average(split, aggregate, F_SUM_FLOAT8);
		case F_AVG_INTERVAL:
			return split_average(split, aggregate, F_SUM_INTERVAL);
		default:
			break;
	}
	formula = formula_for_aggregate(aggregate);
	return formula != NULL ? (Expr *) split_expression((Node *) formula, split)
						   : split_as_itself(split, aggregate);
}

/*
 * Partial sums and counts of distinct values add up only if no value is in two parts.
 * The caller ensures that by shuffling on the value, which it can do for one expression
 * only.
 */
static bool
may_split_distinct(Aggref *aggregate, SplitAggregates *split)
{
	Expr *value = linitial_node(TargetEntry, aggregate->args)->expr;

	if (!split->allow_distinct || list_length(aggregate->args) != 1 ||
		aggregate->aggfnoid == F_AVG_FLOAT4 ||
		(split->distinct != NULL && !equal(split->distinct, value)))
		return false;
	split->distinct = value;
	return true;
}

static Node *
split_expression(Node *node, void *context)
{
	SplitAggregates *split = context;
	Aggref *aggregate = (Aggref *) node;
	Expr *final = NULL;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_mutator(node, split_expression, context);
	if (aggregate->aggorder == NIL &&
		(aggregate->aggdistinct == NIL || may_split_distinct(aggregate, split)))
		final = split_aggregate(split, aggregate);
	split->failed |= final == NULL;
	return (Node *) final;
}

List *
partial_split(List *exprs, SplitAggregates *split)
{
	return (List *) split_expression((Node *) exprs, split);
}
