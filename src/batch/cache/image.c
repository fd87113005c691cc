/*
 * image.c
 *	  Reads the image of a column.  The compiler vectorizes these loops.
 */
#include "postgres.h"

#include "port/pg_bswap.h"

#include "batch/cache/image.h"

/* Calls a loop with the width of the image's codes as a constant. */
#define FOR_WIDTH(image, loop, ...)                                                      \
	((image)->width == 1   ? loop(1, __VA_ARGS__)                                        \
	 : (image)->width == 2 ? loop(2, __VA_ARGS__)                                        \
	 : (image)->width == 4 ? loop(4, __VA_ARGS__)                                        \
	 : (image)->width == 8 ? loop(8, __VA_ARGS__)                                        \
						   : loop(0, __VA_ARGS__))

static inline const char *
image_codes(const Image *image)
{
	return (const char *) image + image->codes_offset;
}

static pg_attribute_always_inline uint64
code_at(int width, const char *codes, Size row)
{
	switch (width)
	{
		case sizeof(uint8):
			return ((const uint8 *) codes)[row];
		case sizeof(uint16):
			return ((const uint16 *) codes)[row];
		case sizeof(uint32):
			return ((const uint32 *) codes)[row];
		case sizeof(uint64):
			return ((const uint64 *) codes)[row];
		default:
			return 0;
	}
}

void
image_keep_pages(Image *image, const bool *kept)
{
	char *codes = unconstify(char *, image_codes(image));
	Size width = image->width;
	uint32 from = 0;
	uint32 to = 0;

	for (int page = 0; page < SEGMENT_PAGES; page++)
	{
		uint16 nrows = image->page_rows[page];

		if (!kept[page])
		{
			image->page_lsns[page] = IMAGE_NO_PAGE;
			image->page_rows[page] = 0;
		}
		else if (to != from)
			memmove(codes + to * width, codes + from * width, nrows * width);
		from += nrows;
		to += image->page_rows[page];
	}
	Assert(from == image->nrows);
	image->nrows = to;
	image->size = image->codes_offset + to * width;
}

static pg_attribute_always_inline void
unpack(int width, const char *restrict codes, ImageRows rows, uint64 base,
	   uint64 *restrict results)
{
	if (rows.ids != NULL)
	{
		for (int i = 0; i < rows.count; i++)
			results[i] = base + code_at(width, codes, rows.ids[i]);
		return;
	}
	codes += (Size) rows.first * width;
	for (int i = 0; i < rows.count; i++)
		results[i] = base + code_at(width, codes, i);
}

void
image_read_codes(const Image *image, ImageRows rows, uint64 *codes)
{
	FOR_WIDTH(image, unpack, image_codes(image), rows, 0, codes);
}

void
image_decode(const Image *image, ImageRows rows, BatchColumn *column)
{
	Datum *restrict values = column->values;
	bool *restrict isnull = column->isnull;
	Datum start = PointerGetDatum(image);
	uint64 base = image->kind == IMAGE_PLAIN ? start : (uint64) image->base;

	Assert(rows.count <= BATCH_ROWS);
	FOR_WIDTH(image, unpack, image_codes(image), rows, base, (uint64 *) values);

	if (image->has_nulls)
	{
		uint64 null_value = base + image->null_code;

		for (int i = 0; i < rows.count; i++)
			isnull[i] = values[i] == null_value;
	}
	else if (column->has_nulls)
		memset(isnull, false, BATCH_ROWS);
	column->has_nulls = image->has_nulls;

	if (image->kind == IMAGE_DICTIONARY)
	{
		const uint32 *entries =
			(const uint32 *) ((const char *) image + image->entries_offset);

		for (int i = 0; i < rows.count; i++)
			values[i] = start + entries[values[i]];
	}
	batch_column_zero_nulls(column, rows.count);
	column->is_scaled = image->kind == IMAGE_SCALED;
	column->scale = image->scale;
}

/* The arithmetic is as narrow as the codes, so that one instruction tests many. */
static pg_attribute_always_inline void
test_range(int width, const char *restrict codes, uint32 count, uint64 least, uint64 span,
		   uint8 *restrict flags)
{
	for (Size i = 0; i < count; i++)
	{
		uint64 distance = code_at(width, codes, i) - least;

		flags[i] &= width == sizeof(uint8)	  ? (uint8) distance <= (uint8) span
					: width == sizeof(uint16) ? (uint16) distance <= (uint16) span
					: width == sizeof(uint32) ? (uint32) distance <= (uint32) span
											  : distance <= span;
	}
}

void
image_test_codes(const Image *image, uint64 least, uint64 greatest, uint8 *flags)
{
	Assert(least <= greatest && greatest <= image->span);
	FOR_WIDTH(image, test_range, image_codes(image), image->nrows, least,
			  greatest - least, flags);
}

/* For each set of eight flags, the positions of those that are set, and their number */
static uint32 positions_of[256][8];
static uint8 count_of[256];

static void
list_positions(void)
{
	for (int set = 0; set < 256; set++)
	{
		for (int i = 0; i < 8; i++)
		{
			if (set & (1 << i))
				positions_of[set][count_of[set]++] = i;
		}
	}
}

/* This takes eight flags at a time, with no branch that depends on them. */
int
image_flagged_rows(const uint8 *restrict flags, uint32 nrows, uint32 *restrict ids)
{
	uint32 row = 0;
	int count = 0;

	if (count_of[1] == 0)
		list_positions();
	for (; row + 8 <= nrows; row += 8)
	{
		uint64 eight;
		uint8 set;

		/* The product has the lowest bit of each byte in its highest byte. */
		memcpy(&eight, flags + row, sizeof(eight));
#ifdef WORDS_BIGENDIAN
		eight = pg_bswap64(eight);
#endif
		set = (eight * UINT64CONST(0x0102040810204080)) >> 56;
		for (Size i = 0; i < 8; i++)
			ids[count + i] = row + positions_of[set][i];
		count += count_of[set];
	}
	for (; row < nrows; row++)
	{
		ids[count] = row;
		count += flags[row];
	}
	return count;
}
