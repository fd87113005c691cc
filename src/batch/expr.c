/*
 * expr.c
 *	  Evaluates expressions for the rows of a batch.
 *
 * An expression sees only the rows that it is given, so an excluded row raises no error.
 * Whatever has no evaluator of its own goes through PostgreSQL's, row by row.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "batch/decimal.h"
#include "batch/expr_node.h"

static bool
collect_columns(Node *node, void *context)
{
	Bitmapset **columns = context;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
	{
		if (((Var *) node)->varattno <= 0)
			elog(ERROR, "a batch has no system or whole-row columns");
		*columns = bms_add_member(*columns, ((Var *) node)->varattno - 1);
		return false;
	}
	return expression_tree_walker(node, collect_columns, context);
}

Bitmapset *
batch_expr_columns(Node *expr, Bitmapset *columns)
{
	collect_columns(expr, (void *) &columns);
	return columns;
}

static const BatchColumn *
evaluate_var(BatchExpr *expr, BatchRows *rows)
{
	return batch_gather(rows, expr->columns[0], &expr->result);
}

static const BatchColumn *
evaluate_const(BatchExpr *expr, BatchRows *rows)
{
	return &expr->result;
}

/* Runs PostgreSQL's evaluator on one row.  The value lasts until the next such call. */
static inline NullableDatum
evaluate_row(BatchExpr *expr, const Batch *batch, int position)
{
	ExprContext *econtext = expr->node->ps.ps_ExprContext;
	TupleTableSlot *slot = expr->node->ss_ScanTupleSlot;
	NullableDatum result;

	CHECK_FOR_INTERRUPTS();
	ResetExprContext(econtext);
	for (int i = 0; i < expr->ncolumns; i++)
	{
		const BatchColumn *column = &batch->columns[expr->columns[i]];
		Datum value = column->values[position];

		if (column->is_scaled)
			value =
				batch_decimal_write((Decimal){DatumGetInt64(value), column->scale},
									MemoryContextAlloc(econtext->ecxt_per_tuple_memory,
													   DECIMAL_NUMERIC_SIZE));
		slot->tts_values[expr->columns[i]] = value;
		slot->tts_isnull[expr->columns[i]] = column->isnull[position];
	}
	if (TTS_EMPTY(slot))
		ExecStoreVirtualTuple(slot);
	econtext->ecxt_scantuple = slot;
	result.value = ExecEvalExprSwitchContext(expr->state, econtext, &result.isnull);
	return result;
}

const BatchColumn *
batch_expr_by_row(BatchExpr *expr, BatchRows *rows)
{
	BatchColumn *result = &expr->result;
	Size bytes = 0;

	result->has_nulls = false;
	for (int i = 0; i < rows->count; i++)
	{
		NullableDatum datum = evaluate_row(expr, rows->batch, rows->positions[i]);

		if (datum.isnull)
		{
			datum.value = 0;
			result->has_nulls = true;
		}
		else if (!expr->type.by_value)
		{
			datum.value = datumCopy(datum.value, false, expr->type.length);
			bytes += datumGetSize(datum.value, false, expr->type.length);
			if (bytes > BATCH_BYTES)
				rows->count = i + 1;
		}
		result->values[i] = datum.value;
		result->isnull[i] = datum.isnull;
	}
	return result;
}

/* Evaluates an expression that reads no column, such as a parameter. */
static const BatchColumn *
evaluate_once(BatchExpr *expr, BatchRows *rows)
{
	BatchRows first = {rows->batch, rows->positions, 1};
	const BatchColumn *result = batch_expr_by_row(expr, &first);

	batch_column_fill(&expr->result,
					  (NullableDatum){result->values[0], result->isnull[0]}, rows->count);
	return result;
}

void
batch_expr_prepare_rows(BatchExpr *expr, Expr *source)
{
	expr->state = ExecInitExpr(source, &expr->node->ps);
}

static void
set_columns(BatchExpr *expr, Expr *source)
{
	Bitmapset *columns = batch_expr_columns((Node *) source, NULL);

	expr->columns = palloc(bms_num_members(columns) * sizeof(int));
	for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
		expr->columns[expr->ncolumns++] = column;
}

/* Rows past an early stop are evaluated again, which a volatile call must not be. */
static void
choose_evaluator(BatchExpr *expr, Expr *source)
{
	bool is_volatile = contain_volatile_functions((Node *) source);

	if (is_volatile || expr->ncolumns == 0 ||
		!(batch_set_init(expr, source) || batch_logic_init(expr, source) ||
		  batch_choice_init(expr, source) || batch_digits_init(expr, source) ||
		  batch_call_init(expr, source)))
	{
		batch_expr_prepare_rows(expr, source);
		expr->is_costly = expr->ncolumns > 0;
		expr->evaluate =
			expr->ncolumns > 0 || is_volatile ? batch_expr_by_row : evaluate_once;
	}
	if (!is_volatile)
		batch_memo_init(expr, source);
}

BatchExpr *
batch_expr_create(Expr *source, ScanState *node)
{
	BatchExpr *expr = palloc0(sizeof(BatchExpr));

	check_stack_depth();
	source = batch_expr_unlabel(source);
	expr->node = node;
	set_columns(expr, source);
	get_typlenbyval(exprType((Node *) source), &expr->type.length, &expr->type.by_value);
	batch_column_init(&expr->result);

	if (IsA(source, Var))
		expr->evaluate = evaluate_var;
	else if (IsA(source, Const))
	{
		Const *constant = (Const *) source;
		NullableDatum datum = {constant->constvalue, constant->constisnull};

		batch_column_fill(&expr->result, datum, BATCH_ROWS);
		expr->evaluate = evaluate_const;
	}
	else
		choose_evaluator(expr, source);
	return expr;
}

BatchExpr *
batch_expr_create_scaled(Expr *source, ScanState *node)
{
	BatchExpr *expr = batch_expr_create(source, node);

	expr->stays_scaled = true;
	return expr;
}

BatchExpr *
batch_expr_add_operand(BatchExpr *expr, Expr *source, bool stays_scaled)
{
	BatchExpr *operand = batch_expr_create(source, expr->node);

	operand->stays_scaled = stays_scaled;
	expr->operands = lappend(expr->operands, operand);
	expr->is_costly |= operand->is_costly;
	return operand;
}

const BatchColumn *
batch_expr_unscale(const BatchColumn *column, int count)
{
	BatchColumn *numerics;

	if (!column->is_scaled)
		return column;
	numerics = palloc(sizeof(BatchColumn));
	*numerics = *column;
	batch_decimal_unscale(numerics, palloc(count * sizeof(Datum)), count);
	return numerics;
}

const BatchColumn *
batch_expr_eval(BatchExpr *expr, BatchRows *rows)
{
	const BatchColumn *column =
		expr->memo ? batch_memo_eval(expr, rows) : expr->evaluate(expr, rows);

	return expr->stays_scaled ? column : batch_expr_unscale(column, rows->count);
}
