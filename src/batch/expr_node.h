/*
 * expr_node.h
 *	  A node of a batch expression, for the files that evaluate them.
 */
#ifndef JOIN_OPT_BATCH_EXPR_NODE_H
#define JOIN_OPT_BATCH_EXPR_NODE_H

#include "batch/expr.h"

/* It may return a scaled column, whatever the expression's reader takes. */
typedef const BatchColumn *(*BatchEvaluator)(BatchExpr *expr, BatchRows *rows);

struct BatchExpr
{
	BatchEvaluator evaluate;
	void *own; /* whatever else the evaluator needs */
	BatchColumn result;
	ScanState *node;
	BatchType type;

	List *operands;	  /* the expressions that it evaluates in turn */
	bool decisive;	  /* the value that ends an AND or OR, or that a NULL gives a test */
	ExprState *state; /* for PostgreSQL's evaluator */

	int ncolumns; /* that it reads */
	int *columns;

	bool stays_scaled; /* its reader takes a scaled column */
	bool is_costly;	   /* computing a row takes longer than looking its result up */
	struct BatchMemo *memo;
};

extern BatchExpr *batch_expr_add_operand(BatchExpr *expr, Expr *source,
										 bool stays_scaled);

/* PostgreSQL's own evaluator, row by row. */
extern void batch_expr_prepare_rows(BatchExpr *expr, Expr *source);
extern const BatchColumn *batch_expr_by_row(BatchExpr *expr, BatchRows *rows);

/* The column itself, or one with real numerics in the current memory context. */
extern const BatchColumn *batch_expr_unscale(const BatchColumn *column, int count);

/* Each makes the node evaluate that expression, if it is of its kind. */
extern bool batch_set_init(BatchExpr *expr, Expr *source);
extern bool batch_logic_init(BatchExpr *expr, Expr *source);
extern bool batch_choice_init(BatchExpr *expr, Expr *source);
extern bool batch_digits_init(BatchExpr *expr, Expr *source);
extern bool batch_call_init(BatchExpr *expr, Expr *source);

/* Gives the node a memo, if its result depends on one column alone. */
extern void batch_memo_init(BatchExpr *expr, Expr *source);
extern const BatchColumn *batch_memo_eval(BatchExpr *expr, BatchRows *rows);

/* Comparisons of one column with constants, which a filter tests all at once. */
typedef struct BatchRange BatchRange;

/* Adds a condition, if it fits.  A range that is NULL is started. */
extern bool batch_range_extend(BatchRange **range, Expr *condition);

/* Narrows the rows, into kept.  Returns false if this batch's column does not suit. */
extern bool batch_range_apply(const BatchRange *range, BatchRows *rows, uint16 *kept);

#endif
