/*
 * encode.c
 *	  Makes the image of a column, in the narrowest form that gives every value back.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "lib/stringinfo.h"

#include "batch/cache/image.h"
#include "batch/decimal.h"

#define MAX_ENTRIES 4096
#define ENTRY_SLOTS (4 * MAX_ENTRIES)

typedef struct Encoder
{
	const ImageInput *input;
	StringInfoData bytes; /* starts with room for the header */
	Image header;
	uint64 *codes;
} Encoder;

static uint32
align_bytes(Encoder *encoder, int alignment)
{
	while (encoder->bytes.len % alignment != 0)
		appendStringInfoChar(&encoder->bytes, '\0');
	return encoder->bytes.len;
}

/* Turns the signed words in codes[] into their distances from the least. */
static void
subtract_least(Encoder *encoder)
{
	const ImageInput *input = encoder->input;
	int64 least = PG_INT64_MAX;
	int64 greatest = PG_INT64_MIN;

	for (uint32 i = 0; i < input->nrows; i++)
	{
		if (input->isnull[i])
			continue;
		least = Min(least, (int64) encoder->codes[i]);
		greatest = Max(greatest, (int64) encoder->codes[i]);
	}
	if (least > greatest)
		least = greatest = 0;
	for (uint32 i = 0; i < input->nrows; i++)
		encoder->codes[i] -= least;
	encoder->header.base = least;
	encoder->header.span = (uint64) greatest - least;
}

static void
encode_words(Encoder *encoder)
{
	const ImageInput *input = encoder->input;
	int length = input->attribute->attlen;

	for (uint32 i = 0; i < input->nrows; i++)
		encoder->codes[i] = batch_value_word(input->values[i], length);
	encoder->header.kind = IMAGE_WORDS;
	subtract_least(encoder);
}

static bool
encode_scaled(Encoder *encoder)
{
	const ImageInput *input = encoder->input;
	int scale = -1;

	for (uint32 i = 0; i < input->nrows; i++)
	{
		Decimal decimal;

		if (input->isnull[i])
			continue;
		if (!batch_decimal_read(input->values[i], &decimal) ||
			(decimal.scale != scale && scale >= 0))
			return false;
		scale = decimal.scale;
		encoder->codes[i] = (int64) decimal.mantissa;
	}
	encoder->header.kind = IMAGE_SCALED;
	encoder->header.scale = Max(scale, 0);
	subtract_least(encoder);
	return true;
}

static inline BatchBytes
stored_bytes(const ImageInput *input, uint32 row)
{
	Datum value = input->values[row];

	return (BatchBytes){
		DatumGetPointer(value),
		batch_value_size(value, (BatchType){input->attribute->attlen, false})};
}

/* A value is kept as the tuple has it, also if that is a pointer to the TOAST table. */
static uint32
add_value(Encoder *encoder, BatchBytes value)
{
	bool is_packed = encoder->input->attribute->attlen == -1 && VARATT_IS_1B(value.data);
	uint32 offset =
		is_packed ? encoder->bytes.len : align_bytes(encoder, MAXIMUM_ALIGNOF);

	appendBinaryStringInfoNT(&encoder->bytes, value.data, (int) value.length);
	return offset;
}

/* Returns false, having added nothing, if there are too many different values. */
static bool
encode_dictionary(Encoder *encoder)
{
	const ImageInput *input = encoder->input;
	uint16 *slots = palloc0(ENTRY_SLOTS * sizeof(uint16)); /* each an entry, plus 1 */
	BatchBytes *entries = palloc(MAX_ENTRIES * sizeof(BatchBytes));
	uint32 *offsets = palloc0((MAX_ENTRIES + 2) * sizeof(uint32));
	int nentries = 0;

	for (uint32 i = 0; i < input->nrows; i++)
	{
		BatchBytes value;
		uint32 slot;

		if (input->isnull[i])
			continue;
		value = stored_bytes(input, i);
		slot = hash_bytes((const unsigned char *) value.data, (int) value.length);
		while (slots[slot %= ENTRY_SLOTS] != 0 &&
			   !batch_bytes_equal(entries[slots[slot] - 1], value))
			slot++;
		if (slots[slot] == 0)
		{
			if (nentries == MAX_ENTRIES)
				return false;
			entries[nentries++] = value;
			slots[slot] = nentries;
		}
		encoder->codes[i] = slots[slot] - 1;
	}

	for (int i = 0; i < nentries; i++)
		offsets[i] = add_value(encoder, entries[i]);
	encoder->header.kind = IMAGE_DICTIONARY;
	encoder->header.span = Max(nentries - 1, 0);

	/* NULL's code gets an entry too, so that decoding needs no branch. */
	encoder->header.entries_offset = align_bytes(encoder, sizeof(uint32));
	appendBinaryStringInfoNT(&encoder->bytes, (char *) offsets,
							 (int) ((encoder->header.span + 2) * sizeof(uint32)));
	return true;
}

static void
encode_plain(Encoder *encoder)
{
	const ImageInput *input = encoder->input;
	uint32 missing_offset = 0;

	for (uint32 i = 0; i < input->nrows; i++)
	{
		if (input->isnull[i])
			continue;
		if (input->values[i] != input->missing)
			encoder->codes[i] = add_value(encoder, stored_bytes(input, i));
		else
		{
			/* It is stored once, since the pages hold none of its copies. */
			if (missing_offset == 0)
				missing_offset = add_value(encoder, stored_bytes(input, i));
			encoder->codes[i] = missing_offset;
		}
	}
	encoder->header.kind = IMAGE_PLAIN;
	encoder->header.span = encoder->bytes.len;
}

static uint64
unused_code(const Encoder *encoder)
{
	uint64 code = encoder->header.span + 1;
	uint32 row = 0;

	/* If the values reach both ends of 64 bits, we look for a gap among them. */
	while (encoder->header.span == PG_UINT64_MAX && row < encoder->input->nrows)
	{
		if (encoder->input->isnull[row] || encoder->codes[row] != code)
			row++;
		else
		{
			code = hash_combine64(code, row);
			row = 0;
		}
	}
	return code;
}

static pg_attribute_always_inline void
pack_as(const Encoder *encoder, char *target, int width)
{
	const bool *isnull = encoder->input->isnull;
	uint64 null_code = encoder->header.null_code;

	for (uint32 i = 0; i < encoder->input->nrows; i++)
	{
		uint64 code = isnull[i] ? null_code : encoder->codes[i];

		if (width == sizeof(uint8))
			((uint8 *) target)[i] = code;
		else if (width == sizeof(uint16))
			((uint16 *) target)[i] = code;
		else if (width == sizeof(uint32))
			((uint32 *) target)[i] = code;
		else
			((uint64 *) target)[i] = code;
	}
}

static void
pack_codes(Encoder *encoder)
{
	Image *header = &encoder->header;
	uint64 greatest = header->span;
	char *target;

	header->has_nulls = memchr(encoder->input->isnull, true, header->nrows) != NULL;
	if (header->has_nulls)
	{
		header->null_code = unused_code(encoder);
		greatest = Max(greatest, header->null_code);
	}
	header->width = greatest > PG_UINT32_MAX   ? 8
					: greatest > PG_UINT16_MAX ? 4
					: greatest > PG_UINT8_MAX  ? 2
											   : greatest > 0;
	header->codes_offset = align_bytes(encoder, sizeof(uint64));
	header->size = header->codes_offset + header->nrows * header->width;
	enlargeStringInfo(&encoder->bytes, (int) header->nrows * header->width);

	target = encoder->bytes.data + header->codes_offset;
	if (header->width == 1)
		pack_as(encoder, target, 1);
	else if (header->width == 2)
		pack_as(encoder, target, 2);
	else if (header->width == 4)
		pack_as(encoder, target, 4);
	else if (header->width == 8)
		pack_as(encoder, target, 8);
}

Image *
image_encode(const ImageInput *input)
{
	Encoder encoder = {.input = input, .header.nrows = input->nrows};

	encoder.codes = palloc0(input->nrows * sizeof(uint64));
	initStringInfo(&encoder.bytes);
	appendStringInfoSpaces(&encoder.bytes, sizeof(Image));

	if (input->attribute->attbyval)
		encode_words(&encoder);
	else if ((getBaseType(input->attribute->atttypid) != NUMERICOID ||
			  !encode_scaled(&encoder)) &&
			 !encode_dictionary(&encoder))
		encode_plain(&encoder);
	pack_codes(&encoder);
	pfree(encoder.codes);
	return memcpy(encoder.bytes.data, &encoder.header, sizeof(Image));
}
