/*
 * column.c
 *	  Encodes, decodes and validates a column's values.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "batch/decimal.h"
#include "exchange/column.h"
#include "exchange/packing.h"
#include "base/text_modes.h"

/*
 * These describe the on-disk form of numeric, which is the same in every version because
 * pg_upgrade depends on it.
 */
#define NUMERIC_FORM_MASK 0xC000
#define NUMERIC_FORM_SHORT 0x8000
#define NUMERIC_FORM_SPECIAL 0xC000
#define NUMERIC_BASE 10000

static ColumnLayout
layout_of(Oid type)
{
	switch (type)
	{
		case BOOLOID:
		case CHAROID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case OIDOID:
		case FLOAT4OID:
		case FLOAT8OID:
		case MONEYOID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case INTERVALOID:
		case UUIDOID:
		case TIDOID:
			return LAYOUT_FIXED;
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
		case BYTEAOID:
		case NUMERICOID:
			return LAYOUT_VARLENA;
		default:
			return LAYOUT_AS_TEXT;
	}
}

bool
column_ignores_encoding(Oid type)
{
	Oid element = get_element_type(type);

	if (OidIsValid(element) && type != NAMEOID)
		type = element;
	return (layout_of(type) == LAYOUT_FIXED && type != CHAROID) || type == NUMERICOID ||
		   type == BYTEAOID;
}

void
column_type_init(ColumnType *column, Oid type)
{
	Oid function;
	bool is_varlena;

	type = getBaseType(type);
	column->type = type;
	column->layout = layout_of(type);
	get_typlenbyval(type, &column->length, &column->by_value);
	if (column->layout != LAYOUT_AS_TEXT)
		return;
	getTypeOutputInfo(type, &function, &is_varlena);
	fmgr_info(function, &column->output);
	getTypeInputInfo(type, &function, &column->input_parameter);
	fmgr_info(function, &column->input);
}

int
column_set_text_modes(void)
{
	return text_modes_set(MODES_ALL);
}

void
column_require(bool condition)
{
	if (unlikely(!condition))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("a block of moved rows is corrupt"));
}

/* Runs STEP(type, from_datum, to_datum) for the integer type of the given length. */
#define FOR_WIDTH(length, STEP)                                                          \
	switch (length)                                                                      \
	{                                                                                    \
		case 1:                                                                          \
			STEP(char, DatumGetChar, CharGetDatum);                                      \
			break;                                                                       \
		case 2:                                                                          \
			STEP(int16, DatumGetInt16, Int16GetDatum);                                   \
			break;                                                                       \
		case 4:                                                                          \
			STEP(int32, DatumGetInt32, Int32GetDatum);                                   \
			break;                                                                       \
		default:                                                                         \
			STEP(Datum, (Datum), (Datum));                                               \
	}

static char *
extend(StringInfo buffer, int size)
{
	if (unlikely(buffer->maxlen - buffer->len <= size))
		enlargeStringInfo(buffer, size);
	buffer->len += size;
	return buffer->data + buffer->len - size;
}

static void
append_fixed(const ColumnType *type, StringInfo buffer, const BatchColumn *column,
			 RowSet rows)
{
	char *restrict out = extend(buffer, rows.count * type->length);
	const Datum *values = column->values;

#define GATHER(T, from_datum, to_datum)                                                  \
	for (int i = 0; i < rows.count; i++)                                                 \
	((T *) out)[i] = from_datum(values[rows.rows[i]])

	if (type->by_value)
	{
		FOR_WIDTH(type->length, GATHER)
		return;
	}
	for (int i = 0; i < rows.count; i++, out += type->length)
	{
		if (column->isnull[rows.rows[i]])
			memset(out, 0, type->length);
		else
			memcpy(out, DatumGetPointer(column->values[rows.rows[i]]), type->length);
	}
}

static inline void
append_varlena(StringInfo buffer, const char *data, int size)
{
	char *out;

	if (size + VARHDRSZ_SHORT <= VARATT_SHORT_MAX)
	{
		out = extend(buffer, size + (int) VARHDRSZ_SHORT);
		SET_VARSIZE_SHORT(out, size + VARHDRSZ_SHORT);
		memcpy(out + VARHDRSZ_SHORT, data, size);
		return;
	}
	while (buffer->len % ALIGNOF_INT != 0)
		*extend(buffer, 1) = 0;
	out = extend(buffer, size + VARHDRSZ);
	SET_VARSIZE(out, size + VARHDRSZ);
	memcpy(out + VARHDRSZ, data, size);
}

static void
append_decimal(StringInfo buffer, Datum mantissa, int scale)
{
	int32 space[DECIMAL_NUMERIC_SIZE / sizeof(int32)];
	BatchBytes bytes = batch_value_bytes(
		batch_decimal_write((Decimal){DatumGetInt64(mantissa), scale}, (char *) space));

	append_varlena(buffer, bytes.data, (int) bytes.length);
}

void
column_unscale(ColumnBuffer *buffer)
{
	StringInfo values = &buffer->values;
	Size count = values->len / sizeof(Datum);
	Datum *mantissas;

	if (!buffer->is_scaled)
		return;
	mantissas = memcpy(palloc(values->len), values->data, values->len);
	values->len = 0;
	for (Size i = 0; i < count; i++)
		append_decimal(values, mantissas[i], buffer->scale);
	pfree(mantissas);
	buffer->is_scaled = false;
}

static void
append_scaled(ColumnBuffer *buffer, const BatchColumn *column, RowSet rows)
{
	Datum *restrict out =
		(Datum *) extend(&buffer->values, rows.count * (int) sizeof(Datum));
	const Datum *values = column->values;
	const bool *isnull = column->isnull;
	int count = 0;

	for (int i = 0; i < rows.count; i++)
	{
		out[count] = values[rows.rows[i]];
		count += !isnull[rows.rows[i]];
	}
	buffer->values.len -= (rows.count - count) * (int) sizeof(Datum);
}

void
column_append(ColumnType *type, ColumnBuffer *buffer, int buffered_rows,
			  const BatchColumn *column, RowSet rows)
{
	if (column->has_nulls)
	{
		int gap = buffered_rows - buffer->nulls.len;
		char *out = extend(&buffer->nulls, gap + rows.count);

		memset(out, 0, gap);
		for (int i = 0; i < rows.count; i++)
			out[gap + i] = (char) column->isnull[rows.rows[i]];
	}

	if (type->layout == LAYOUT_FIXED)
	{
		append_fixed(type, &buffer->values, column, rows);
		return;
	}
	if (column->is_scaled && (buffer->values.len == 0 ||
							  (buffer->is_scaled && buffer->scale == column->scale)))
	{
		buffer->is_scaled = true;
		buffer->scale = column->scale;
		append_scaled(buffer, column, rows);
		return;
	}

	column_unscale(buffer);
	for (int i = 0; i < rows.count; i++)
	{
		Datum datum = column->values[rows.rows[i]];

		if (column->isnull[rows.rows[i]])
			continue;
		if (column->is_scaled)
			append_decimal(&buffer->values, datum, column->scale);
		else if (type->layout == LAYOUT_AS_TEXT)
		{
			char *text = OutputFunctionCall(&type->output, datum);

			append_varlena(&buffer->values, text, (int) strlen(text));
		}
		else
		{
			struct varlena *value = (struct varlena *) DatumGetPointer(datum);

			if (VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value))
				value = pg_detoast_datum_packed(value);
			append_varlena(&buffer->values, VARDATA_ANY(value),
						   (int) VARSIZE_ANY_EXHDR(value));
		}
	}
}

static bool
fixed_values_are_valid(Oid type, const Datum *values, int nrows)
{
	bool valid = true;

	if (type == BOOLOID)
		for (int i = 0; i < nrows; i++)
			valid &= values[i] <= 1;
	else if (type == DATEOID)
		for (int i = 0; i < nrows; i++)
			valid &= IS_VALID_DATE(DatumGetDateADT(values[i])) ||
					 DATE_NOT_FINITE(DatumGetDateADT(values[i]));
	else if (type == TIMEOID)
		for (int i = 0; i < nrows; i++)
			valid &= (uint64) DatumGetTimeADT(values[i]) <= USECS_PER_DAY;
	else if (type == TIMESTAMPOID || type == TIMESTAMPTZOID)
		for (int i = 0; i < nrows; i++)
			valid &= IS_VALID_TIMESTAMP(DatumGetTimestamp(values[i])) ||
					 TIMESTAMP_NOT_FINITE(DatumGetTimestamp(values[i]));
	return valid;
}

void
column_widen(const ColumnType *type, const char *slots, int count, Datum *values)
{
#define WIDEN(T, from_datum, to_datum)                                                   \
	for (int i = 0; i < count; i++)                                                      \
	values[i] = to_datum(((const T *) slots)[i])

	FOR_WIDTH(type->length, WIDEN)
}

static void
decode_fixed(const ColumnType *type, ColumnCursor *cursor, int nrows, BatchColumn *column)
{
	const char *in = cursor->next;
	Size size = (Size) nrows * type->length;

	column_require(size <= (Size) (cursor->end - in));
	cursor->next += size;
	if (type->by_value)
		column_widen(type, in, nrows, column->values);
	else
		for (int i = 0; i < nrows; i++)
			column->values[i] = PointerGetDatum(in + (Size) i * type->length);
}

static inline uint16
load_uint16(const char *data, int index)
{
	uint16 value;

	memcpy(&value, data + index * sizeof(uint16), sizeof(uint16));
	return value;
}

/* Accepts only a numeric that numeric_recv() could have made. */
static inline bool
numeric_is_valid(const char *data, int size)
{
	int nwords = size / 2;
	int first;
	int weight;
	int scale;
	uint16 header;

	if (size < 2 || size % 2 != 0)
		return false;
	header = load_uint16(data, 0);
	if ((header & NUMERIC_FORM_MASK) == NUMERIC_FORM_SPECIAL)
		return nwords == 1 && (header == 0xC000 || header == 0xD000 || header == 0xF000);
	if ((header & NUMERIC_FORM_MASK) == NUMERIC_FORM_SHORT)
	{
		first = 1;
		weight = (header & 0x3F) - (header & 0x40);
		scale = (header >> 7) & 0x3F;
	}
	else
	{
		if (nwords < 2)
			return false;
		first = 2;
		weight = (int16) load_uint16(data, 1);
		scale = header & 0x3FFF;
	}
	if (nwords == first)
		return true;
	for (int i = first; i < nwords; i++)
		if (load_uint16(data, i) >= NUMERIC_BASE)
			return false;
	return load_uint16(data, first) != 0 && (nwords - first - weight - 1) * 4 < scale + 4;
}

static inline struct varlena *
next_varlena(ColumnCursor *cursor)
{
	const char *value = cursor->next;
	Size size;

	column_require(value < cursor->end);
	if (VARATT_IS_1B(value))
	{
		column_require(!VARATT_IS_1B_E(value));
		size = VARSIZE_1B(value);
	}
	else
	{
		value = (const char *) INTALIGN(value);
		column_require(cursor->end - value >= VARHDRSZ && VARATT_IS_4B_U(value));
		size = VARSIZE_4B(value);
		column_require(size >= VARHDRSZ);
	}
	column_require(size <= (Size) (cursor->end - value));
	cursor->next = value + size;
	return (struct varlena *) value;
}

static inline void
verify_text(const char *data, int size)
{
	bool plain = true;

	for (int i = 0; i < size; i++)
		plain &= (signed char) data[i] > 0;
	if (!plain)
		(void) pg_verifymbstr(data, size, false);
}

void
column_decode(ColumnType *type, ColumnCursor *cursor, int nrows, BatchColumn *column)
{
	if (cursor->nulls != NULL)
	{
		for (int i = 0; i < nrows; i++)
			column->isnull[i] = cursor->nulls[i] != 0;
		cursor->nulls += nrows;
	}
	else
		memset(column->isnull, 0, nrows);
	column->has_nulls = cursor->nulls != NULL;
	column->is_scaled = false;

	if (cursor->packed != NULL || type->layout == LAYOUT_FIXED)
	{
		(cursor->packed ? packing_decode : decode_fixed)(type, cursor, nrows, column);
		column_require(fixed_values_are_valid(type->type, column->values, nrows));
		batch_column_zero_nulls(column, nrows);
		return;
	}
	for (int i = 0; i < nrows; i++)
	{
		struct varlena *value;
		int size;

		column->values[i] = 0;
		if (column->isnull[i])
			continue;
		value = next_varlena(cursor);
		size = (int) VARSIZE_ANY_EXHDR(value);
		if (type->type == NUMERICOID)
			column_require(numeric_is_valid(VARDATA_ANY(value), size));
		else if (type->type != BYTEAOID)
			verify_text(VARDATA_ANY(value), size);

		if (type->layout == LAYOUT_AS_TEXT)
			column->values[i] = InputFunctionCall(&type->input, text_to_cstring(value),
												  type->input_parameter, -1);
		else
			column->values[i] = PointerGetDatum(value);
	}
}
