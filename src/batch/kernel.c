/*
 * kernel.c
 *	  Common operators, applied to whole columns.
 *
 * A kernel is one loop around a shortcut for one row.  A shortcut may decline, as on
 * overflow, NaN or a toasted value, and then the operator's own function takes that row.
 * So unusual results and all errors are PostgreSQL's.
 */
#include "postgres.h"

#include "datatype/timestamp.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "batch/decimal.h"
#include "batch/kernel.h"

/* A comparison is the set of orderings for which it holds. */
#define LESS 1
#define EQUAL 2
#define GREATER 4

typedef enum Arithmetic
{
	ADD,
	SUBTRACT,
	MULTIPLY
} Arithmetic;

/* Dates up to this far from 2000 are also timestamps that fit 64 bits. */
#define MAX_SAFE_DAYS 100000000

/* What a shortcut needs to know.  The loop keeps a copy in registers. */
typedef struct Operation
{
	int variant; /* a comparison's orderings, or an Arithmetic */
	int left_length;
	int right_length;
	int result_length;
	char *space; /* for this row's result, if it is a numeric */
} Operation;

typedef bool (*Shortcut)(const Operation *operation, Datum left, Datum right,
						 Datum *result);
typedef void (*Loop)(BatchKernel *kernel, const Datum *left, const Datum *right,
					 int count);

struct BatchKernel
{
	Loop loop;
	Operation operation;
	FmgrInfo function;
	Oid collation;
	BatchColumn result;
};

#define ORDER_SATISFIES(operation, a, b)                                                 \
	BoolGetDatum(((operation)->variant >> (((a) >= (b)) + ((a) > (b)))) & 1)

static pg_attribute_always_inline bool
compare_words(const Operation *operation, Datum left, Datum right, Datum *result)
{
	int64 a = batch_value_word(left, operation->left_length);
	int64 b = batch_value_word(right, operation->right_length);

	*result = ORDER_SATISFIES(operation, a, b);
	return true;
}

/* A date plus an interval is a timestamp, so filters on dates often come to this. */
static pg_attribute_always_inline bool
compare_date_timestamp(const Operation *operation, Datum left, Datum right, Datum *result)
{
	int64 days = DatumGetInt32(left);

	if (days < -MAX_SAFE_DAYS || days > MAX_SAFE_DAYS)
		return false;
	*result = ORDER_SATISFIES(operation, days * USECS_PER_DAY, DatumGetInt64(right));
	return true;
}

static pg_attribute_always_inline bool
compare_numerics(const Operation *operation, Datum left, Datum right, Datum *result)
{
	Decimal a;
	Decimal b;

	if (!batch_decimal_read(left, &a) || !batch_decimal_read(right, &b))
		return false;
	batch_decimal_rescale(&a, b.scale);
	batch_decimal_rescale(&b, a.scale);
	*result = ORDER_SATISFIES(operation, a.mantissa, b.mantissa);
	return true;
}

/* Strings are only ever told to be equal or not; their order is the collation's. */
static pg_attribute_always_inline Datum
equality_satisfies(const Operation *operation, BatchBytes a, BatchBytes b)
{
	return BoolGetDatum(batch_bytes_equal(a, b) == (operation->variant == EQUAL));
}

static pg_attribute_always_inline bool
compare_texts(const Operation *operation, Datum left, Datum right, Datum *result)
{
	if (batch_value_is_toasted(left) || batch_value_is_toasted(right))
		return false;
	*result =
		equality_satisfies(operation, batch_value_bytes(left), batch_value_bytes(right));
	return true;
}

static pg_attribute_always_inline bool
compare_padded(const Operation *operation, Datum left, Datum right, Datum *result)
{
	if (batch_value_is_toasted(left) || batch_value_is_toasted(right))
		return false;
	*result = equality_satisfies(operation, batch_bytes_trim(batch_value_bytes(left)),
								 batch_bytes_trim(batch_value_bytes(right)));
	return true;
}

/* Operands below 2^123, or 2^63 for a product, cannot overflow. */
static pg_attribute_always_inline int128
compute(const Operation *operation, int128 a, int128 b)
{
	if (operation->variant == MULTIPLY)
		return (int128) (int64) a * (int64) b;
	return operation->variant == ADD ? a + b : a - b;
}

static pg_attribute_always_inline bool
compute_integers(const Operation *operation, Datum left, Datum right, Datum *result)
{
	int128 exact = compute(operation, batch_value_word(left, operation->left_length),
						   batch_value_word(right, operation->right_length));

	*result = Int64GetDatum((int64) exact);
	return batch_value_word(*result, operation->result_length) == exact;
}

static pg_attribute_always_inline bool
compute_numerics(const Operation *operation, Datum left, Datum right, Datum *result)
{
	Decimal a;
	Decimal b;

	if (!batch_decimal_read(left, &a) || !batch_decimal_read(right, &b))
		return false;
	if (operation->variant == MULTIPLY)
		a.scale += b.scale;
	else
	{
		batch_decimal_rescale(&a, b.scale);
		batch_decimal_rescale(&b, a.scale);
	}
	a.mantissa = compute(operation, a.mantissa, b.mantissa);
	*result = batch_decimal_write(a, operation->space);
	return true;
}

static pg_noinline Datum
call_function(BatchKernel *kernel, Datum left, Datum right)
{
	CHECK_FOR_INTERRUPTS();
	return FunctionCall2Coll(&kernel->function, kernel->collation, left, right);
}

/* The template of every kernel.  The result's NULL flags are already set. */
static pg_attribute_always_inline void
run_loop(BatchKernel *kernel, const Datum *left, const Datum *right, int count,
		 Shortcut shortcut)
{
	Operation operation = kernel->operation;
	const bool *isnull = kernel->result.isnull;
	Datum *values = kernel->result.values;

	for (int i = 0; i < count; i++)
	{
		Datum value = 0;

		if (!isnull[i] && unlikely(!shortcut(&operation, left[i], right[i], &value)))
			value = call_function(kernel, left[i], right[i]);
		values[i] = value;
		if (operation.space != NULL)
			operation.space += DECIMAL_NUMERIC_SIZE;
	}
}

#define DEFINE_LOOP(shortcut)                                                            \
	static void shortcut##_loop(BatchKernel *kernel, const Datum *left,                  \
								const Datum *right, int count)                           \
	{                                                                                    \
		run_loop(kernel, left, right, count, shortcut);                                  \
	}

DEFINE_LOOP(compare_words)
DEFINE_LOOP(compare_date_timestamp)
DEFINE_LOOP(compare_numerics)
DEFINE_LOOP(compare_texts)
DEFINE_LOOP(compare_padded)
DEFINE_LOOP(compute_integers)
DEFINE_LOOP(compute_numerics)

typedef struct KernelEntry
{
	Oid function;
	int variant;
	Loop loop;
} KernelEntry;

/* clang-format off */
#define EQUALITIES(prefix, suffix, loop) \
	{F_##prefix##EQ##suffix, EQUAL, loop}, \
	{F_##prefix##NE##suffix, LESS | GREATER, loop}

#define COMPARISONS(prefix, suffix, loop) \
	EQUALITIES(prefix, suffix, loop), \
	{F_##prefix##LT##suffix, LESS, loop}, \
	{F_##prefix##LE##suffix, LESS | EQUAL, loop}, \
	{F_##prefix##GT##suffix, GREATER, loop}, \
	{F_##prefix##GE##suffix, GREATER | EQUAL, loop}

#define INTEGERS(prefix) \
	COMPARISONS(prefix, , compare_words_loop), \
	{F_##prefix##PL, ADD, compute_integers_loop}, \
	{F_##prefix##MI, SUBTRACT, compute_integers_loop}, \
	{F_##prefix##MUL, MULTIPLY, compute_integers_loop}

static const KernelEntry kernel_entries[] = {
	INTEGERS(INT2), INTEGERS(INT24), INTEGERS(INT28),
	INTEGERS(INT42), INTEGERS(INT4), INTEGERS(INT48),
	INTEGERS(INT82), INTEGERS(INT84), INTEGERS(INT8),
	COMPARISONS(DATE_, , compare_words_loop),
	COMPARISONS(TIMESTAMP_, , compare_words_loop),
	COMPARISONS(TIMESTAMPTZ_, , compare_words_loop),
	COMPARISONS(DATE_, _TIMESTAMP, compare_date_timestamp_loop),
	COMPARISONS(NUMERIC_, , compare_numerics_loop),
	EQUALITIES(TEXT, , compare_texts_loop),
	EQUALITIES(BPCHAR, , compare_padded_loop),
	{F_NUMERIC_ADD, ADD, compute_numerics_loop},
	{F_NUMERIC_SUB, SUBTRACT, compute_numerics_loop},
	{F_NUMERIC_MUL, MULTIPLY, compute_numerics_loop},
};
/* clang-format on */

static const KernelEntry *
find_entry(Oid function)
{
	for (Size i = 0; i < lengthof(kernel_entries); i++)
	{
		if (kernel_entries[i].function == function)
			return &kernel_entries[i];
	}
	return NULL;
}

BatchKernel *
batch_kernel_create(const OpExpr *call)
{
	const KernelEntry *entry = find_entry(call->opfuncid);
	BatchKernel *kernel;

	if (entry == NULL || !batch_function_is_executable(call->opfuncid))
		return NULL;
	if ((entry->loop == compare_texts_loop || entry->loop == compare_padded_loop) &&
		!batch_collation_is_bytewise(call->inputcollid))
		return NULL;

	kernel = palloc0(sizeof(BatchKernel));
	kernel->loop = entry->loop;
	kernel->operation = (Operation){
		.variant = entry->variant,
		.left_length = get_typlen(exprType(linitial(call->args))),
		.right_length = get_typlen(exprType(lsecond(call->args))),
		.result_length = get_typlen(call->opresulttype),
	};
	if (entry->loop == compute_numerics_loop)
		kernel->operation.space = palloc((Size) BATCH_ROWS * DECIMAL_NUMERIC_SIZE);
	kernel->collation = call->inputcollid;
	fmgr_info(call->opfuncid, &kernel->function);
	batch_column_init(&kernel->result);
	return kernel;
}

const BatchColumn *
batch_kernel_apply(BatchKernel *kernel, const BatchColumn *left, const BatchColumn *right,
				   int count)
{
	BatchColumn *result = &kernel->result;

	result->has_nulls = left->has_nulls || right->has_nulls;
	if (result->has_nulls)
	{
		for (int i = 0; i < count; i++)
			result->isnull[i] = left->isnull[i] | right->isnull[i];
	}
	else
		memset(result->isnull, false, count);
	kernel->loop(kernel, left->values, right->values, count);
	return result;
}
