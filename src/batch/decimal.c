/*
 * decimal.c
 *	  Writes scaled integers as numeric values.
 */
#include "postgres.h"

#include "batch/decimal.h"

/* A 128-bit integer has 39 decimal places, and up to three more fill the last digit. */
#define MAX_DIGITS 11

const int64 batch_powers_of_ten[DECIMAL_MAX_SCALE + 1] = {1,
														  10,
														  100,
														  1000,
														  10000,
														  100000,
														  1000000,
														  10000000,
														  100000000,
														  1000000000,
														  10000000000,
														  100000000000,
														  1000000000000,
														  10000000000000,
														  100000000000000,
														  1000000000000000,
														  10000000000000000,
														  100000000000000000,
														  1000000000000000000};

/*
 * Removes and returns the lowest places.  Dividing 128 bits is slow, and seldom needed.
 */
static pg_attribute_always_inline uint16
take_places(uint128 *number, uint64 divisor)
{
	uint128 quotient = (*number >> 64) ? *number / divisor : (uint64) *number / divisor;
	uint16 remainder = (uint16) ((uint64) *number - (uint64) quotient * divisor);

	*number = quotient;
	return remainder;
}

Datum
batch_decimal_write(Decimal decimal, char *space)
{
	uint128 rest =
		decimal.mantissa < 0 ? -(uint128) decimal.mantissa : (uint128) decimal.mantissa;
	uint16 *output = (uint16 *) (space + VARHDRSZ);
	uint16 digits[MAX_DIGITS]; /* the least significant first */
	int places = decimal.scale % DECIMAL_BASE_DIGITS;
	int nfractional = decimal.scale / DECIMAL_BASE_DIGITS + (places > 0);
	int ndigits = 0;
	int lowest = 0;
	int weight;

	/* The divisors are constants, which the compiler turns into multiplications. */
	if (rest != 0 && places > 0)
		digits[ndigits++] = places == 2	  ? take_places(&rest, 100) * 100
							: places == 1 ? take_places(&rest, 10) * 1000
										  : take_places(&rest, 1000) * 10;
	while (rest != 0)
		digits[ndigits++] = take_places(&rest, DECIMAL_BASE);
	while (lowest < ndigits && digits[lowest] == 0)
		lowest++;

	weight = ndigits > 0 ? ndigits - nfractional - 1 : 0;
	*output++ = DECIMAL_FORMAT_SHORT | (decimal.mantissa < 0 ? DECIMAL_NEGATIVE : 0) |
				(decimal.scale << DECIMAL_SCALE_SHIFT) | (weight & DECIMAL_WEIGHT_MASK);
	while (ndigits > lowest)
		*output++ = digits[--ndigits];
	SET_VARSIZE(space, (char *) output - space);
	return PointerGetDatum(space);
}

void
batch_decimal_unscale(BatchColumn *column, Datum *values, int count)
{
	char *space = palloc((Size) count * DECIMAL_NUMERIC_SIZE);

	for (int i = 0; i < count; i++, space += DECIMAL_NUMERIC_SIZE)
		values[i] =
			column->isnull[i]
				? 0
				: batch_decimal_write(
					  (Decimal){DatumGetInt64(column->values[i]), column->scale}, space);
	column->values = values;
	column->is_scaled = false;
}
