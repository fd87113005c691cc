/*
 * shortcut.h
 *	  What each kernel does for one row.  A shortcut returns false to decline the row.
 */
#ifndef JOIN_OPT_BATCH_SHORTCUT_H
#define JOIN_OPT_BATCH_SHORTCUT_H

#include <math.h>

#include "utils/date.h"
#include "utils/timestamp.h"

#include "batch/decimal.h"
#include "batch/kernel.h"
#include "batch/vector.h"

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

#define ORDER_SATISFIES(operation, a, b)                                                 \
	BoolGetDatum(((operation)->variant >> (((a) >= (b)) + ((a) > (b)))) & 1)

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

static pg_attribute_always_inline Datum
equality_satisfies(const Operation *operation, BatchBytes a, BatchBytes b)
{
	return BoolGetDatum(batch_bytes_equal(a, b) == (operation->variant == ORDER_EQUAL));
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

/* This serves only the "C" collation, the one that orders strings by their bytes. */
static pg_attribute_always_inline bool
order_texts(const Operation *operation, Datum left, Datum right, Datum *result)
{
	BatchBytes a;
	BatchBytes b;
	int64 order;

	if (batch_value_is_toasted(left) || batch_value_is_toasted(right))
		return false;
	a = batch_value_bytes(left);
	b = batch_value_bytes(right);
	order = memcmp(a.data, b.data, Min(a.length, b.length));
	if (order == 0)
		order = (int64) a.length - (int64) b.length;
	*result = ORDER_SATISFIES(operation, order, 0);
	return true;
}

/* For a pattern whose only wildcard is %.  Each piece may take its earliest place. */
static inline bool
is_like(BatchBytes text, BatchBytes pattern)
{
	const char *wildcard = memchr(pattern.data, '%', pattern.length);
	const char *end = pattern.data + pattern.length;
	const char *next = text.data + (wildcard ? wildcard - pattern.data : 0);
	const char *limit = text.data + text.length;

	if (wildcard == NULL)
		return batch_bytes_equal(text, pattern);
	if (wildcard - pattern.data > (int64) text.length ||
		memcmp(text.data, pattern.data, wildcard - pattern.data) != 0)
		return false;
	for (;;)
	{
		const char *piece = wildcard + 1;

		wildcard = memchr(piece, '%', end - piece);
		if (wildcard == NULL)
			return limit - next >= end - piece &&
				   memcmp(limit - (end - piece), piece, end - piece) == 0;
		next = memmem(next, limit - next, piece, wildcard - piece);
		if (next == NULL)
			return false;
		next += wildcard - piece;
	}
}

static pg_attribute_always_inline bool
match_pattern(const Operation *operation, Datum left, Datum right, Datum *result)
{
	if (batch_value_is_toasted(left))
		return false;
	*result = BoolGetDatum(is_like(batch_value_bytes(left), batch_value_bytes(right)) ==
						   (operation->variant == ORDER_EQUAL));
	return true;
}

static pg_attribute_always_inline float8
read_float(Datum value, int length)
{
	return length == sizeof(float4) ? DatumGetFloat4(value) : DatumGetFloat8(value);
}

static pg_attribute_always_inline bool
compare_floats(const Operation *operation, Datum left, Datum right, Datum *result)
{
	float8 a = read_float(left, operation->left_length);
	float8 b = read_float(right, operation->right_length);

	*result = ORDER_SATISFIES(operation, a, b);
	return !isnan(a) && !isnan(b);
}

/* A double has enough digits that rounding it again gives the exact float4 result. */
static pg_attribute_always_inline bool
compute_floats(const Operation *operation, Datum left, Datum right, Datum *result)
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
	*result = operation->result_length == sizeof(float4) ? Float4GetDatum((float4) value)
														 : Float8GetDatum(value);
	value = read_float(*result, operation->result_length);

	/* A zero result may be an underflow, for which PostgreSQL raises an error. */
	return isfinite(value) && (value != 0 || a == 0 || operation->variant <= SUBTRACT);
}

static pg_attribute_always_inline bool
divide_integers(const Operation *operation, Datum left, Datum right, Datum *result)
{
	int64 a = batch_value_word(left, operation->left_length);
	int64 b = batch_value_word(right, operation->right_length);

	if (b <= 0)
		return false;
	*result = Int64GetDatum(operation->variant == DIVIDE ? a / b : a % b);
	return true;
}

/* A date and a number of days, or the difference of two dates. */
static pg_attribute_always_inline bool
compute_days(const Operation *operation, Datum left, Datum right, Datum *result)
{
	int64 a = DatumGetInt32(left);
	int64 b = DatumGetInt32(right);
	int64 days = operation->variant == ADD ? a + b : a - b;

	*result = Int64GetDatum(days);
	return IS_VALID_DATE(a) && IS_VALID_DATE(b) && IS_VALID_DATE(days);
}

/* Months vary in length.  The days are added first, and must keep it in range too. */
static pg_attribute_always_inline bool
shift_timestamp(const Operation *operation, Datum left, Datum right, Datum *result)
{
	const Interval *span = DatumGetIntervalP(right);
	int64 sign = operation->variant == ADD ? 1 : -1;
	Timestamp start = DatumGetTimestamp(left);
	int128 day = start + (int128) sign * span->day * USECS_PER_DAY;
	int128 end = day + (int128) sign * span->time;

	*result = TimestampGetDatum((Timestamp) end);
	return span->month == 0 && IS_VALID_TIMESTAMP(start) && IS_VALID_TIMESTAMP(day) &&
		   IS_VALID_TIMESTAMP(end);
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

#endif
