/*
 * decimal.h
 *	  Numeric values as scaled integers.
 *
 * This reads and writes numeric's short storage format, which is private to PostgreSQL's
 * numeric.c but fixed by pg_upgrade: a 16-bit header, then base-10000 digits, the most
 * significant first.  Whatever does not fit is left to PostgreSQL's own functions.
 */
#ifndef JOIN_OPT_BATCH_DECIMAL_H
#define JOIN_OPT_BATCH_DECIMAL_H

#include "common/int.h"

#include "batch/value.h"

/* The value is mantissa / 10^scale, and scale is also the display scale. */
typedef struct Decimal
{
	int128 mantissa;
	int scale;
} Decimal;

/* Of a decimal that was read.  Its mantissa fits 64 bits, so no product overflows. */
#define DECIMAL_MAX_SCALE 18

/* Room for any decimal as a numeric */
#define DECIMAL_NUMERIC_SIZE 32

#define DECIMAL_BASE 10000
#define DECIMAL_BASE_DIGITS 4

/* The fields of the header */
#define DECIMAL_FORMAT_MASK 0xC000
#define DECIMAL_FORMAT_SHORT 0x8000
#define DECIMAL_NEGATIVE 0x2000
#define DECIMAL_SCALE_SHIFT 7
#define DECIMAL_SCALE_MASK 0x3F
#define DECIMAL_WEIGHT_MASK 0x7F /* in two's complement */
#define DECIMAL_WEIGHT_SIGN 0x40

extern const int64 batch_powers_of_ten[DECIMAL_MAX_SCALE + 1];

/* Stores a decimal, whose scale is at most twice the maximum, in aligned space. */
extern Datum batch_decimal_write(Decimal decimal, char *space);

/* Turns a scaled column into numerics, in the current memory context. */
extern void batch_decimal_unscale(BatchColumn *column, Datum *values, int count);

/* Returns false for NaN, infinities, and values with too many digits. */
static pg_attribute_always_inline bool
batch_decimal_read(Datum value, Decimal *decimal)
{
	BatchBytes bytes;
	uint16 header;
	int64 mantissa = 0;
	int ndigits;
	int weight;
	int shift;

	if (unlikely(batch_value_is_toasted(value)))
		return false;
	bytes = batch_value_bytes(value);
	memcpy(&header, bytes.data, sizeof(header));
	ndigits = (int) (bytes.length / sizeof(uint16)) - 1;
	decimal->scale = (header >> DECIMAL_SCALE_SHIFT) & DECIMAL_SCALE_MASK;
	if (unlikely((header & DECIMAL_FORMAT_MASK) != DECIMAL_FORMAT_SHORT ||
				 decimal->scale > DECIMAL_MAX_SCALE))
		return false;

	for (int i = 1; i <= ndigits; i++)
	{
		uint16 digit;

		if (unlikely(mantissa >= PG_INT64_MAX / DECIMAL_BASE))
			return false;
		memcpy(&digit, bytes.data + i * sizeof(digit), sizeof(digit));
		mantissa = mantissa * DECIMAL_BASE + digit;
	}

	/* Zero digits at the end are not stored, and the last may have places to spare. */
	weight = ((header & DECIMAL_WEIGHT_MASK) ^ DECIMAL_WEIGHT_SIGN) - DECIMAL_WEIGHT_SIGN;
	shift = decimal->scale + DECIMAL_BASE_DIGITS * (weight + 1 - ndigits);
	if (shift == -2)
		mantissa /= 100;
	else if (shift == -1)
		mantissa /= 10;
	else if (shift == -3)
		mantissa /= 1000;
	else if (shift < 0 || shift > DECIMAL_MAX_SCALE ||
			 pg_mul_s64_overflow(mantissa, batch_powers_of_ten[shift], &mantissa))
		return false;

	decimal->mantissa = (header & DECIMAL_NEGATIVE) ? -mantissa : mantissa;
	return true;
}

static inline bool
batch_decimal_is_narrow(Decimal decimal)
{
	return decimal.mantissa == (int64) decimal.mantissa;
}

/* Raises the scale of a narrow decimal, if it is lower. */
static inline void
batch_decimal_rescale(Decimal *decimal, int scale)
{
	if (decimal->scale < scale)
	{
		decimal->mantissa = (int128) (int64) decimal->mantissa *
							batch_powers_of_ten[scale - decimal->scale];
		decimal->scale = scale;
	}
}

#endif
