/*
 * key_range.c
 *	  Collects and merges key ranges.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "exchange/key_range.h"

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

bool
key_range_supports(Oid key_type, Oid column_type)
{
	if (is_integer(key_type))
		return is_integer(column_type);
	return key_type == column_type && (key_type == DATEOID || key_type == TIMESTAMPOID ||
									   key_type == TIMESTAMPTZOID);
}

KeyRange
key_range_empty(void)
{
	return (KeyRange){PG_INT64_MAX, PG_INT64_MIN, 0,
					  palloc(KEY_RANGE_MAX_KEYS * sizeof(int64))};
}

static void
list_key(KeyRange *range, int64 key)
{
	int low = 0;
	int high = range->nkeys;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (range->keys[middle] == key)
			return;
		if (range->keys[middle] < key)
			low = middle + 1;
		else
			high = middle;
	}
	if (range->nkeys == KEY_RANGE_MAX_KEYS)
	{
		range->nkeys = -1;
		return;
	}
	memmove(range->keys + low + 1, range->keys + low,
			(range->nkeys - low) * sizeof(int64));
	range->keys[low] = key;
	range->nkeys++;
}

/* A datum of a narrower integer is sign-extended, so all widths read alike. */
void
key_range_add(KeyRange *range, const BatchColumn *column, const bool *wanted, int nrows)
{
	for (int i = 0; i < nrows; i++)
	{
		int64 key = (int64) column->values[i];

		if (!wanted[i])
			continue;
		range->least = Min(range->least, key);
		range->greatest = Max(range->greatest, key);
		if (range->nkeys >= 0)
			list_key(range, key);
	}
}

void
key_range_merge(KeyRange *range, const KeyRange *more)
{
	range->least = Min(range->least, more->least);
	range->greatest = Max(range->greatest, more->greatest);
	if (more->nkeys < 0)
		range->nkeys = -1;
	for (int i = 0; i < more->nkeys && range->nkeys >= 0; i++)
		list_key(range, more->keys[i]);
}

void
key_range_wire(Wire *wire, KeyRange *range)
{
	wire_raw(wire, &range->least, sizeof(int64));
	wire_raw(wire, &range->greatest, sizeof(int64));
	wire_int(wire, &range->nkeys, -1, KEY_RANGE_MAX_KEYS);
	if (range->nkeys <= 0)
		return;
	if (wire->reading)
		range->keys = palloc(range->nkeys * sizeof(int64));
	wire_raw(wire, range->keys, range->nkeys * (int) sizeof(int64));
}
