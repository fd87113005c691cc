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
#include "exchange/block.h"
#include "exchange/packing.h"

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
	int bits = header->bits;
	uint64 word = 0;
	int filled = 0;

	for (uint32 i = 0; i < header->count; i++)
	{
		uint64 distance = numbers[i] - header->least;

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
packing_append(StringInfo block, const ColumnType *type, const StringInfoData *values)
{
	static Datum numbers[BLOCK_MAX_ROWS];
	PackedHeader header = {PG_INT64_MAX};
	int64 greatest = PG_INT64_MIN;

	if (is_integer_like(type))
	{
		header.count = values->len / type->length;
		column_widen(type, values->data, (int) header.count, numbers);
	}
	else if (type->type != NUMERICOID || !read_numerics(values, &header, numbers))
		return false;

	for (uint32 i = 0; i < header.count; i++)
	{
		header.least = Min(header.least, DatumGetInt64(numbers[i]));
		greatest = Max(greatest, DatumGetInt64(numbers[i]));
	}
	header.bits = pg_leftmost_one_pos64(((uint64) greatest - header.least) | 1) + 1;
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
		unpack_bits(cursor, nrows, column->values);
		for (int i = 0; type->length < (int) sizeof(Datum) && i < nrows; i++)
			column->values[i] = batch_value_word(column->values[i], type->length);
		return;
	}

	for (int i = 0; column->has_nulls && i < nrows; i++)
		present -= column->isnull[i];
	unpack_bits(cursor, present, column->values);
	for (int i = nrows - 1; present <= i; i--)
		column->values[i] = column->isnull[i] ? 0 : column->values[--present];
	column->scale = cursor->packed->scale;
	batch_decimal_unscale(column, column->values, nrows);
}
