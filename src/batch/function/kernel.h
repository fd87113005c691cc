/*
 * kernel.h
 *	  Functions and operators, applied to whole columns.
 *
 * A kernel has up to three ways to its result, and takes the first that is certain: one
 * for the whole column, a shortcut for one row, and PostgreSQL's own function.  So
 * unusual results and all errors are PostgreSQL's.  Any function has the third way.
 */
#ifndef JOIN_OPT_BATCH_KERNEL_H
#define JOIN_OPT_BATCH_KERNEL_H

#include "utils/fmgroids.h"

#include "batch/decimal.h"
#include "batch/expr_node.h"
#include "batch/vector.h"

#define ORDER_UNEQUAL (ORDER_LESS | ORDER_GREATER)

typedef enum Arithmetic
{
	ADD,
	SUBTRACT,
	MULTIPLY,
	DIVIDE,
	MODULO,
	CONVERT,
	NEGATE,
	ABSOLUTE,
	ROUND,
	TRUNCATE,
	FLOOR,
	CEILING
} Arithmetic;

/* What a comparison compares, for those who search a set or a range in its stead. */
typedef enum KernelDomain
{
	DOMAIN_NONE,
	DOMAIN_WORDS,
	DOMAIN_NUMERICS,
	DOMAIN_DATE_WITH_TIMESTAMP,
	DOMAIN_TEXTS,
	DOMAIN_PADDED_TEXTS
} KernelDomain;

/* What a shortcut needs to know.  The loop keeps a copy in registers. */
typedef struct Operation
{
	int variant; /* a comparison's orderings, an Arithmetic, or the like */
	int left_length;
	int right_length;
	int result_length;
	int32 constant; /* these two come from the entry's prepare function */
	const void *prepared;

	/* For a result that is passed by reference */
	char *space;
	Size room;
	Size bytes; /* of the results so far */
	bool is_null;
} Operation;

/* Reads an operand's numerics as a scaled column. */
typedef struct ScaledView
{
	BatchColumn column;
	bool is_constant;
	int pause; /* the batches for which no attempt is made, after one has failed */
} ScaledView;

typedef struct BatchKernel
{
	const struct KernelEntry *entry;
	Operation operation;
	FunctionCallInfo call;
	ExprContext *econtext;
	BatchType type;
	BatchColumn result;

	const BatchColumn **arguments;
	ScaledView *views[2]; /* of those of the first two that are numerics */
} BatchKernel;

/*
 * The result's NULL flags are set before any of these is called.  Where a function has
 * one argument, left and right are the same.
 */
typedef bool (*Shortcut)(Operation *operation, Datum left, Datum right, Datum *result);

typedef struct KernelEntry
{
	Oid function;
	int variant;

	/* Returns the number of rows done, which is less than count if they are large. */
	int (*loop)(BatchKernel *kernel, int count);

	/* Gets numerics scaled, and may return them so.  Returns false to decline. */
	bool (*whole)(BatchKernel *kernel, const BatchColumn *left, const BatchColumn *right,
				  int count);

	/* Returns false if the entry does not suit these arguments or this collation. */
	bool (*prepare)(BatchKernel *kernel, List *arguments);

	KernelDomain domain;
	bool is_costly;
} KernelEntry;

/* Each ends with an entry for InvalidOid. */
extern const KernelEntry kernel_number_entries[];
extern const KernelEntry kernel_numeric_entries[];
extern const KernelEntry kernel_date_entries[];
extern const KernelEntry kernel_text_entries[];
extern const KernelEntry kernel_pattern_entries[];

/* clang-format off */
#define EQUALITIES(prefix, suffix, ...) \
	{F_##prefix##EQ##suffix, ORDER_EQUAL, __VA_ARGS__}, \
	{F_##prefix##NE##suffix, ORDER_UNEQUAL, __VA_ARGS__}

#define ORDERINGS(prefix, suffix, ...) \
	{F_##prefix##LT##suffix, ORDER_LESS, __VA_ARGS__}, \
	{F_##prefix##LE##suffix, ORDER_LESS | ORDER_EQUAL, __VA_ARGS__}, \
	{F_##prefix##GT##suffix, ORDER_GREATER, __VA_ARGS__}, \
	{F_##prefix##GE##suffix, ORDER_GREATER | ORDER_EQUAL, __VA_ARGS__}

#define COMPARISONS(prefix, suffix, ...) \
	EQUALITIES(prefix, suffix, __VA_ARGS__), ORDERINGS(prefix, suffix, __VA_ARGS__)

#define WORD_COMPARISONS(prefix) \
	COMPARISONS(prefix, , .whole = kernel_compare_words, .domain = DOMAIN_WORDS)
/* clang-format on */

#define ORDER_SATISFIES(operation, a, b)                                                 \
	BoolGetDatum(((operation)->variant >> (((a) >= (b)) + ((a) > (b)))) & 1)

/* The entry is empty if the function has no quick way, or the role may not call it. */
extern const KernelEntry *kernel_find(Oid function);

/* Takes an OpExpr or a FuncExpr.  Returns NULL if it needs PostgreSQL's evaluator. */
extern BatchKernel *kernel_create(Expr *call, ScanState *node);

/*
 * The result lasts until the next call, or a reset of the current memory context.  If
 * its values are large, this stops early and lowers the count, though never to zero.
 */
extern const BatchColumn *kernel_apply(BatchKernel *kernel, int *count);

/* Has PostgreSQL's function compute a row.  Returns the bytes that it allocated. */
extern Size kernel_call_row(BatchKernel *kernel, int row);

/* The argument's value, if it is a constant and not NULL. */
extern bool kernel_constant(List *arguments, int index, Datum *value);

extern ScaledView *kernel_view_create(Expr *source);

/* Returns NULL unless the numerics fit 64 bits and share one scale. */
extern const BatchColumn *kernel_view_read(ScaledView *view, const BatchColumn *numerics,
										   int count);

extern bool kernel_compare_words(BatchKernel *kernel, const BatchColumn *left,
								 const BatchColumn *right, int count);

/* Room for a result, which need not be aligned unless all sizes are. */
static pg_attribute_always_inline char *
kernel_allocate(Operation *operation, Size size)
{
	if (unlikely(size > operation->room))
	{
		operation->room = Max(size, ALLOCSET_SEPARATE_THRESHOLD);
		operation->space = palloc(operation->room);
	}
	operation->space += size;
	operation->room -= size;
	operation->bytes += size;
	return operation->space - size;
}

/* The template of every loop.  A shortcut returns false to decline its row. */
static pg_attribute_always_inline int
kernel_run_loop(BatchKernel *kernel, int count, Shortcut shortcut)
{
	Operation operation = kernel->operation;
	const Datum *left = kernel->arguments[0]->values;
	const Datum *right = kernel->arguments[kernel->call->nargs > 1]->values;
	bool *isnull = kernel->result.isnull;
	Datum *values = kernel->result.values;

	operation.bytes = 0;
	for (int i = 0; i < count; i++)
	{
		Datum value = 0;

		operation.is_null = false;
		if (isnull[i] || likely(shortcut(&operation, left[i], right[i], &value)))
			values[i] = value;
		else
			operation.bytes += kernel_call_row(kernel, i);
		if (operation.is_null)
			isnull[i] = kernel->result.has_nulls = true;
		if (unlikely(operation.bytes > BATCH_BYTES))
			return i + 1;
	}
	return count;
}

#define DEFINE_LOOP(shortcut)                                                            \
	static int shortcut##_loop(BatchKernel *kernel, int count)                           \
	{                                                                                    \
		return kernel_run_loop(kernel, count, shortcut);                                 \
	}

#endif
