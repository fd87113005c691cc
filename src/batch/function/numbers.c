/*
 * numbers.c
 *	  Kernels for integers and floating-point numbers.
 */
#include "postgres.h"

#include <math.h>

#include "batch/function/kernel.h"

bool
kernel_compare_words(BatchKernel *kernel, const BatchColumn *left,
					 const BatchColumn *right, int count)
{
	vector_compare((VectorWords){left->values, kernel->operation.left_length},
				   (VectorWords){right->values, kernel->operation.right_length},
				   kernel->operation.variant, kernel->result.values, count);
	return true;
}

/* This serves where the operands' magnitudes rule out an overflow. */
static bool
compute_words(BatchKernel *kernel, const BatchColumn *left, const BatchColumn *right,
			  int count)
{
	const Operation *operation = &kernel->operation;
	const VectorWords operands[] = {{left->values, operation->left_length},
									{right->values, operation->right_length}};
	int limit = operation->result_length * BITS_PER_BYTE - 2;
	int bits[2];

	if (operation->variant == MULTIPLY)
	{
		vector_multiply(operands, kernel->result.values, bits, count);
		return bits[0] + bits[1] <= limit;
	}
	vector_add(operands, (int64[]){1, operation->variant == ADD ? 1 : -1},
			   kernel->result.values, bits, count);
	return Max(bits[0], bits[1]) < limit;
}

static pg_attribute_always_inline bool
return_integer(const Operation *operation, int128 exact, Datum *result)
{
	*result = Int64GetDatum((int64) exact);
	return batch_value_word(*result, operation->result_length) == exact;
}

static pg_attribute_always_inline bool
compute_integers(Operation *operation, Datum left, Datum right, Datum *result)
{
	int128 a = batch_value_word(left, operation->left_length);
	int128 b = batch_value_word(right, operation->right_length);

	return return_integer(operation,
						  operation->variant == MULTIPLY ? a * b
						  : operation->variant == ADD	 ? a + b
														 : a - b,
						  result);
}

/* Many processors divide 32 bits several times as fast as 64. */
static pg_attribute_always_inline bool
divide_integers(Operation *operation, Datum left, Datum right, Datum *result)
{
	int64 a = batch_value_word(left, operation->left_length);
	int64 b = batch_value_word(right, operation->right_length);
	int64 quotient;

	if (b <= 0)
		return false;
	quotient = (uint64) (a | b) >> 32 == 0 ? (int64) ((uint32) a / (uint32) b) : a / b;
	*result = Int64GetDatum(operation->variant == DIVIDE ? quotient : a - quotient * b);
	return true;
}

/* A cast, perhaps with a change of sign. */
static pg_attribute_always_inline bool
convert_integer(Operation *operation, Datum left, Datum right, Datum *result)
{
	int128 a = batch_value_word(left, operation->left_length);
	bool flips =
		operation->variant == NEGATE || (operation->variant == ABSOLUTE && a < 0);

	return return_integer(operation, flips ? -a : a, result);
}

static pg_attribute_always_inline float8
read_float(Datum value, int length)
{
	return length == sizeof(float4) ? DatumGetFloat4(value) : DatumGetFloat8(value);
}

static pg_attribute_always_inline Datum
write_float(const Operation *operation, float8 value)
{
	return operation->result_length == sizeof(float4) ? Float4GetDatum((float4) value)
													  : Float8GetDatum(value);
}

static pg_attribute_always_inline bool
compare_floats(Operation *operation, Datum left, Datum right, Datum *result)
{
	float8 a = read_float(left, operation->left_length);
	float8 b = read_float(right, operation->right_length);

	*result = ORDER_SATISFIES(operation, a, b);
	return !isnan(a) && !isnan(b);
}

/* A double has enough digits that rounding it again gives the exact float4 result. */
static pg_attribute_always_inline bool
compute_floats(Operation *operation, Datum left, Datum right, Datum *result)
{
	float8 a = read_float(left, operation->left_length);
	float8 b = read_float(right, operation->right_length);
	float8 value;

	if (operation->variant == DIVIDE && b == 0)
		return false;
	value = operation->variant == ADD		 ? a + b
			: operation->variant == SUBTRACT ? a - b
			: operation->variant == MULTIPLY ? a * b
											 : a / b;
	*result = write_float(operation, value);
	value = read_float(*result, operation->result_length);

	/* A zero result may be an underflow, for which PostgreSQL raises an error. */
	return isfinite(value) && (value != 0 || a == 0 || operation->variant <= SUBTRACT);
}

/* A cast, a change of sign, or a rounding. */
static pg_attribute_always_inline bool
convert_float(Operation *operation, Datum left, Datum right, Datum *result)
{
	float8 a = read_float(left, operation->left_length);
	float8 exact = operation->variant == NEGATE		? -a
				   : operation->variant == ABSOLUTE ? fabs(a)
				   : operation->variant == ROUND	? rint(a)
				   : operation->variant == FLOOR	? floor(a)
				   : operation->variant == CEILING	? ceil(a)
													: a;
	float8 stored;

	*result = write_float(operation, exact);
	stored = read_float(*result, operation->result_length);
	return isfinite(stored) && (stored != 0 || exact == 0);
}

/* A bigint that went through a double on its way to a float4 would be rounded twice. */
static pg_attribute_always_inline bool
integer_to_float(Operation *operation, Datum left, Datum right, Datum *result)
{
	int64 a = batch_value_word(left, operation->left_length);

	*result = operation->result_length == sizeof(float4) ? Float4GetDatum((float4) a)
														 : Float8GetDatum((float8) a);
	return true;
}

static pg_attribute_always_inline bool
float_to_integer(Operation *operation, Datum left, Datum right, Datum *result)
{
	float8 whole = rint(read_float(left, operation->left_length));

	return fabs(whole) < 0x1p63 && return_integer(operation, (int64) whole, result);
}

DEFINE_LOOP(compute_integers)
DEFINE_LOOP(divide_integers)
DEFINE_LOOP(convert_integer)
DEFINE_LOOP(compare_floats)
DEFINE_LOOP(compute_floats)
DEFINE_LOOP(convert_float)
DEFINE_LOOP(integer_to_float)
DEFINE_LOOP(float_to_integer)

/* clang-format off */
#define ARITHMETIC(prefix, divide, ...) \
	{F_##prefix##PL, ADD, __VA_ARGS__}, \
	{F_##prefix##MI, SUBTRACT, __VA_ARGS__}, \
	{F_##prefix##MUL, MULTIPLY, __VA_ARGS__}, \
	{F_##prefix##DIV, DIVIDE, divide}

#define INTEGERS(prefix) \
	WORD_COMPARISONS(prefix), \
	ARITHMETIC(prefix, divide_integers_loop, compute_integers_loop, compute_words)

#define FLOATS(prefix) \
	COMPARISONS(prefix, , compare_floats_loop), \
	ARITHMETIC(prefix, compute_floats_loop, compute_floats_loop)

#define SIGNS(type, loop) \
	{F_##type##UM, NEGATE, loop}, \
	{F_##type##ABS, ABSOLUTE, loop}, \
	{F_ABS_##type, ABSOLUTE, loop}

#define CASTS(a, b, from_a, from_b) {F_##b##_##a, CONVERT, from_a}, {F_##a##_##b, CONVERT, from_b}

#define INTEGER(type) \
	{F_##type##MOD, MODULO, divide_integers_loop}, \
	{F_MOD_##type##_##type, MODULO, divide_integers_loop}, \
	SIGNS(type, convert_integer_loop), \
	CASTS(type, FLOAT4, integer_to_float_loop, float_to_integer_loop), \
	CASTS(type, FLOAT8, integer_to_float_loop, float_to_integer_loop)

const KernelEntry kernel_number_entries[] = {
	INTEGERS(INT2), INTEGERS(INT24), INTEGERS(INT28),
	INTEGERS(INT42), INTEGERS(INT4), INTEGERS(INT48),
	INTEGERS(INT82), INTEGERS(INT84), INTEGERS(INT8),
	INTEGER(INT2), INTEGER(INT4), INTEGER(INT8),
	CASTS(INT2, INT4, convert_integer_loop, convert_integer_loop),
	CASTS(INT2, INT8, convert_integer_loop, convert_integer_loop),
	CASTS(INT4, INT8, convert_integer_loop, convert_integer_loop),
	FLOATS(FLOAT4), FLOATS(FLOAT48), FLOATS(FLOAT84), FLOATS(FLOAT8),
	SIGNS(FLOAT4, convert_float_loop), SIGNS(FLOAT8, convert_float_loop),
	CASTS(FLOAT4, FLOAT8, convert_float_loop, convert_float_loop),
	{F_ROUND_FLOAT8, ROUND, convert_float_loop},
	{F_FLOOR_FLOAT8, FLOOR, convert_float_loop},
	{F_CEIL_FLOAT8, CEILING, convert_float_loop},
	{F_CEILING_FLOAT8, CEILING, convert_float_loop},
	WORD_COMPARISONS(BOOL),
	{InvalidOid},
};
/* clang-format on */
