/*
 * packing.c
 *	  Stores integers and numerics in as few bits as they need.
 *
 * A packed column is a PackedHeader, then 64-bit words that are filled from their low
 * end, and then a spare word.  As in a column that is not packed, a NULL takes a place
 * among integers but not among numerics.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "port/pg_bitutils.h"

#include "batch/decimal.h"
#include "batch/vector.h"
#include "exchange/block.h"
#include "exchange/packing.h"

/* Where the low byte comes first, eight bytes from any place hold a value this wide. */
#ifdef WORDS_BIGENDIAN
#define MAX_BITS_IN_ONE_LOAD 0
#else
#define MAX_BITS_IN_ONE_LOAD 57
#endif

typedef struct PackedHeader
{
	int64 least;
	uint32 count;
	uint16 bits;
	uint16 scale;
} PackedHeader;

static bool
is_integer_like(const ColumnType *type)
{
	return type->layout == LAYOUT_FIXED && type->by_value;
}

static Size
packed_size(const PackedHeader *header)
{
	return sizeof(PackedHeader) +
		   ((Size) header->count * header->bits / 64 + 2) * sizeof(uint64);
}

static bool
read_numerics(const StringInfoData *values, PackedHeader *header, Datum *numbers)
{
	for (const char *next = values->data; next < values->data + values->len;
		 next += VARSIZE_1B(next))
	{
		Decimal decimal;

		if (!VARATT_IS_1B(next) || !batch_decimal_read(PointerGetDatum(next), &decimal) ||
			(header->count > 0 && decimal.scale != header->scale))
			return false;
		header->scale = decimal.scale;
		numbers[header->count++] = Int64GetDatum((int64) decimal.mantissa);
	}
	return true;
}

static void
pack_bits(const PackedHeader *header, const Datum *numbers, uint64 *words)
{
	const PackedHeader own = *header; /* spares reloading it after each store */
	int bits = own.bits;
	uint64 word = 0;
	int filled = 0;

	for (uint32 i = 0; i < own.count; i++)
	{
		uint64 distance = numbers[i] - own.least;

		word |= distance << filled;
		filled += bits;
		if (filled >= 64)
		{
			*words++ = word;
			filled -= 64;
			word = distance >> (bits - filled);
		}
	}
	words[0] = word;
	words[1] = 0;
}

bool
packing_append(StringInfo block, const ColumnType *type, const ColumnBuffer *buffer)
{
	static Datum widened[BLOCK_MAX_ROWS];
	const StringInfoData *values = &buffer->values;
	const Datum *numbers = widened;
	PackedHeader header = {0};
	int64 bounds[2];

	if (buffer->is_scaled || (is_integer_like(type) && type->length == sizeof(Datum)))
	{
		header.count = values->len / sizeof(Datum);
		header.scale = buffer->scale;
		numbers = (const Datum *) values->data;
	}
	else if (is_integer_like(type))
	{
		header.count = values->len / type->length;
		column_widen(type, values->data, (int) header.count, widened);
	}
	else if (type->type != NUMERICOID || !read_numerics(values, &header, widened))
		return false;

	vector_bounds(numbers, bounds, (int) header.count);
	header.least = bounds[0];
	header.bits = pg_leftmost_one_pos64(((uint64) bounds[1] - bounds[0]) | 1) + 1;
	if (packed_size(&header) > (Size) values->len * 3 / 4 || header.bits == 64)
		return false;

	enlargeStringInfo(block, (int) packed_size(&header));
	memcpy(block->data + block->len, &header, sizeof(header));
	pack_bits(&header, numbers, (uint64 *) (block->data + block->len + sizeof(header)));
	block->len += (int) packed_size(&header);
	return true;
}

void
packing_open(const ColumnType *type, ColumnCursor *cursor)
{
	const PackedHeader *header = (const PackedHeader *) cursor->next;
	Size size = cursor->end - cursor->next;

	column_require((is_integer_like(type) || type->type == NUMERICOID) &&
				   size >= sizeof(PackedHeader) && header->bits < 64 &&
				   header->count > 0 && header->scale <= DECIMAL_MAX_SCALE &&
				   size == packed_size(header));
	cursor->packed = header;
	cursor->unpacked = 0;
}

static void
unpack_bits(ColumnCursor *cursor, int count, Datum *numbers)
{
	const PackedHeader header = *cursor->packed;
	const uint64 *words = (const uint64 *) (cursor->packed + 1);
	uint64 mask = (UINT64CONST(1) << header.bits) - 1;
	uint64 bit = (uint64) cursor->unpacked * header.bits;

	column_require((uint32) count <= header.count - cursor->unpacked);
	if (header.bits <= MAX_BITS_IN_ONE_LOAD)
		for (int i = 0; i < count; i++, bit += header.bits)
		{
			uint64 word;

			memcpy(&word, (const char *) words + bit / BITS_PER_BYTE, sizeof(word));
			numbers[i] = header.least + (word >> bit % BITS_PER_BYTE & mask);
		}
	else
		for (int i = 0; i < count; i++, bit += header.bits)
		{
			uint128 pair = (uint128) words[bit / 64 + 1] << 64 | words[bit / 64];

			numbers[i] = header.least + ((uint64) (pair >> bit % 64) & mask);
		}
	cursor->unpacked += count;
	if (cursor->unpacked == header.count)
		cursor->next = cursor->end;
}

void
packing_decode(const ColumnType *type, ColumnCursor *cursor, int nrows,
			   BatchColumn *column)
{
	int present = nrows;

	if (is_integer_like(type))
	{
		Datum *values = column->values;
		int length = type->length;

		unpack_bits(cursor, nrows, values);
		for (int i = 0; length < (int) sizeof(Datum) && i < nrows; i++)
			values[i] = batch_value_word(values[i], length);
		return;
	}

	for (int i = 0; column->has_nulls && i < nrows; i++)
		present -= column->isnull[i];
	unpack_bits(cursor, present, column->values);
	for (int i = nrows - 1; present <= i; i--)
		column->values[i] = column->isnull[i] ? 0 : column->values[--present];
	column->scale = cursor->packed->scale;
	column->is_scaled = true;
	if (!type->stays_scaled)
		batch_decimal_unscale(column, column->values, nrows);
}
