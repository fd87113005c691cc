/*
 * box.c
 *	  Numbers the combinations of integer keys that lie within given ranges.
 *
 * A key's code is its distance from the least value of its range, and NULL follows the
 * greatest.  The codes of a row are the digits of its place, the first key's the highest.
 * With such places, an array or a bitmap can do the work of a hash table.
 */
#include "postgres.h"

#include "common/int.h"

#include "batch/group/box.h"
#include "batch/value.h"

#define MAX_PLACES ((double) PG_INT32_MAX)

KeyBox
box_make_empty(int nkeys, const BatchType *types)
{
	KeyBox box = {nkeys};

	Assert(nkeys <= BOX_MAX_KEYS);
	for (int k = 0; k < nkeys; k++)
		box.ranges[k] = (KeyRange){
			.length = types[k].length, .least = PG_INT64_MAX, .greatest = PG_INT64_MIN};
	return box;
}

void
box_include(KeyBox *box, const Batch *batch)
{
	for (int k = 0; k < box->nkeys; k++)
	{
		const BatchColumn *column = &batch->columns[k];
		KeyRange range = box->ranges[k];

		for (int i = 0; i < batch->nrows; i++)
		{
			int64 value = batch_value_word(column->values[i], range.length);

			if (column->isnull[i])
			{
				range.has_null = true;
				continue;
			}
			range.least = Min(range.least, value);
			range.greatest = Max(range.greatest, value);
		}
		range.has_values = range.least <= range.greatest;
		box->ranges[k] = range;
	}
}

static double
count_values(const KeyRange *range)
{
	return range->has_values ? (double) ((uint64) range->greatest - range->least) + 1 : 0;
}

double
box_size(const KeyBox *box)
{
	double size = 1;

	for (int k = 0; k < box->nkeys; k++)
		size *= count_values(&box->ranges[k]) + box->ranges[k].has_null;
	return size;
}

/* Doubles a range towards the sides on which it exceeds the old one. */
static void
leave_room(KeyRange *range, const KeyRange *old)
{
	bool sinks = range->least < old->least;
	bool rises = range->greatest > old->greatest;
	int64 room = (int64) count_values(range) / (sinks && rises ? 2 : 1);

	if (sinks && pg_sub_s64_overflow(range->least, room, &range->least))
		range->least = PG_INT64_MIN;
	if (rises && pg_add_s64_overflow(range->greatest, room, &range->greatest))
		range->greatest = PG_INT64_MAX;
}

bool
box_grow(KeyBox *box, const KeyBox *needed, double most_places)
{
	KeyBox grown = *needed;

	most_places = Min(most_places, MAX_PLACES / 2);
	if (box_size(needed) > most_places)
		return false;
	for (int k = 0; k < box->nkeys; k++)
	{
		KeyRange *range = &grown.ranges[k];
		const KeyRange *old = &box->ranges[k];
		KeyRange exact = *range;

		if (!old->has_values)
			continue;

		/* The room that was left before stays, or sorted keys would never profit. */
		leave_room(range, old);
		range->least = Min(range->least, old->least);
		range->greatest = Max(range->greatest, old->greatest);
		if (box_size(&grown) > 2 * most_places)
			*range = exact;
	}
	*box = grown;
	return true;
}

/* Appends a key's digit to the places.  The last two arguments are constants. */
static pg_attribute_always_inline void
add_digit(const KeyRange *range, const BatchColumn *column, uint32 *restrict places,
		  int count, bool is_first, bool has_nulls)
{
	const Datum *values = column->values;
	uint32 nvalues = (uint32) count_values(range);
	uint32 width = nvalues + range->has_null;
	uint64 least = range->least;
	int length = range->length;

	for (int i = 0; i < count; i++)
	{
		uint64 code = (uint64) batch_value_word(values[i], length) - least;
		bool is_outside = code >= nvalues;

		if (has_nulls && column->isnull[i])
		{
			code = nvalues;
			is_outside = !range->has_null;
		}
		if (!is_first)
		{
			is_outside |= places[i] == BOX_OUTSIDE;
			code += (uint64) places[i] * width;
		}
		places[i] = (uint32) code | -(uint32) is_outside;
	}
}

void
box_locate(const KeyBox *box, const Batch *batch, uint32 *places)
{
	for (int k = 0; k < box->nkeys; k++)
	{
		const BatchColumn *column = &batch->columns[k];

		if (column->has_nulls)
			add_digit(&box->ranges[k], column, places, batch->nrows, k == 0, true);
		else if (k == 0)
			add_digit(&box->ranges[k], column, places, batch->nrows, true, false);
		else
			add_digit(&box->ranges[k], column, places, batch->nrows, false, false);
	}
}

void
box_keys_at(const KeyBox *box, uint32 *places, Batch *keys)
{
	for (int k = box->nkeys - 1; k >= 0; k--)
	{
		const KeyRange *range = &box->ranges[k];
		BatchColumn *column = &keys->columns[k];
		uint32 nvalues = (uint32) count_values(range);
		uint32 width = nvalues + range->has_null;

		column->has_nulls = range->has_null;
		for (int i = 0; i < keys->nrows; i++)
		{
			uint32 code = places[i] % width;

			places[i] /= width;
			column->isnull[i] = code == nvalues;
			column->values[i] = code == nvalues ? 0 : Int64GetDatum(range->least + code);
		}
	}
}
