/*
 * window_function.h
 *	  The functions of a window, for a batch of rows whose places are known.
 */
#ifndef JOIN_OPT_BATCH_WINDOW_FUNCTION_H
#define JOIN_OPT_BATCH_WINDOW_FUNCTION_H

#include "batch/order/frame.h"
#include "batch/order/sliding.h"

typedef enum WindowKind
{
	WINDOW_UNSUPPORTED,

	/* These look at no row but their own. */
	WINDOW_ROW_NUMBER,
	WINDOW_RANK,
	WINDOW_DENSE_RANK,

	WINDOW_PERCENT_RANK,
	WINDOW_CUME_DIST,
	WINDOW_NTILE,
	WINDOW_LAG,
	WINDOW_LEAD,
	WINDOW_NTH_VALUE, /* first_value() too */
	WINDOW_LAST_VALUE,
	WINDOW_AGGREGATE
} WindowKind;

typedef struct WindowFunction
{
	WindowKind kind;
	int64 number; /* an offset, a count of tiles, or the n of nth_value() */
	int column;
	int default_column; /* or -1 */
	Sliding *aggregate;
} WindowFunction;

extern WindowKind window_kind(const WindowFunc *call);

/* Which argument is the function's number, and must be a constant; or -1. */
extern int window_number_argument(const WindowFunc *call);

/* All other arguments must be columns of the store. */
extern WindowFunction *window_function_create(const WindowFunc *call,
											  const RowStore *store);

/* Allocates in the current memory context. */
extern void window_function_compute(WindowFunction *function, const RowStore *store,
									const RowPlace *places, int count,
									BatchColumn *result);

#endif
