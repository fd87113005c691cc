/*
 * expr_scaled.c
 *	  Sums, products and comparisons of numeric columns, as whole columns of bigints.
 *
 * This holds where all of a column's values in the batch have one scale, as in a
 * numeric(12,2), and where their magnitudes rule out an overflow.  Then no numeric is
 * made until the end, and none at all for sum().  Any other batch goes to the kernels.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"

#include "batch/decimal.h"
#include "batch/expr_node.h"
#include "batch/vector.h"

#define MAX_BITS 62

/* After a batch whose values could not be scaled, so many go straight to the kernels. */
#define PAUSE 15

typedef struct Scaled
{
	BatchExpr *source;
	struct Scaled *operands[2]; /* NULL for a column or a constant */
	bool is_constant;
	bool is_ready; /* a constant is read once */
	BatchColumn column;
	int bits; /* no value's magnitude has more */

	/* These are set only at the root of the tree. */
	bool compares;
	bool stays_scaled;
	int pause;
	BatchColumn result;
} Scaled;

static bool
read_numerics(Scaled *node, const BatchColumn *numerics, int count)
{
	Datum *values = node->column.values;
	uint64 magnitudes = 1;
	int scale = numerics->is_scaled ? numerics->scale : -1;

	for (int i = 0; numerics->is_scaled && i < count; i++)
	{
		values[i] = numerics->values[i];
		magnitudes |= llabs(DatumGetInt64(values[i]));
	}
	for (int i = 0; !numerics->is_scaled && i < count; i++)
	{
		Decimal decimal;

		values[i] = 0;
		if (numerics->isnull[i])
			continue;
		if (!batch_decimal_read(numerics->values[i], &decimal) ||
			(decimal.scale != scale && scale >= 0))
			return false;
		scale = decimal.scale;
		values[i] = Int64GetDatum((int64) decimal.mantissa);
		magnitudes |= llabs((int64) decimal.mantissa);
	}
	batch_column_merge_nulls(&node->column, numerics, numerics, count);
	node->column.scale = Max(scale, 0);
	node->bits = pg_leftmost_one_pos64(magnitudes) + 1;
	return true;
}

/*
 * Finds the factors that bring a sum's operands to one scale; false if it may overflow.
 */
static bool
align_operands(Scaled *node, int64 *factors)
{
	node->column.scale =
		Max(node->operands[0]->column.scale, node->operands[1]->column.scale);
	node->bits = 0;
	for (int side = 0; side < 2; side++)
	{
		const Scaled *operand = node->operands[side];

		factors[side] = batch_powers_of_ten[node->column.scale - operand->column.scale];
		node->bits =
			Max(node->bits, operand->bits + (int) pg_ceil_log2_64(factors[side]) + 1);
	}
	return node->bits <= MAX_BITS;
}

/* A comparison computes the difference. */
static bool
combine(Scaled *node, int count)
{
	const BatchColumn *left = &node->operands[0]->column;
	const BatchColumn *right = &node->operands[1]->column;
	const Datum *restrict a = left->values;
	const Datum *restrict b = right->values;
	Datum *restrict values = node->column.values;
	int operation =
		node->compares ? SUBTRACT : batch_kernel_variant(node->source->kernel);
	int64 factors[2];

	if (operation == MULTIPLY)
	{
		node->bits = node->operands[0]->bits + node->operands[1]->bits;
		node->column.scale = left->scale + right->scale;
		if (node->bits > MAX_BITS || node->column.scale > DECIMAL_MAX_SCALE)
			return false;
		for (int i = 0; i < count; i++)
			values[i] = a[i] * b[i];
	}
	else
	{
		if (!align_operands(node, factors))
			return false;
		if (operation == SUBTRACT)
			factors[1] = -factors[1];
		for (int i = 0; i < count; i++)
			values[i] = a[i] * factors[0] + b[i] * factors[1];
	}
	batch_column_merge_nulls(&node->column, left, right, count);
	return true;
}

static bool
compute(Scaled *node, BatchRows *rows)
{
	if (node->operands[0] != NULL)
		return compute(node->operands[0], rows) && compute(node->operands[1], rows) &&
			   combine(node, rows->count);
	if (!node->is_constant)
		return read_numerics(
			node, batch_gather(rows, node->source->columns[0], &node->source->result),
			rows->count);
	if (!node->is_ready)
		node->is_ready = read_numerics(node, &node->source->result, BATCH_ROWS);
	return node->is_ready;
}

static const BatchColumn *
evaluate_scaled(BatchExpr *expr, BatchRows *rows)
{
	static const Datum zeros[BATCH_ROWS];
	Scaled *root = expr->scaled;

	if (root->pause > 0 || !compute(root, rows))
	{
		root->pause = root->pause > 0 ? root->pause - 1 : PAUSE;
		return batch_expr_apply_kernel(expr, rows);
	}

	root->result = root->column;
	root->result.is_scaled = !root->compares;
	if (root->compares)
	{
		root->result.values = expr->result.values;
		vector_compare((VectorWords){root->column.values, sizeof(int64)},
					   (VectorWords){zeros, sizeof(int64)},
					   batch_kernel_variant(expr->kernel), root->result.values,
					   rows->count);
	}
	else if (!root->stays_scaled)
		batch_decimal_unscale(&root->result, expr->result.values, rows->count);
	batch_column_zero_nulls(&root->result, rows->count);
	return &root->result;
}

/*
 * Returns NULL unless the expression is made of columns and constants alone, which are
 * safe to read again if the kernels must take over.
 */
static Scaled *
make_tree(BatchExpr *expr, Node *source)
{
	Scaled *node = palloc0(sizeof(Scaled));

	node->source = expr;
	node->is_constant = IsA(source, Const);
	if (expr->kernel != NULL && IsA(source, OpExpr))
	{
		node->operands[0] = make_tree(expr->left, linitial(((OpExpr *) source)->args));
		node->operands[1] = make_tree(expr->right, lsecond(((OpExpr *) source)->args));
		if (node->operands[0] == NULL || node->operands[1] == NULL)
			return NULL;
	}
	else if (!node->is_constant && !IsA(source, Var))
		return NULL;
	batch_column_init(&node->column);
	return node;
}

void
batch_scaled_init(BatchExpr *expr, OpExpr *source, bool stays_scaled)
{
	if (exprType(linitial(source->args)) == NUMERICOID)
		expr->scaled = make_tree(expr, (Node *) source);
	if (expr->scaled == NULL)
		return;
	expr->scaled->compares = source->opresulttype == BOOLOID;
	expr->scaled->stays_scaled = stays_scaled;
	expr->evaluate = evaluate_scaled;
	batch_column_init(&expr->result);
}
