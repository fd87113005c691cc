/*
 * image.h
 *	  One column of a segment of heap pages, as it lies in a file and in memory.
 *
 * Every row has a code, an unsigned integer as narrow as the segment's values allow.  So
 * rows can be tested, dropped and picked without a look at what the codes stand for.
 */
#ifndef JOIN_OPT_BATCH_CACHE_IMAGE_H
#define JOIN_OPT_BATCH_CACHE_IMAGE_H

#include "access/xlogdefs.h"
#include "catalog/pg_attribute.h"

#include "batch/batch.h"

#define SEGMENT_PAGES 512

/* Sessions with different releases of the library may share one cache. */
#define IMAGE_FORMAT 1

/* In place of the LSN of a page that the image does not hold */
#define IMAGE_NO_PAGE PG_UINT64_MAX

typedef enum ImageKind
{
	IMAGE_WORDS,	  /* the value is base + code */
	IMAGE_SCALED,	  /* the same, for the mantissas of numerics of one scale */
	IMAGE_DICTIONARY, /* the code picks an entry, which is the value's offset */
	IMAGE_PLAIN		  /* the code is the value's offset */
} ImageKind;

/* What an image was made from.  If any of it has changed, the image is worthless. */
typedef struct ImageSource
{
	uint32 format;
	Oid filenode;
	TransactionId attribute_xmin;
} ImageSource;

/* The header is followed by the values, the entries and the codes, in that order. */
typedef struct Image
{
	ImageSource source;
	uint32 size;

	XLogRecPtr map_lsn; /* of the visibility map's page, when the pages were checked */
	XLogRecPtr page_lsns[SEGMENT_PAGES];
	uint16 page_rows[SEGMENT_PAGES];

	ImageKind kind;
	int scale;
	int width; /* of a code: 0, 1, 2, 4 or 8 bytes */
	bool has_nulls;
	int64 base;
	uint64 span;	  /* the greatest code that stands for a value */
	uint64 null_code; /* span + 1, unless the values need all of 64 bits */
	uint32 nrows;
	uint32 entries_offset;
	uint32 codes_offset;
} Image;

/* Rows of an image, in order.  Without ids, they are those from first on. */
typedef struct ImageRows
{
	const uint32 *ids;
	uint32 first;
	int count;
} ImageRows;

/* The values of a column, of which the missing one may occur any number of times. */
typedef struct ImageInput
{
	Form_pg_attribute attribute;
	Datum *values;
	bool *isnull;
	uint32 nrows;
	Datum missing;
} ImageInput;

/* Leaves what describes the source and its pages to the caller. */
extern Image *image_encode(const ImageInput *input);

/* Drops the rows of all other pages. */
extern void image_keep_pages(Image *image, const bool *kept);

extern void image_read_codes(const Image *image, ImageRows rows, uint64 *codes);

/* For up to a batch of rows.  By-reference values point into the image. */
extern void image_decode(const Image *image, ImageRows rows, BatchColumn *column);

/* Clears the flag of every row whose code lies outside the range. */
extern void image_test_codes(const Image *image, uint64 least, uint64 greatest,
							 uint8 *flags);

/* Lists the rows whose flag is set.  It may write so many ids more than it returns. */
#define IMAGE_SPARE_IDS 8
extern int image_flagged_rows(const uint8 *flags, uint32 nrows, uint32 *ids);

static inline ImageRows
image_rows_slice(ImageRows rows, int start)
{
	return (ImageRows){rows.ids ? rows.ids + start : NULL, rows.first + start,
					   Min(rows.count - start, BATCH_ROWS)};
}

static inline uint32
image_row_id(ImageRows rows, int index)
{
	return rows.ids ? rows.ids[index] : rows.first + index;
}

#endif
