/*
 * sort_codes.c
 *	  Unsigned numbers that are in the same order as a key's values.
 *
 * The codes are made for the rows at hand: numerics get the largest scale among them, and
 * strings lose the prefix that they all share.
 */
#include "postgres.h"

#include <math.h>

#include "port/pg_bswap.h"

#include "batch/order/sort_codes.h"

#define SIGN_BIT (UINT64CONST(1) << 63)

/* The code of a string has so many of its bytes, and then one for its length. */
#define CODE_BYTES 7

/* All NaNs are equal and come last, and the two zeros are equal. */
static inline uint64
float_code(Datum value, int length)
{
	double number =
		length == sizeof(float4) ? DatumGetFloat4(value) : DatumGetFloat8(value);
	uint64 bits;

	if (isnan(number))
		return PG_UINT64_MAX;
	if (number == 0)
		return SIGN_BIT;
	memcpy(&bits, &number, sizeof(bits));
	return (bits & SIGN_BIT) ? ~bits : bits | SIGN_BIT;
}

/* Fails if the value has a larger scale than *scale, which it then raises. */
static inline bool
numeric_code(Datum value, int *scale, uint64 *code)
{
	Decimal decimal;

	if (!batch_decimal_read(value, &decimal))
		return false;
	if (decimal.scale > *scale)
	{
		*scale = decimal.scale;
		return false;
	}
	batch_decimal_rescale(&decimal, *scale);
	*code = (uint64) decimal.mantissa ^ SIGN_BIT;
	return batch_decimal_is_narrow(decimal);
}

static inline BatchBytes
string_bytes(const SortKey *key, Datum value)
{
	if (key->length > 0)
		return (BatchBytes){DatumGetPointer(value), key->length};
	if (key->kind == SORT_PADDED)
		return batch_bytes_trim(batch_value_bytes(value));
	return batch_value_bytes(value);
}

/* The length of the prefix that all of the strings share, or -1 if one is toasted. */
static int
shared_prefix(const SortKey *key, const SortCodes *codes)
{
	BatchBytes shared = {NULL, 0};

	for (int64 i = 0; i < codes->count; i++)
	{
		NullableDatum datum = sort_codes_value(key, codes, i);
		BatchBytes bytes;
		Size length = 0;

		if (datum.isnull)
			continue;
		if (key->length < 0 && batch_value_is_toasted(datum.value))
			return -1;
		bytes = string_bytes(key, datum.value);
		if (shared.data == NULL)
			shared = bytes;
		while (length < Min(shared.length, bytes.length) &&
			   shared.data[length] == bytes.data[length])
			length++;
		shared.length = length;
	}
	return (int) shared.length;
}

/* The length puts a string before a longer one that goes on with zero bytes. */
static inline uint64
string_code(BatchBytes bytes, int prefix, bool *is_exact)
{
	Size rest = bytes.length - prefix;
	uint64 code = 0;

	if (rest > CODE_BYTES)
	{
		memcpy(&code, bytes.data + prefix, sizeof(code));
		*is_exact = false;
		return pg_ntoh64(code) | PG_UINT8_MAX;
	}
	for (Size i = 0; i < rest; i++)
		code |= (uint64) (uint8) bytes.data[prefix + i]
				<< (BITS_PER_BYTE * (CODE_BYTES - i));
	return code | rest;
}

/* The template of every kind's loop.  The parameter is a scale, or a prefix's length. */
static pg_attribute_always_inline bool
make_as(const SortKey *key, SortCodes *result, SortKind kind, int *parameter)
{
	SortCodes own = *result;
	RowStore store = *own.store;
	SortKey own_key = *key;

	/* These are copies, so that the compiler knows that no code overwrites them. */
	own.store = &store;
	own.least = PG_UINT64_MAX;
	own.greatest = 0;
	own.has_nulls = false;
	own.is_exact = true;
	for (int64 i = 0; i < own.count; i++)
	{
		NullableDatum datum = sort_codes_value(&own_key, &own, i);
		uint64 code;

		own.has_nulls |= datum.isnull;
		if (datum.isnull)
			continue;
		if (kind == SORT_INTEGER)
			code = (uint64) batch_value_word(datum.value, own_key.length) ^ SIGN_BIT;
		else if (kind == SORT_FLOAT)
			code = float_code(datum.value, own_key.length);
		else if (kind == SORT_BYTES)
			code = string_code(string_bytes(key, datum.value), *parameter, &own.is_exact);
		else if (!numeric_code(datum.value, parameter, &code))
			return false;
		own.codes[i] = code;
		own.least = Min(own.least, code);
		own.greatest = Max(own.greatest, code);
	}
	own.least = Min(own.least, own.greatest);
	own.store = result->store;
	*result = own;
	return true;
}

bool
sort_codes_make(const SortKey *key, SortCodes *codes)
{
	int parameter = 0;

	switch (key->kind)
	{
		case SORT_INTEGER:
			return make_as(key, codes, SORT_INTEGER, NULL);
		case SORT_FLOAT:
			return make_as(key, codes, SORT_FLOAT, NULL);
		case SORT_NUMERIC:
			for (int tried = -1; parameter > tried;)
			{
				tried = parameter;
				if (make_as(key, codes, SORT_NUMERIC, &parameter))
					return true;
			}
			return false;
		case SORT_BYTES:
		case SORT_PADDED:
			parameter = shared_prefix(key, codes);
			return parameter >= 0 && make_as(key, codes, SORT_BYTES, &parameter);
		case SORT_OPAQUE:
			break;
	}
	return false;
}
