/*
 * expr_logic.c
 *	  AND, OR, NOT, IN, IS NULL, IS TRUE, CASE and COALESCE over a batch.
 *
 * Each operand sees just the rows for which PostgreSQL would have evaluated it.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "batch/decimal.h"
#include "batch/expr_node.h"

/* PostgreSQL looks a value up in a longer list by its hash. */
#define MAX_LISTED_VALUES 8

#define NOT_SCALED (-1)

/* Some of the rows that are being evaluated. */
typedef struct Subset
{
	int count;
	uint16 positions[BATCH_ROWS]; /* in the batch */
	uint16 places[BATCH_ROWS];	  /* in the result */
} Subset;

/* The result of a CASE or COALESCE, while its branches fill it in. */
typedef struct Blend
{
	BatchColumn *result;
	bool has_numerics;		 /* some values are not scaled */
	int scale;				 /* that of the latest scaled values, if any */
	int8 scales[BATCH_ROWS]; /* each row's */
} Blend;

static void
start_subset(Subset *subset, const BatchRows *rows)
{
	subset->count = rows->count;
	memcpy(subset->positions, rows->positions, rows->count * sizeof(uint16));
	memcpy(subset->places, batch_identity, rows->count * sizeof(uint16));
}

/* Copies a row without a branch, and returns the new count. */
static inline int
keep_row(Subset *to, int count, const Subset *from, int index, bool wanted)
{
	to->positions[count] = from->positions[index];
	to->places[count] = from->places[index];
	return count + wanted;
}

/* An operand that stops early ends the whole expression's rows there. */
static const BatchColumn *
evaluate_subset(BatchExpr *operand, Subset *subset, BatchRows *rows)
{
	static const BatchColumn none;
	BatchRows some = {rows->batch, subset->positions};
	const BatchColumn *values;

	while (subset->count > 0 && subset->places[subset->count - 1] >= rows->count)
		subset->count--;
	some.count = subset->count;
	if (some.count == 0)
		return &none;
	if (some.count == rows->count)
		some.positions = rows->positions;
	values = batch_expr_eval(operand, &some);
	if (some.count < subset->count)
		rows->count = subset->places[some.count];
	subset->count = some.count;
	return values;
}

static const BatchColumn *
evaluate_connective(BatchExpr *expr, BatchRows *rows)
{
	BatchColumn *result = &expr->result;
	Subset open;
	ListCell *cell;

	start_subset(&open, rows);
	batch_column_fill(result, (NullableDatum){BoolGetDatum(!expr->decisive)},
					  rows->count);
	foreach (cell, expr->operands)
	{
		const BatchColumn *operand = evaluate_subset(lfirst(cell), &open, rows);
		int count = 0;

		for (int i = 0; i < open.count; i++)
		{
			int place = open.places[i];
			bool decides = !operand->isnull[i] &
						   (DatumGetBool(operand->values[i]) == expr->decisive);

			result->values[place] = BoolGetDatum(decides == expr->decisive);
			result->isnull[place] =
				(!decides) & (result->isnull[place] | operand->isnull[i]);
			count = keep_row(&open, count, &open, i, !decides);
		}
		result->has_nulls |= operand->has_nulls;
		open.count = count;
	}
	batch_column_zero_nulls(result, rows->count);
	return result;
}

static const BatchColumn *
evaluate_not(BatchExpr *expr, BatchRows *rows)
{
	const BatchColumn *operand = batch_expr_eval(linitial(expr->operands), rows);

	batch_column_merge_nulls(&expr->result, operand, operand, rows->count);
	for (int i = 0; i < rows->count; i++)
		expr->result.values[i] =
			BoolGetDatum(!DatumGetBool(operand->values[i]) & !operand->isnull[i]);
	return &expr->result;
}

static const BatchColumn *
evaluate_null_test(BatchExpr *expr, BatchRows *rows)
{
	const BatchColumn *operand = batch_expr_eval(linitial(expr->operands), rows);

	for (int i = 0; i < rows->count; i++)
		expr->result.values[i] = BoolGetDatum(operand->isnull[i] == expr->decisive);
	return &expr->result;
}

/* IS TRUE and IS FALSE, which their opposites are spelled with. */
static const BatchColumn *
evaluate_truth_test(BatchExpr *expr, BatchRows *rows)
{
	const BatchColumn *operand = batch_expr_eval(linitial(expr->operands), rows);

	for (int i = 0; i < rows->count; i++)
		expr->result.values[i] = BoolGetDatum(
			!operand->isnull[i] & (DatumGetBool(operand->values[i]) == expr->decisive));
	return &expr->result;
}

static void
start_blend(Blend *blend, BatchColumn *result, int count)
{
	blend->result = result;
	blend->has_numerics = false;
	blend->scale = NOT_SCALED;
	memset(blend->scales, NOT_SCALED, count);
	result->has_nulls = false;
}

static void
take_values(Blend *blend, const Subset *subset, const BatchColumn *values)
{
	BatchColumn *result = blend->result;
	bool all_null = true;

	for (int i = 0; i < subset->count; i++)
	{
		result->values[subset->places[i]] = values->values[i];
		result->isnull[subset->places[i]] = values->isnull[i];
		all_null &= values->isnull[i];
	}
	result->has_nulls |= values->has_nulls;
	if (all_null)
		return;

	blend->has_numerics |= !values->is_scaled ||
						   (blend->scale != NOT_SCALED && blend->scale != values->scale);
	if (!values->is_scaled)
		return;
	blend->scale = values->scale;
	for (int i = 0; i < subset->count; i++)
	{
		if (!values->isnull[i])
			blend->scales[subset->places[i]] = (int8) values->scale;
	}
}

/* The result stays scaled only if all branches had one scale, since that is displayed. */
static const BatchColumn *
finish_blend(const Blend *blend, int count)
{
	BatchColumn *result = blend->result;
	char *space;

	result->is_scaled = blend->scale != NOT_SCALED && !blend->has_numerics;
	result->scale = Max(blend->scale, 0);
	if (blend->scale == NOT_SCALED || result->is_scaled)
		return result;

	space = palloc((Size) count * DECIMAL_NUMERIC_SIZE);
	for (int i = 0; i < count; i++, space += DECIMAL_NUMERIC_SIZE)
	{
		if (blend->scales[i] != NOT_SCALED)
			result->values[i] = batch_decimal_write(
				(Decimal){DatumGetInt64(result->values[i]), blend->scales[i]}, space);
	}
	return result;
}

/* The operands are each condition and its result in turn, and then the default. */
static const BatchColumn *
evaluate_case(BatchExpr *expr, BatchRows *rows)
{
	Subset open;
	Subset chosen;
	Blend blend;

	start_subset(&open, rows);
	start_blend(&blend, &expr->result, rows->count);
	for (int when = 0; when + 1 < list_length(expr->operands); when += 2)
	{
		const BatchColumn *test =
			evaluate_subset(list_nth(expr->operands, when), &open, rows);
		int nchosen = 0;
		int nopen = 0;

		for (int i = 0; i < open.count; i++)
		{
			nchosen = keep_row(&chosen, nchosen, &open, i, DatumGetBool(test->values[i]));
			nopen = keep_row(&open, nopen, &open, i, !DatumGetBool(test->values[i]));
		}
		chosen.count = nchosen;
		open.count = nopen;
		take_values(&blend, &chosen,
					evaluate_subset(list_nth(expr->operands, when + 1), &chosen, rows));
	}
	take_values(&blend, &open, evaluate_subset(llast(expr->operands), &open, rows));
	return finish_blend(&blend, rows->count);
}

static const BatchColumn *
evaluate_coalesce(BatchExpr *expr, BatchRows *rows)
{
	Subset open;
	Blend blend;
	ListCell *cell;

	start_subset(&open, rows);
	start_blend(&blend, &expr->result, rows->count);
	foreach (cell, expr->operands)
	{
		const BatchColumn *operand = evaluate_subset(lfirst(cell), &open, rows);
		int count = 0;

		take_values(&blend, &open, operand);
		for (int i = 0; i < open.count; i++)
			count = keep_row(&open, count, &open, i, operand->isnull[i]);
		open.count = count;
	}
	expr->result.has_nulls = open.count > 0;
	return finish_blend(&blend, rows->count);
}

/* A column's comparison with each of a few constants; NIL for any other list. */
static List *
spell_out_list(ScalarArrayOpExpr *among)
{
	Const *array = lsecond(among->args);
	List *comparisons = NIL;
	ArrayIterator iterator;
	NullableDatum item;
	Oid type;

	if (!IsA(array, Const) || array->constisnull || !func_strict(among->opfuncid) ||
		!IsA(strip_implicit_coercions(linitial(among->args)), Var))
		return NIL;
	type = ARR_ELEMTYPE(DatumGetArrayTypeP(array->constvalue));
	iterator = array_create_iterator(DatumGetArrayTypeP(array->constvalue), 0, NULL);
	while (array_iterate(iterator, &item.value, &item.isnull))
	{
		Const *value = makeConst(type, -1, array->constcollid, get_typlen(type),
								 item.value, item.isnull, get_typbyval(type));
		Expr *call = make_opclause(among->opno, BOOLOID, false, linitial(among->args),
								   (Expr *) value, InvalidOid, among->inputcollid);

		if (list_length(comparisons) == MAX_LISTED_VALUES)
			return NIL;
		set_opfuncid((OpExpr *) call);
		comparisons = lappend(comparisons, call);
	}
	return comparisons;
}

/* Puts the column of a "CASE column WHEN" into a comparison; NULL unless it is plain. */
static Expr *
spell_out_when(Expr *column, Expr *condition)
{
	OpExpr *comparison = (OpExpr *) copyObject(condition);

	if (!IsA(batch_expr_unlabel(column), Var) || !IsA(comparison, OpExpr) ||
		!IsA(batch_expr_unlabel(linitial(comparison->args)), CaseTestExpr))
		return NULL;
	linitial(comparison->args) =
		makeRelabelType(column, exprType(linitial(comparison->args)), -1,
						exprCollation(linitial(comparison->args)), COERCE_IMPLICIT_CAST);
	return (Expr *) comparison;
}

static List *
case_operands(CaseExpr *choice)
{
	List *operands = NIL;
	ListCell *cell;

	foreach (cell, choice->args)
	{
		CaseWhen *when = lfirst_node(CaseWhen, cell);
		Expr *test = choice->arg ? spell_out_when(choice->arg, when->expr) : when->expr;

		if (test == NULL)
			return NIL;
		operands = lappend(lappend(operands, test), when->result);
	}
	return lappend(operands, choice->defresult);
}

static List *
truth_test_operands(BatchExpr *expr, BooleanTest *test)
{
	BooleanTest *opposite;

	expr->decisive = test->booltesttype == IS_TRUE || test->booltesttype == IS_UNKNOWN;
	if (test->booltesttype == IS_UNKNOWN || test->booltesttype == IS_NOT_UNKNOWN)
		expr->evaluate = evaluate_null_test;
	else if (test->booltesttype == IS_TRUE || test->booltesttype == IS_FALSE)
		expr->evaluate = evaluate_truth_test;
	else
	{
		opposite = copyObject(test);
		opposite->booltesttype = test->booltesttype == IS_NOT_TRUE ? IS_TRUE : IS_FALSE;
		expr->evaluate = evaluate_not;
		return list_make1(opposite);
	}
	return list_make1(test->arg);
}

bool
batch_logic_init(BatchExpr *expr, Expr *source)
{
	List *operands = NIL;
	ListCell *cell;

	if (IsA(source, BoolExpr))
	{
		operands = ((BoolExpr *) source)->args;
		expr->decisive = is_orclause(source);
		expr->evaluate = is_notclause(source) ? evaluate_not : evaluate_connective;
	}
	else if (IsA(source, ScalarArrayOpExpr))
	{
		operands = spell_out_list((ScalarArrayOpExpr *) source);
		expr->decisive = ((ScalarArrayOpExpr *) source)->useOr;
		expr->evaluate = evaluate_connective;
	}
	else if (IsA(source, NullTest) && !((NullTest *) source)->argisrow)
	{
		operands = list_make1(((NullTest *) source)->arg);
		expr->decisive = ((NullTest *) source)->nulltesttype == IS_NULL;
		expr->evaluate = evaluate_null_test;
	}
	else if (IsA(source, BooleanTest))
		operands = truth_test_operands(expr, (BooleanTest *) source);
	else if (IsA(source, CaseExpr))
	{
		operands = case_operands((CaseExpr *) source);
		expr->evaluate = evaluate_case;
	}
	else if (IsA(source, CoalesceExpr))
	{
		operands = ((CoalesceExpr *) source)->args;
		expr->evaluate = evaluate_coalesce;
	}

	foreach (cell, operands)
		(void) batch_expr_add_operand(expr, lfirst(cell), true);
	return operands != NIL;
}
