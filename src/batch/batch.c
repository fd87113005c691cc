/*
 * batch.c
 *	  Making batches and moving values between their columns.
 */
#include "postgres.h"

#include "batch/batch.h"

#define COUNT_4(n) (n), (n) + 1, (n) + 2, (n) + 3
#define COUNT_16(n) COUNT_4(n), COUNT_4((n) + 4), COUNT_4((n) + 8), COUNT_4((n) + 12)
#define COUNT_64(n)                                                                      \
	COUNT_16(n), COUNT_16((n) + 16), COUNT_16((n) + 32), COUNT_16((n) + 48)
#define COUNT_256(n)                                                                     \
	COUNT_64(n), COUNT_64((n) + 64), COUNT_64((n) + 128), COUNT_64((n) + 192)

StaticAssertDecl(BATCH_ROWS == 1024, "batch_identity must cover a batch");

const uint16 batch_identity[BATCH_ROWS] = {COUNT_256(0), COUNT_256(256), COUNT_256(512),
										   COUNT_256(768)};

Batch *
batch_create_view(int ncolumns)
{
	Batch *batch = palloc0(sizeof(Batch));

	batch->ncolumns = ncolumns;
	batch->columns = palloc0(ncolumns * sizeof(BatchColumn));
	return batch;
}

Batch *
batch_create(int ncolumns)
{
	Batch *batch = batch_create_view(ncolumns);

	for (int i = 0; i < ncolumns; i++)
		batch_column_init(&batch->columns[i]);
	return batch;
}

uint64
batch_new_dictionary(void)
{
	static uint64 last = 0;

	return ++last;
}

BatchLayout
batch_layout(TupleDesc desc)
{
	BatchLayout layout = {desc->natts, palloc(desc->natts * sizeof(BatchType))};

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		layout.types[i] = (BatchType){attribute->attlen, attribute->attbyval};
	}
	return layout;
}

void
batch_column_init(BatchColumn *column)
{
	*column = (BatchColumn){.values = palloc(BATCH_ROWS * sizeof(Datum)),
							.isnull = palloc0(BATCH_ROWS * sizeof(bool))};
}

/* Sets the first count rows to one value. */
void
batch_column_fill(BatchColumn *column, NullableDatum value, int count)
{
	Datum *values = column->values;
	Datum datum = value.isnull ? 0 : value.value;

	for (int i = 0; i < count; i++)
		values[i] = datum;
	memset(column->isnull, value.isnull, count);
	column->has_nulls = value.isnull;
	column->is_scaled = false;
	column->dictionary = 0;
}

void
batch_column_zero_nulls(BatchColumn *column, int count)
{
	for (int i = 0; column->has_nulls && i < count; i++)
		column->values[i] = column->isnull[i] ? 0 : column->values[i];
}

void
batch_column_merge_nulls(BatchColumn *result, const BatchColumn *left,
						 const BatchColumn *right, int count)
{
	result->has_nulls = left->has_nulls || right->has_nulls;
	if (!result->has_nulls)
	{
		memset(result->isnull, false, count);
		return;
	}
	for (int i = 0; i < count; i++)
		result->isnull[i] = left->isnull[i] | right->isnull[i];
}

const BatchColumn *
batch_gather(const BatchRows *rows, int column, BatchColumn *buffer)
{
	const BatchColumn *source = &rows->batch->columns[column];
	const uint16 *positions = rows->positions;
	const Datum *from = source->values;
	Datum *to = buffer->values;
	int count = rows->count;

	if (positions == batch_identity)
		return source;

	for (int i = 0; i < count; i++)
		to[i] = from[positions[i]];
	if (source->has_nulls)
	{
		for (int i = 0; i < count; i++)
			buffer->isnull[i] = source->isnull[positions[i]];
	}
	else
		memset(buffer->isnull, false, count);
	buffer->has_nulls = source->has_nulls;
	buffer->is_scaled = source->is_scaled;
	buffer->scale = source->scale;
	buffer->dictionary = source->dictionary;
	return buffer;
}
