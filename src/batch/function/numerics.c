/*
 * numerics.c
 *	  Kernels for numeric, which work on whole columns of bigints where they can.
 *
 * That holds where all of an operand's values in the batch have one scale, as in a
 * numeric(12,2), and where their magnitudes rule out an overflow.  The result is then
 * scaled too, so no numeric is made until a reader needs one, and none at all for sum().
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "batch/function/kernel.h"

/* No result's magnitude is above 2 to this power. */
#define MAX_BITS 62
#define MAX_MAGNITUDE (INT64CONST(1) << MAX_BITS)

/* After a batch whose values could not be scaled, so many are not tried. */
#define PAUSE 15

/* A double holds every integer up to here. */
#define MAX_EXACT_DOUBLE (INT64CONST(1) << 53)

static bool
read_numerics(BatchColumn *scaled, const BatchColumn *numerics, int count)
{
	int scale = -1;

	for (int i = 0; i < count; i++)
	{
		Decimal decimal;

		scaled->values[i] = 0;
		if (numerics->isnull[i])
			continue;
		if (!batch_decimal_read(numerics->values[i], &decimal) ||
			(decimal.scale != scale && scale >= 0))
			return false;
		scale = decimal.scale;
		scaled->values[i] = Int64GetDatum((int64) decimal.mantissa);
	}
	batch_column_merge_nulls(scaled, numerics, numerics, count);
	scaled->is_scaled = true;
	scaled->scale = Max(scale, 0);
	return true;
}

ScaledView *
kernel_view_create(Expr *source)
{
	ScaledView *view = palloc0(sizeof(ScaledView));
	Datum value;

	batch_column_init(&view->column);
	if (kernel_constant(list_make1(source), 0, &value))
	{
		BatchColumn numerics;

		batch_column_init(&numerics);
		batch_column_fill(&numerics, (NullableDatum){value}, BATCH_ROWS);
		view->is_constant = read_numerics(&view->column, &numerics, BATCH_ROWS);
	}
	return view;
}

const BatchColumn *
kernel_view_read(ScaledView *view, const BatchColumn *numerics, int count)
{
	if (numerics->is_scaled)
		return numerics;
	if (view->is_constant ||
		(view->pause == 0 && read_numerics(&view->column, numerics, count)))
		return &view->column;
	view->pause = view->pause > 0 ? view->pause - 1 : PAUSE;
	return NULL;
}

static bool
return_scaled(BatchKernel *kernel, int scale)
{
	kernel->result.is_scaled = true;
	kernel->result.scale = scale;
	return scale <= DECIMAL_MAX_SCALE;
}

/* Brings both operands to the greater scale, and adds or subtracts them. */
static bool
add_aligned(const BatchColumn *left, const BatchColumn *right, int sign, Datum *results,
			int count)
{
	const VectorWords operands[] = {{left->values, sizeof(int64)},
									{right->values, sizeof(int64)}};
	int scale = Max(left->scale, right->scale);
	int64 left_factor = batch_powers_of_ten[scale - left->scale];
	int64 right_factor = batch_powers_of_ten[scale - right->scale];
	int bits[2];

	vector_add(operands, (int64[]){left_factor, sign * right_factor}, results, bits,
			   count);
	return bits[0] + pg_ceil_log2_64(left_factor) < MAX_BITS &&
		   bits[1] + pg_ceil_log2_64(right_factor) < MAX_BITS;
}

static bool
add_scaled(BatchKernel *kernel, const BatchColumn *left, const BatchColumn *right,
		   int count)
{
	return add_aligned(left, right, kernel->operation.variant == ADD ? 1 : -1,
					   kernel->result.values, count) &&
		   return_scaled(kernel, Max(left->scale, right->scale));
}

static bool
multiply_scaled(BatchKernel *kernel, const BatchColumn *left, const BatchColumn *right,
				int count)
{
	const VectorWords operands[] = {{left->values, sizeof(int64)},
									{right->values, sizeof(int64)}};
	int bits[2];

	vector_multiply(operands, kernel->result.values, bits, count);
	return bits[0] + bits[1] <= MAX_BITS &&
		   return_scaled(kernel, left->scale + right->scale);
}

/* Operands of different scales are compared by their difference. */
static bool
compare_scaled(BatchKernel *kernel, const BatchColumn *left, const BatchColumn *right,
			   int count)
{
	static const Datum zeros[BATCH_ROWS];
	Datum differences[BATCH_ROWS];
	bool is_aligned = left->scale == right->scale;

	if (!is_aligned && !add_aligned(left, right, -1, differences, count))
		return false;
	vector_compare((VectorWords){is_aligned ? left->values : differences, sizeof(int64)},
				   (VectorWords){is_aligned ? right->values : zeros, sizeof(int64)},
				   kernel->operation.variant, kernel->result.values, count);
	return true;
}

static inline bool
is_within(int64 value, int64 limit)
{
	return (value >= -limit) & (value <= limit);
}

/* This is also the cast from an integer, which has no scale. */
static bool
sign_scaled(BatchKernel *kernel, const BatchColumn *left, const BatchColumn *right,
			int count)
{
	int length = left->is_scaled ? (int) sizeof(int64) : kernel->operation.left_length;
	int variant = kernel->operation.variant;
	const Datum *restrict values = left->values;
	Datum *restrict results = kernel->result.values;
	bool fits = true;

	for (int i = 0; i < count; i++)
	{
		int64 value = batch_value_word(values[i], length);
		bool flips = (variant == NEGATE) | ((variant == ABSOLUTE) & (value < 0));

		results[i] = flips ? -(uint64) value : (uint64) value;
		fits &= is_within(value, MAX_MAGNITUDE);
	}
	return fits && return_scaled(kernel, left->is_scaled ? left->scale : 0);
}

/* Gives a column another scale.  Returns false if a result's magnitude is over limit. */
static bool
rescale(BatchKernel *kernel, const BatchColumn *column, int scale, int64 limit, int count)
{
	int64 factor = batch_powers_of_ten[Max(scale - column->scale, 0)];
	int64 divisor = batch_powers_of_ten[Max(column->scale - scale, 0)];
	int variant = kernel->operation.variant;

	/* What is added to the magnitude before its last places are cut off */
	int64 half = variant == ROUND ? divisor / 2 : 0;
	int64 if_positive = variant == CEILING ? divisor - 1 : half;
	int64 if_negative = variant == FLOOR ? divisor - 1 : half;

	for (int i = 0; i < count; i++)
	{
		int64 value = DatumGetInt64(column->values[i]);

		if (!is_within(value, MAX_MAGNITUDE))
			return false;
		value = (value + (value < 0 ? -if_negative : if_positive)) / divisor;
		if (pg_mul_s64_overflow(value, factor, &value) || !is_within(value, limit))
			return false;
		kernel->result.values[i] = Int64GetDatum(value);
	}
	return true;
}

static bool
prepare_places(BatchKernel *kernel, List *arguments)
{
	Datum places;

	if (!kernel_constant(arguments, 1, &places))
		return false;
	kernel->operation.constant = DatumGetInt32(places);
	return DatumGetInt32(places) >= 0 && DatumGetInt32(places) <= DECIMAL_MAX_SCALE;
}

static bool
round_scaled(BatchKernel *kernel, const BatchColumn *left, const BatchColumn *right,
			 int count)
{
	return rescale(kernel, left, kernel->operation.constant, MAX_MAGNITUDE, count) &&
		   return_scaled(kernel, kernel->operation.constant);
}

/* Less VARHDRSZ, a modifier has the precision in its upper half and the scale below. */
static bool
prepare_modifier(BatchKernel *kernel, List *arguments)
{
	Datum modifier;

	if (!kernel_constant(arguments, 1, &modifier) || DatumGetInt32(modifier) < VARHDRSZ)
		return false;
	kernel->operation.constant = DatumGetInt32(modifier) - VARHDRSZ;
	return (uint16) kernel->operation.constant <= DECIMAL_MAX_SCALE;
}

static bool
constrain_scaled(BatchKernel *kernel, const BatchColumn *left, const BatchColumn *right,
				 int count)
{
	int precision = Min(kernel->operation.constant >> 16, DECIMAL_MAX_SCALE);
	int scale = (uint16) kernel->operation.constant;

	return rescale(kernel, left, scale, batch_powers_of_ten[precision] - 1, count) &&
		   return_scaled(kernel, scale);
}

static bool
scaled_to_integer(BatchKernel *kernel, const BatchColumn *left, const BatchColumn *right,
				  int count)
{
	int spare_bits = 64 - kernel->operation.result_length * BITS_PER_BYTE;

	return rescale(kernel, left, 0, PG_INT64_MAX >> spare_bits, count);
}

/* A quotient of two exact doubles is the nearest one, as PostgreSQL's strtod() gives. */
static bool
scaled_to_double(BatchKernel *kernel, const BatchColumn *left, const BatchColumn *right,
				 int count)
{
	float8 divisor = (float8) batch_powers_of_ten[left->scale];
	bool is_exact = true;

	for (int i = 0; i < count; i++)
	{
		int64 value = DatumGetInt64(left->values[i]);

		kernel->result.values[i] = Float8GetDatum((float8) value / divisor);
		is_exact &= is_within(value, MAX_EXACT_DOUBLE);
	}
	return is_exact;
}

static pg_attribute_always_inline bool
compare_numerics(Operation *operation, Datum left, Datum right, Datum *result)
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

static pg_attribute_always_inline bool
compute_numerics(Operation *operation, Datum left, Datum right, Datum *result)
{
	Decimal a;
	Decimal b;

	if (!batch_decimal_read(left, &a) || !batch_decimal_read(right, &b))
		return false;
	if (operation->variant == MULTIPLY)
		a = (Decimal){(int128) (int64) a.mantissa * (int64) b.mantissa,
					  a.scale + b.scale};
	else
	{
		/* Either stays below 2^123, so their sum cannot overflow. */
		batch_decimal_rescale(&a, b.scale);
		batch_decimal_rescale(&b, a.scale);
		a.mantissa += operation->variant == ADD ? b.mantissa : -b.mantissa;
	}
	*result = batch_decimal_write(a, kernel_allocate(operation, DECIMAL_NUMERIC_SIZE));
	return true;
}

DEFINE_LOOP(compare_numerics)
DEFINE_LOOP(compute_numerics)

const KernelEntry kernel_numeric_entries[] = {
	COMPARISONS(NUMERIC_, , compare_numerics_loop, compare_scaled,
				.domain = DOMAIN_NUMERICS),
	{F_NUMERIC_ADD, ADD, compute_numerics_loop, add_scaled},
	{F_NUMERIC_SUB, SUBTRACT, compute_numerics_loop, add_scaled},
	{F_NUMERIC_MUL, MULTIPLY, compute_numerics_loop, multiply_scaled},
	{F_NUMERIC_UMINUS, NEGATE, NULL, sign_scaled},
	{F_NUMERIC_ABS, ABSOLUTE, NULL, sign_scaled},
	{F_ABS_NUMERIC, ABSOLUTE, NULL, sign_scaled},
	{F_NUMERIC_INT2, CONVERT, NULL, sign_scaled},
	{F_NUMERIC_INT4, CONVERT, NULL, sign_scaled},
	{F_NUMERIC_INT8, CONVERT, NULL, sign_scaled},
	{F_ROUND_NUMERIC_INT4, ROUND, NULL, round_scaled, prepare_places},
	{F_TRUNC_NUMERIC_INT4, TRUNCATE, NULL, round_scaled, prepare_places},
	{F_FLOOR_NUMERIC, FLOOR, NULL, round_scaled},
	{F_CEIL_NUMERIC, CEILING, NULL, round_scaled},
	{F_CEILING_NUMERIC, CEILING, NULL, round_scaled},
	{F_NUMERIC_NUMERIC_INT4, ROUND, NULL, constrain_scaled, prepare_modifier},
	{F_INT2_NUMERIC, ROUND, NULL, scaled_to_integer},
	{F_INT4_NUMERIC, ROUND, NULL, scaled_to_integer},
	{F_INT8_NUMERIC, ROUND, NULL, scaled_to_integer},
	{F_FLOAT8_NUMERIC, CONVERT, NULL, scaled_to_double},
	{InvalidOid},
};
