/*
 * expr.c
 *	  Evaluates expressions for the rows of a batch.
 *
 * An expression sees only the rows that it is given, and a filter gives each condition
 * only the rows that passed those before it.  So an excluded row raises no error.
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

struct BatchFilter
{
	List *conditions;
	MemoryContext scratch;
	uint16 positions[BATCH_ROWS];
};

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
evaluate_var_as_is(BatchExpr *expr, BatchRows *rows)
{
	return batch_gather(rows, expr->columns[0], &expr->result);
}

static const BatchColumn *
evaluate_var(BatchExpr *expr, BatchRows *rows)
{
	const BatchColumn *column = evaluate_var_as_is(expr, rows);
	BatchColumn *numerics;

	if (!column->is_scaled)
		return column;
	numerics = palloc(sizeof(BatchColumn));
	*numerics = *column;
	batch_decimal_unscale(numerics, expr->result.values, rows->count);
	return numerics;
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
		int column = expr->columns[i];

		slot->tts_values[column] = batch->columns[column].values[position];
		slot->tts_isnull[column] = batch->columns[column].isnull[position];
		if (batch->columns[column].is_scaled)
			slot->tts_values[column] =
				batch_decimal_write((Decimal){DatumGetInt64(slot->tts_values[column]),
											  batch->columns[column].scale},
									MemoryContextAlloc(econtext->ecxt_per_tuple_memory,
													   DECIMAL_NUMERIC_SIZE));
	}
	if (TTS_EMPTY(slot))
		ExecStoreVirtualTuple(slot);
	econtext->ecxt_scantuple = slot;
	result.value = ExecEvalExprSwitchContext(expr->state, econtext, &result.isnull);
	return result;
}

static const BatchColumn *
evaluate_by_row(BatchExpr *expr, BatchRows *rows)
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
	const BatchColumn *result = evaluate_by_row(expr, &first);

	batch_column_fill(&expr->result,
					  (NullableDatum){result->values[0], result->isnull[0]}, rows->count);
	return result;
}

const BatchColumn *
batch_expr_apply_kernel(BatchExpr *expr, BatchRows *rows)
{
	const BatchColumn *left = batch_expr_eval(expr->left, rows);
	const BatchColumn *right = batch_expr_eval(expr->right, rows);

	return batch_kernel_apply(expr->kernel, left, right, rows->count);
}

static void
set_columns(BatchExpr *expr, Expr *source)
{
	Bitmapset *columns = batch_expr_columns((Node *) source, NULL);

	expr->columns = palloc(bms_num_members(columns) * sizeof(int));
	for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
		expr->columns[expr->ncolumns++] = column;
}

static BatchExpr *
create_expr(Expr *source, ScanState *node, bool stays_scaled)
{
	BatchExpr *expr = palloc0(sizeof(BatchExpr));

	while (IsA(source, RelabelType))
		source = ((RelabelType *) source)->arg;

	check_stack_depth();
	set_columns(expr, source);
	if (IsA(source, OpExpr) && expr->ncolumns > 0)
		expr->kernel = batch_kernel_create((OpExpr *) source);
	if (expr->kernel != NULL)
	{
		expr->left = batch_expr_create(linitial(((OpExpr *) source)->args), node);
		expr->right = batch_expr_create(lsecond(((OpExpr *) source)->args), node);
		expr->evaluate = batch_expr_apply_kernel;
		batch_scaled_init(expr, (OpExpr *) source, stays_scaled);
		return expr;
	}

	batch_column_init(&expr->result);
	if (IsA(source, Var))
		expr->evaluate = stays_scaled ? evaluate_var_as_is : evaluate_var;
	else if (IsA(source, Const))
	{
		Const *constant = (Const *) source;
		NullableDatum datum = {constant->constvalue, constant->constisnull};

		batch_column_fill(&expr->result, datum, BATCH_ROWS);
		expr->evaluate = evaluate_const;
	}
	else if (expr->ncolumns == 0 || !batch_logic_init(expr, source, node))
	{
		expr->node = node;
		expr->state = ExecInitExpr(source, &node->ps);
		get_typlenbyval(exprType((Node *) source), &expr->type.length,
						&expr->type.by_value);
		expr->evaluate = expr->ncolumns > 0 || contain_volatile_functions((Node *) source)
							 ? evaluate_by_row
							 : evaluate_once;
	}
	return expr;
}

BatchExpr *
batch_expr_create(Expr *source, ScanState *node)
{
	return create_expr(source, node, false);
}

BatchExpr *
batch_expr_create_scaled(Expr *source, ScanState *node)
{
	return create_expr(source, node, true);
}

const BatchColumn *
batch_expr_eval(BatchExpr *expr, BatchRows *rows)
{
	return expr->evaluate(expr, rows);
}

BatchFilter *
batch_filter_create(List *quals, ScanState *node)
{
	BatchFilter *filter;
	ListCell *cell;

	if (quals == NIL)
		return NULL;

	filter = palloc(sizeof(BatchFilter));
	filter->conditions = NIL;
	filter->scratch = AllocSetContextCreate(CurrentMemoryContext, "batch filter",
											ALLOCSET_DEFAULT_SIZES);
	foreach (cell, quals)
		filter->conditions =
			lappend(filter->conditions, batch_expr_create(lfirst(cell), node));
	return filter;
}

/* Keeps the rows for which the condition is true, with their positions in kept. */
static void
narrow_rows(BatchExpr *condition, BatchRows *rows, uint16 *kept)
{
	BatchRows rest = *rows;
	int nkept = 0;

	for (int done = 0; done < rows->count; done += rest.count)
	{
		const Datum *values;

		rest.positions = rows->positions + done;
		rest.count = rows->count - done;
		values = batch_expr_eval(condition, &rest)->values;

		/* NULL is stored as zero, which reads as false. */
		for (int i = 0; i < rest.count; i++)
		{
			kept[nkept] = rest.positions[i];
			nkept += DatumGetBool(values[i]);
		}
		MemoryContextReset(CurrentMemoryContext);
	}
	if (nkept < rows->count)
		rows->positions = kept;
	rows->count = nkept;
}

BatchRows
batch_filter_apply(BatchFilter *filter, const Batch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(filter->scratch);
	BatchRows rows = batch_all_rows(batch);
	ListCell *cell;

	foreach (cell, filter->conditions)
		narrow_rows(lfirst(cell), &rows, filter->positions);
	MemoryContextSwitchTo(caller);
	return rows;
}
