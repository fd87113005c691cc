/*
 * expr_node.h
 *	  A node of a batch expression, for the files that evaluate them.
 */
#ifndef JOIN_OPT_BATCH_EXPR_NODE_H
#define JOIN_OPT_BATCH_EXPR_NODE_H

#include "batch/expr.h"
#include "batch/kernel.h"

typedef const BatchColumn *(*BatchEvaluator)(BatchExpr *expr, BatchRows *rows);

struct BatchExpr
{
	BatchEvaluator evaluate;
	BatchColumn result;

	/* The columns that a Var or PostgreSQL's evaluator reads */
	int ncolumns;
	int *columns;

	/* For PostgreSQL's evaluator */
	ScanState *node;
	ExprState *state;
	BatchType type;

	/* For an operator that has a kernel */
	BatchKernel *kernel;
	BatchExpr *left;
	BatchExpr *right;

	/* For expr_logic.c */
	List *operands;
	bool decisive; /* the value that ends an AND or OR, or that a NULL gives a test */

	/* For expr_scaled.c */
	struct Scaled *scaled;
};

/* Each makes the node evaluate that expression, if it is of its kind. */
extern bool batch_logic_init(BatchExpr *expr, Expr *source, ScanState *node);
extern void batch_scaled_init(BatchExpr *expr, OpExpr *source, bool stays_scaled);

/* Evaluates the operands, and applies the kernel. */
extern const BatchColumn *batch_expr_apply_kernel(BatchExpr *expr, BatchRows *rows);

#endif
