/*
 * formula.c
 *	  Averages and variances of exact numbers, as formulas of counts and sums.
 *
 * PostgreSQL keeps the count, the sum and the sum of squares of such numbers exactly, and
 * rounds only at the end.  These formulas take the same last steps with the functions
 * that SQL can call.  Sums are much faster in batches, and can be added up across
 * servers.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_oper.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/syscache.h"

#include "batch/group/formula.h"

/* With no more digits than this, no step comes near numeric's limits on size or scale. */
#define MAX_DIGITS 40

/* A numeric's type modifier has its precision above these bits, and its scale in them. */
#define TYPMOD_SCALE_BITS 16

/* A root has at most MAX_DIGITS + 1 digits before the point; see root_of(). */
#define GUARD_PLACES (MAX_DIGITS + 4)

Expr *
formula_call(Oid function, List *arguments)
{
	return (Expr *) makeFuncExpr(function, get_func_rettype(function), arguments,
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

void
formula_set_argument(Aggref *aggref, Expr *argument)
{
	TargetEntry *entry = makeTargetEntry(argument, 1, NULL, false);

	if (aggref->aggdistinct != NIL)
		entry->ressortgroupref =
			linitial_node(SortGroupClause, aggref->aggdistinct)->tleSortGroupRef;
	aggref->args = list_make1(entry);
	aggref->aggargtypes = list_make1_oid(exprType((Node *) argument));
	aggref->aggstar = false;
}

Aggref *
formula_aggregate(const Aggref *model, Oid function, Expr *argument)
{
	Aggref *aggref = (Aggref *) copyObjectImpl(model);

	aggref->aggfnoid = function;
	aggref->aggtype = get_func_rettype(function);
	aggref->aggtranstype = GetSysCacheOid1(AGGFNOID, Anum_pg_aggregate_aggtranstype,
										   ObjectIdGetDatum(function));
	formula_set_argument(aggref, argument);
	return aggref;
}

/* An operator of pg_catalog, for which batches have kernels and its function has none. */
static Expr *
operate(Expr *left, const char *name, Expr *right)
{
	Oid opno = LookupOperName(
		NULL, list_make2(makeString("pg_catalog"), makeString(pstrdup(name))),
		exprType((Node *) left), exprType((Node *) right), false, -1);
	OpExpr *call = (OpExpr *) make_opclause(opno, get_op_rettype(opno), false, left,
											right, InvalidOid, InvalidOid);

	set_opfuncid(call);
	return (Expr *) call;
}

static Expr *
number(int64 value)
{
	return (Expr *) makeConst(NUMERICOID, -1, InvalidOid, -1,
							  NumericGetDatum(int64_to_numeric(value)), false, false);
}

static Expr *
integer(int32 value)
{
	return (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
							  Int32GetDatum(value), false, true);
}

static Expr *
as_numeric(Expr *value)
{
	if (exprType((Node *) value) == NUMERICOID)
		return value;
	Assert(exprType((Node *) value) == INT8OID);
	return formula_call(F_NUMERIC_INT8, list_make1(value));
}

static Expr *
count_of(const Aggref *model, Expr *value)
{
	return as_numeric((Expr *) formula_aggregate(model, F_COUNT_ANY, value));
}

static Expr *
sum_of(const Aggref *model, Expr *value)
{
	Oid type = exprType((Node *) value);
	Oid function = type == INT2OID	 ? F_SUM_INT2
				   : type == INT4OID ? F_SUM_INT4
				   : type == INT8OID ? F_SUM_INT8
									 : F_SUM_NUMERIC;

	return as_numeric((Expr *) formula_aggregate(model, function, value));
}

static Expr *
square(Expr *value)
{
	Oid type = exprType((Node *) value);

	if (type == INT2OID || type == INT4OID)
		value =
			formula_call(type == INT2OID ? F_INT8_INT2 : F_INT8_INT4, list_make1(value));
	else
		value = as_numeric(value);
	return operate(value, "*", value);
}

static Expr *
choose(Expr *condition, Expr *if_true, Expr *otherwise)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = condition;
	when->result = if_true;
	when->location = -1;
	choice->casetype = NUMERICOID;
	choice->args = list_make1(when);
	choice->defresult = otherwise;
	choice->location = -1;
	return (Expr *) choice;
}

/* Whether a value's type limits it to a modest number of digits. */
static bool
is_short(Expr *value)
{
	int32 typmod = exprTypmod((Node *) value) - (int32) VARHDRSZ;

	if (exprType((Node *) value) != NUMERICOID)
		return true;
	return typmod >= 0 && typmod >> TYPMOD_SCALE_BITS <= MAX_DIGITS &&
		   (typmod & ((1 << TYPMOD_SCALE_BITS) - 1)) <= MAX_DIGITS;
}

/*
 * The root is rounded to the s places of the variance, but sqrt() may choose more places.
 * So we have it compute many more, and round again.  That cannot change the result: the
 * square of a number halfway between two results has 2s + 2 places, so it differs from
 * the variance by at least 10^-2s / 4, and the roots differ by that much over their sum.
 */
static Expr *
root_of(Expr *variance)
{
	CoalesceExpr *places = makeNode(CoalesceExpr);
	Expr *padded;

	/* NaN has no scale. */
	places->coalescetype = INT4OID;
	places->args = list_make2(formula_call(F_SCALE, list_make1(variance)), integer(0));
	places->location = -1;
	padded = formula_call(
		F_ROUND_NUMERIC_INT4,
		list_make2(variance, operate(operate((Expr *) places, "*", integer(2)), "+",
									 integer(GUARD_PLACES))));
	return formula_call(
		F_ROUND_NUMERIC_INT4,
		list_make2(formula_call(F_SQRT_NUMERIC, list_make1(padded)), places));
}

/* These are the steps of PostgreSQL's numeric_stddev_internal(). */
static Expr *
spread_of(const Aggref *aggref, Expr *value, bool of_sample, bool is_root)
{
	Expr *count;
	Expr *sum;
	Expr *others;
	Expr *numerator;
	Expr *result;

	/* Distinct values need not have distinct squares. */
	if (aggref->aggdistinct != NIL || !is_short(value))
		return NULL;
	count = count_of(aggref, value);
	sum = sum_of(aggref, value);
	others = of_sample ? operate(count, "-", number(1)) : count;
	numerator = operate(operate(count, "*", sum_of(aggref, square(value))), "-",
						operate(sum, "*", sum));
	result = operate(numerator, "/", operate(count, "*", others));
	return choose(operate(others, "<=", number(0)),
				  (Expr *) makeNullConst(NUMERICOID, -1, InvalidOid),
				  choose(operate(numerator, "<=", number(0)), number(0),
						 is_root ? root_of(result) : result));
}

Expr *
formula_for_aggregate(const Aggref *aggref)
{
	Expr *value;
	Oid type;

	if (list_length(aggref->args) != 1 || aggref->aggorder != NIL ||
		aggref->aggsplit != AGGSPLIT_SIMPLE || aggref->aggfnoid >= FirstGenbkiObjectId)
		return NULL;
	value = linitial_node(TargetEntry, aggref->args)->expr;
	type = exprType((Node *) value);
	if ((type != INT2OID && type != INT4OID && type != INT8OID && type != NUMERICOID) ||
		contain_volatile_functions((Node *) aggref) || contain_subplans((Node *) aggref))
		return NULL;

	switch (GetSysCacheOid1(AGGFNOID, Anum_pg_aggregate_aggfinalfn,
							ObjectIdGetDatum(aggref->aggfnoid)))
	{
		case F_INT8_AVG:
		case F_NUMERIC_POLY_AVG:
		case F_NUMERIC_AVG:
			/* With no rows the sum is NULL, so nothing is divided by zero. */
			return operate(sum_of(aggref, value), "/", count_of(aggref, value));
		case F_NUMERIC_VAR_POP:
		case F_NUMERIC_POLY_VAR_POP:
			return spread_of(aggref, value, false, false);
		case F_NUMERIC_VAR_SAMP:
		case F_NUMERIC_POLY_VAR_SAMP:
			return spread_of(aggref, value, true, false);
		case F_NUMERIC_STDDEV_POP:
		case F_NUMERIC_POLY_STDDEV_POP:
			return spread_of(aggref, value, false, true);
		case F_NUMERIC_STDDEV_SAMP:
		case F_NUMERIC_POLY_STDDEV_SAMP:
			return spread_of(aggref, value, true, true);
		default:
			return NULL;
	}
}
