/*
 * choices.c
 *	  NULLIF, IS DISTINCT FROM, GREATEST and LEAST, by the kernel of their comparison.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "batch/function/kernel.h"

/* The result is false where either side is NULL. */
static const Datum *
compare(BatchExpr *expr, const BatchColumn *left, const BatchColumn *right,
		BatchRows *rows)
{
	BatchKernel *kernel = expr->own;

	kernel->arguments[0] = left;
	kernel->arguments[1] = right;
	return kernel_apply(kernel, &rows->count)->values;
}

static const BatchColumn *
evaluate_distinct(BatchExpr *expr, BatchRows *rows)
{
	const BatchColumn *left = batch_expr_eval(linitial(expr->operands), rows);
	const BatchColumn *right = batch_expr_eval(lsecond(expr->operands), rows);
	const Datum *equal = compare(expr, left, right, rows);

	for (int i = 0; i < rows->count; i++)
		expr->result.values[i] =
			BoolGetDatum(!DatumGetBool(equal[i]) & !(left->isnull[i] & right->isnull[i]));
	return &expr->result;
}

static const BatchColumn *
evaluate_nullif(BatchExpr *expr, BatchRows *rows)
{
	const BatchColumn *left = batch_expr_eval(linitial(expr->operands), rows);
	const BatchColumn *right = batch_expr_eval(lsecond(expr->operands), rows);
	const Datum *equal = compare(expr, left, right, rows);
	BatchColumn *result = &expr->result;

	for (int i = 0; i < rows->count; i++)
	{
		result->isnull[i] = left->isnull[i] | DatumGetBool(equal[i]);
		result->values[i] = result->isnull[i] ? 0 : left->values[i];
	}
	result->has_nulls = true;
	result->is_scaled = left->is_scaled;
	result->scale = left->scale;
	return result;
}

/* NULLs are ignored, and of equal values the first is kept. */
static const BatchColumn *
evaluate_extreme(BatchExpr *expr, BatchRows *rows)
{
	const BatchColumn *best = batch_expr_eval(linitial(expr->operands), rows);
	BatchColumn *result = &expr->result;
	ListCell *cell;

	for_each_from (cell, expr->operands, 1)
	{
		const BatchColumn *next = batch_expr_eval(lfirst(cell), rows);
		const Datum *beats = compare(expr, next, best, rows);

		for (int i = 0; i < rows->count; i++)
		{
			bool takes_next = best->isnull[i] | DatumGetBool(beats[i]);

			result->values[i] = takes_next ? next->values[i] : best->values[i];
			result->isnull[i] = best->isnull[i] & next->isnull[i];
		}
		result->has_nulls = best->has_nulls && next->has_nulls;
		best = result;
	}
	return best;
}

/* The operator by which a later operand beats the best so far. */
static OpExpr *
extreme_comparison(const MinMaxExpr *extreme)
{
	TypeCacheEntry *type =
		lookup_type_cache(extreme->minmaxtype, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid beats = extreme->op == IS_GREATEST ? type->gt_opr : type->lt_opr;
	Expr *operand =
		(Expr *) makeVar(INDEX_VAR, 1, extreme->minmaxtype, -1, extreme->inputcollid, 0);
	OpExpr *call = (OpExpr *) make_opclause(beats, BOOLOID, false, operand, operand,
											InvalidOid, extreme->inputcollid);

	call->opfuncid = get_opcode(beats);
	return call;
}

bool
batch_choice_init(BatchExpr *expr, Expr *source)
{
	bool is_extreme = IsA(source, MinMaxExpr);
	OpExpr *call;
	ListCell *cell;

	if (is_extreme)
		call = extreme_comparison((MinMaxExpr *) source);
	else if (IsA(source, NullIfExpr) || IsA(source, DistinctExpr))
	{
		/* Both are an OpExpr under another tag. */
		call = (OpExpr *) copyObject(source);
		NodeSetTag(call, T_OpExpr);
		call->opresulttype = BOOLOID;
	}
	else
		return false;

	/* A comparison that has an entry is strict, and returns NULL for nothing else. */
	if (!OidIsValid(kernel_find(call->opfuncid)->function) ||
		(expr->own = kernel_create((Expr *) call, expr->node)) == NULL)
		return false;

	expr->evaluate = is_extreme				   ? evaluate_extreme
					 : IsA(source, NullIfExpr) ? evaluate_nullif
											   : evaluate_distinct;
	foreach (cell, is_extreme ? ((MinMaxExpr *) source)->args : call->args)
		(void) batch_expr_add_operand(expr, lfirst(cell), !is_extreme);
	return true;
}
