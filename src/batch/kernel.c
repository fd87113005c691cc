/*
 * kernel.c
 *	  Common operators, applied to whole columns.
 *
 * A kernel is one loop around a shortcut for one row.  A shortcut may decline, as on
 * overflow, NaN or a toasted value, and then the operator's own function takes that row.
 * So unusual results and all errors are PostgreSQL's.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "batch/shortcut.h"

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

DEFINE_LOOP(order_texts)
DEFINE_LOOP(match_pattern)
DEFINE_LOOP(compare_floats)
DEFINE_LOOP(compute_floats)
DEFINE_LOOP(divide_integers)
DEFINE_LOOP(compute_days)
DEFINE_LOOP(shift_timestamp)
DEFINE_LOOP(compare_date_timestamp)
DEFINE_LOOP(compare_numerics)
DEFINE_LOOP(compare_texts)
DEFINE_LOOP(compare_padded)
DEFINE_LOOP(compute_integers)
DEFINE_LOOP(compute_numerics)

static void
compare_words_loop(BatchKernel *kernel, const Datum *left, const Datum *right, int count)
{
	BatchColumn *result = &kernel->result;

	vector_compare((VectorWords){left, kernel->operation.left_length},
				   (VectorWords){right, kernel->operation.right_length},
				   kernel->operation.variant, result->values, count);
	batch_column_zero_nulls(result, count);
}

typedef struct KernelEntry
{
	Oid function;
	int variant;
	Loop loop;
} KernelEntry;

/* clang-format off */
#define EQUALITIES(prefix, suffix, loop) \
	{F_##prefix##EQ##suffix, ORDER_EQUAL, loop}, \
	{F_##prefix##NE##suffix, ORDER_LESS | ORDER_GREATER, loop}

#define ORDERINGS(prefix, suffix, loop) \
	{F_##prefix##LT##suffix, ORDER_LESS, loop}, \
	{F_##prefix##LE##suffix, ORDER_LESS | ORDER_EQUAL, loop}, \
	{F_##prefix##GT##suffix, ORDER_GREATER, loop}, \
	{F_##prefix##GE##suffix, ORDER_GREATER | ORDER_EQUAL, loop}

#define COMPARISONS(prefix, suffix, loop) \
	EQUALITIES(prefix, suffix, loop), ORDERINGS(prefix, suffix, loop)

#define NUMBERS(prefix, compare, compute, divide) \
	COMPARISONS(prefix, , compare), \
	{F_##prefix##PL, ADD, compute}, \
	{F_##prefix##MI, SUBTRACT, compute}, \
	{F_##prefix##MUL, MULTIPLY, compute}, \
	{F_##prefix##DIV, DIVIDE, divide}

#define INTEGERS(prefix) \
	NUMBERS(prefix, compare_words_loop, compute_integers_loop, divide_integers_loop)
#define FLOATS(prefix) \
	NUMBERS(prefix, compare_floats_loop, compute_floats_loop, compute_floats_loop)

static const KernelEntry kernel_entries[] = {
	INTEGERS(INT2), INTEGERS(INT24), INTEGERS(INT28),
	INTEGERS(INT42), INTEGERS(INT4), INTEGERS(INT48),
	INTEGERS(INT82), INTEGERS(INT84), INTEGERS(INT8),
	{F_INT2MOD, MODULO, divide_integers_loop},
	{F_INT4MOD, MODULO, divide_integers_loop},
	{F_INT8MOD, MODULO, divide_integers_loop},
	FLOATS(FLOAT4), FLOATS(FLOAT48), FLOATS(FLOAT84), FLOATS(FLOAT8),
	{F_DATE_PLI, ADD, compute_days_loop},
	{F_DATE_MII, SUBTRACT, compute_days_loop},
	{F_DATE_MI, SUBTRACT, compute_days_loop},
	{F_TIMESTAMP_PL_INTERVAL, ADD, shift_timestamp_loop},
	{F_TIMESTAMP_MI_INTERVAL, SUBTRACT, shift_timestamp_loop},
	COMPARISONS(DATE_, , compare_words_loop),
	COMPARISONS(TIMESTAMP_, , compare_words_loop),
	COMPARISONS(TIMESTAMPTZ_, , compare_words_loop),
	COMPARISONS(DATE_, _TIMESTAMP, compare_date_timestamp_loop),
	COMPARISONS(NUMERIC_, , compare_numerics_loop),
	EQUALITIES(TEXT, , compare_texts_loop),
	EQUALITIES(BPCHAR, , compare_padded_loop),
	ORDERINGS(TEXT_, , order_texts_loop),
	{F_TEXTLIKE, ORDER_EQUAL, match_pattern_loop},
	{F_BPCHARLIKE, ORDER_EQUAL, match_pattern_loop},
	{F_TEXTNLIKE, ORDER_LESS | ORDER_GREATER, match_pattern_loop},
	{F_BPCHARNLIKE, ORDER_LESS | ORDER_GREATER, match_pattern_loop},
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

/* In these encodings, no character's bytes occur within or across others. */
static bool
is_simple_pattern(const Const *pattern)
{
	BatchBytes bytes;

	if (!IsA(pattern, Const) || pattern->constisnull ||
		batch_value_is_toasted(pattern->constvalue) ||
		(GetDatabaseEncoding() != PG_UTF8 && pg_database_encoding_max_length() > 1))
		return false;
	bytes = batch_value_bytes(pattern->constvalue);
	return memchr(bytes.data, '_', bytes.length) == NULL &&
		   memchr(bytes.data, '\\', bytes.length) == NULL;
}

static bool
entry_suits(const KernelEntry *entry, const OpExpr *call)
{
	if (entry->loop == order_texts_loop)
		return call->inputcollid == C_COLLATION_OID;
	if (entry->loop == match_pattern_loop && !is_simple_pattern(lsecond(call->args)))
		return false;
	return !type_is_collatable(exprType(linitial(call->args))) ||
		   batch_collation_is_bytewise(call->inputcollid);
}

int
batch_kernel_variant(const BatchKernel *kernel)
{
	return kernel->operation.variant;
}

BatchKernel *
batch_kernel_create(const OpExpr *call)
{
	const KernelEntry *entry = find_entry(call->opfuncid);
	BatchKernel *kernel;

	if (entry == NULL || !batch_function_is_executable(call->opfuncid) ||
		!entry_suits(entry, call))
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

	batch_column_merge_nulls(result, left, right, count);
	kernel->loop(kernel, left->values, right->values, count);
	return result;
}
