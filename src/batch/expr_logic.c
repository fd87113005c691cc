/*
 * expr_logic.c
 *	  AND, OR, NOT, IN, IS NULL, CASE and COALESCE over a batch.
 *
 * Each operand sees just the rows for which PostgreSQL would have evaluated it.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "batch/expr_node.h"

/* PostgreSQL looks a value up in a longer list by its hash. */
#define MAX_LISTED_VALUES 8

/* Some of the rows that are being evaluated. */
typedef struct Subset
{
	int count;
	uint16 positions[BATCH_ROWS]; /* in the batch */
	uint16 places[BATCH_ROWS];	  /* in the result */
} Subset;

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
	BatchRows some = {rows->batch, subset->positions};
	const BatchColumn *values;

	while (subset->count > 0 && subset->places[subset->count - 1] >= rows->count)
		subset->count--;
	some.count = subset->count;
	if (some.count == 0)
		return &operand->result;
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

static void
take_values(BatchColumn *result, const Subset *subset, const BatchColumn *values)
{
	for (int i = 0; i < subset->count; i++)
	{
		result->values[subset->places[i]] = values->values[i];
		result->isnull[subset->places[i]] = values->isnull[i];
	}
	result->has_nulls |= values->has_nulls;
}

/* The operands are each condition and its result in turn, and then the default. */
static const BatchColumn *
evaluate_case(BatchExpr *expr, BatchRows *rows)
{
	Subset open;
	Subset chosen;

	start_subset(&open, rows);
	expr->result.has_nulls = false;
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
		take_values(&expr->result, &chosen,
					evaluate_subset(list_nth(expr->operands, when + 1), &chosen, rows));
	}
	take_values(&expr->result, &open,
				evaluate_subset(llast(expr->operands), &open, rows));
	return &expr->result;
}

static const BatchColumn *
evaluate_coalesce(BatchExpr *expr, BatchRows *rows)
{
	Subset open;
	ListCell *cell;

	start_subset(&open, rows);
	foreach (cell, expr->operands)
	{
		const BatchColumn *operand = evaluate_subset(lfirst(cell), &open, rows);
		int count = 0;

		take_values(&expr->result, &open, operand);
		for (int i = 0; i < open.count; i++)
			count = keep_row(&open, count, &open, i, operand->isnull[i]);
		open.count = count;
	}
	expr->result.has_nulls = open.count > 0;
	return &expr->result;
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

static List *
case_operands(CaseExpr *choice)
{
	List *operands = NIL;
	ListCell *cell;

	foreach (cell, choice->args)
		operands = lappend(lappend(operands, lfirst_node(CaseWhen, cell)->expr),
						   lfirst_node(CaseWhen, cell)->result);
	return lappend(operands, choice->defresult);
}

bool
batch_logic_init(BatchExpr *expr, Expr *source, ScanState *node)
{
	List *operands = NIL;
	ListCell *cell;

	/* Rows past an early stop are evaluated again, which a volatile call must not be. */
	if (contain_volatile_functions((Node *) source))
		return false;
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
	else if (IsA(source, CaseExpr) && ((CaseExpr *) source)->arg == NULL)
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
		expr->operands = lappend(expr->operands, batch_expr_create(lfirst(cell), node));
	return operands != NIL;
}
