/*
 * expr.h
 *	  Expressions and filters over the rows of a batch.
 */
#ifndef JOIN_OPT_BATCH_EXPR_H
#define JOIN_OPT_BATCH_EXPR_H

#include "nodes/execnodes.h"

#include "batch/batch.h"

typedef struct BatchExpr BatchExpr;
typedef struct BatchFilter BatchFilter;

/*
 * Each Var names a column of a batch that is laid out as the node's scan tuple.  Those
 * columns may be scaled, but only the second kind of expression returns such a column.
 */
extern BatchExpr *batch_expr_create(Expr *source, ScanState *node);
extern BatchExpr *batch_expr_create_scaled(Expr *source, ScanState *node);

/*
 * One value for each of the rows, allocated in the current memory context.  If the
 * values are large, this stops early and lowers rows->count, though never to zero.
 */
extern const BatchColumn *batch_expr_eval(BatchExpr *expr, BatchRows *rows);

/* Takes an implicitly ANDed list, and returns NULL for an empty one. */
extern BatchFilter *batch_filter_create(List *quals, ScanState *node);

/* The rows that pass, in order, valid until the next call. */
extern BatchRows batch_filter_apply(BatchFilter *filter, const Batch *batch);

/* The same for some rows of a batch, which may be none. */
extern BatchRows batch_filter_narrow(BatchFilter *filter, BatchRows rows);

static inline Expr *
batch_expr_unlabel(Expr *source)
{
	while (IsA(source, RelabelType))
		source = ((RelabelType *) source)->arg;
	return source;
}

/* Adds the columns that an expression reads, counted from zero. */
extern Bitmapset *batch_expr_columns(Node *expr, Bitmapset *columns);

#endif
