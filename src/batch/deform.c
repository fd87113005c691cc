/*
 * deform.c
 *	  Turns heap tuples into a batch, a column at a time.
 *
 * Each tuple has a cursor, and one pass moves all cursors over one attribute, so that the
 * loop is specialized for its length.  A run of fixed-width attributes without NULLs
 * needs no pass at all for those that nobody reads.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"

#include "batch/deform.h"
#include "batch/value.h"

typedef struct Attribute
{
	BatchType type;
	int alignment;
	NullableDatum missing; /* for tuples older than the attribute */
	BatchColumn *column;   /* NULL if nobody reads it */
} Attribute;

struct BatchDeformer
{
	int nattributes; /* up to the last that is read */
	Attribute *attributes;
	Batch *batch;
	BatchColumn *ctids; /* NULL if nobody reads them */

	/* These describe the tuples at hand. */
	const HeapTupleHeader *tuples;
	int count;
	const char *cursors[BATCH_ROWS];
	bits8 always_present[MaxTupleAttributeNumber / BITS_PER_BYTE + 1];
	int min_attributes; /* that any of the tuples has */
};

static int
alignment_bytes(char alignment)
{
	switch (alignment)
	{
		case TYPALIGN_DOUBLE:
			return ALIGNOF_DOUBLE;
		case TYPALIGN_INT:
			return ALIGNOF_INT;
		case TYPALIGN_SHORT:
			return ALIGNOF_SHORT;
		default:
			return 1;
	}
}

BatchDeformer *
batch_deformer_create(TupleDesc desc, const Bitmapset *columns)
{
	BatchDeformer *deformer = palloc(sizeof(BatchDeformer));
	bool reads_ctids = bms_is_member(desc->natts, columns);

	deformer->nattributes =
		bms_prev_member(bms_del_member(bms_copy(columns), desc->natts), -1) + 1;
	deformer->nattributes = Max(deformer->nattributes, 0);
	deformer->attributes = palloc0(deformer->nattributes * sizeof(Attribute));
	deformer->batch = batch_create_view(desc->natts + reads_ctids);
	deformer->ctids = reads_ctids ? &deformer->batch->columns[desc->natts] : NULL;
	if (reads_ctids)
		batch_column_init(deformer->ctids);
	for (int i = 0; i < deformer->nattributes; i++)
	{
		Form_pg_attribute form = TupleDescAttr(desc, i);
		Attribute *attribute = &deformer->attributes[i];

		attribute->type = (BatchType){form->attlen, form->attbyval};
		attribute->alignment = alignment_bytes(form->attalign);
		if (bms_is_member(i, columns))
		{
			attribute->missing.value =
				getmissingattr(desc, i + 1, &attribute->missing.isnull);
			attribute->column = &deformer->batch->columns[i];
			batch_column_init(attribute->column);
		}
	}
	return deformer;
}

/* Sets the cursors, and finds out which attributes every tuple has. */
static void
read_headers(BatchDeformer *deformer)
{
	int min_attributes = deformer->nattributes;

	memset(deformer->always_present, 0xFF, BITMAPLEN(min_attributes));
	for (int i = 0; i < deformer->count; i++)
	{
		HeapTupleHeader tuple = deformer->tuples[i];
		int nattributes = HeapTupleHeaderGetNatts(tuple);

		deformer->cursors[i] = (char *) tuple + tuple->t_hoff;
		min_attributes = Min(min_attributes, nattributes);
		if (tuple->t_infomask & HEAP_HASNULL)
		{
			for (int byte = 0; byte < BITMAPLEN(min_attributes); byte++)
				deformer->always_present[byte] &= tuple->t_bits[byte];
		}
	}
	deformer->min_attributes = min_attributes;
}

/*
 * Returns the value at a cursor and moves past it.  A tuple's data starts at a maximally
 * aligned address, so addresses can be aligned in place of offsets.
 */
static pg_attribute_always_inline Datum
read_value(const char **cursor, BatchType type, int alignment)
{
	const char *start = *cursor;

	/* A short varlena is not aligned, and unlike padding never starts with zero. */
	if (type.length != -1 || !VARATT_NOT_PAD_BYTE(start))
		start += -(uintptr_t) start & (alignment - 1);
	*cursor = start + batch_value_size(PointerGetDatum(start), type);
	return fetch_att(start, type.by_value, type.length);
}

/* A pass over an attribute that some tuples lack. */
static void
read_sparse(BatchDeformer *deformer, int number)
{
	const Attribute *attribute = &deformer->attributes[number];
	BatchColumn *column = attribute->column;

	for (int i = 0; i < deformer->count; i++)
	{
		HeapTupleHeader tuple = deformer->tuples[i];
		NullableDatum datum = {0, false};

		if (number >= (int) HeapTupleHeaderGetNatts(tuple))
			datum = attribute->missing;
		else if ((tuple->t_infomask & HEAP_HASNULL) && att_isnull(number, tuple->t_bits))
			datum.isnull = true;
		else
			datum.value =
				read_value(&deformer->cursors[i], attribute->type, attribute->alignment);

		if (column != NULL)
		{
			column->values[i] = datum.value;
			column->isnull[i] = datum.isnull;
		}
	}
	if (column != NULL)
		column->has_nulls = memchr(column->isnull, true, deformer->count) != NULL;
}

/* A pass over an attribute that all tuples have, skip bytes past their cursors. */
static pg_attribute_always_inline void
read_dense_as(BatchDeformer *deformer, const Attribute *attribute, Size skip,
			  BatchType type)
{
	Datum *values = attribute->column ? attribute->column->values : NULL;
	int alignment = attribute->alignment;
	int count = deformer->count;

	for (int i = 0; i < count; i++)
	{
		const char *cursor = deformer->cursors[i] + skip;
		Datum value = read_value(&cursor, type, alignment);

		deformer->cursors[i] = cursor;
		if (values != NULL)
			values[i] = value;
	}
}

static void
read_dense(BatchDeformer *deformer, const Attribute *attribute, Size skip)
{
	BatchType type = attribute->type;
	BatchColumn *column = attribute->column;

	if (type.length == -1)
		read_dense_as(deformer, attribute, skip, (BatchType){-1, false});
	else if (type.by_value && type.length == sizeof(int32))
		read_dense_as(deformer, attribute, skip, (BatchType){sizeof(int32), true});
	else if (type.by_value && type.length == sizeof(Datum))
		read_dense_as(deformer, attribute, skip, (BatchType){sizeof(Datum), true});
	else
		read_dense_as(deformer, attribute, skip, type);

	if (column != NULL && column->has_nulls)
	{
		memset(column->isnull, false, BATCH_ROWS);
		column->has_nulls = false;
	}
}

Batch *
batch_deform(BatchDeformer *deformer, const HeapTupleHeader *tuples, int count)
{
	Size skip = 0;				   /* bytes that the cursors have yet to move over */
	int aligned = MAXIMUM_ALIGNOF; /* what divides the address past those bytes */

	deformer->batch->nrows = count;
	deformer->tuples = tuples;
	deformer->count = count;
	if (deformer->nattributes > 0)
		read_headers(deformer);
	for (int i = 0; deformer->ctids != NULL && i < count; i++)
		deformer->ctids->values[i] = PointerGetDatum(&tuples[i]->t_ctid);

	for (int i = 0; i < deformer->nattributes; i++)
	{
		const Attribute *attribute = &deformer->attributes[i];
		int length = attribute->type.length;
		bool dense =
			i < deformer->min_attributes && !att_isnull(i, deformer->always_present);

		if (dense && attribute->column == NULL && length > 0 &&
			attribute->alignment <= aligned)
			skip += length;
		else if (dense)
		{
			read_dense(deformer, attribute, skip);
			skip = 0;
			aligned = attribute->alignment;
		}
		else
		{
			for (int row = 0; skip > 0 && row < count; row++)
				deformer->cursors[row] += skip;
			read_sparse(deformer, i);
			skip = 0;
		}

		/* The lowest set bit of a length is the largest power of two that divides it. */
		aligned = dense && length > 0 ? Min(aligned, length & -length) : 1;
	}
	return deformer->batch;
}
