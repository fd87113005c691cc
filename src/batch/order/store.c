/*
 * store.c
 *	  Copies of rows, in memory, that can be read in any order.
 *
 * The store is by row, so that fetching a row after a sort misses the cache only once.
 */
#include "postgres.h"

#include "batch/order/store.h"
#include "batch/value.h"

#define BLOCK_BYTES ((Size) 8000)

/* Sorting takes two words for each row. */
#define SORTING_BYTES (2 * sizeof(uint64))

/* A sort needs at least half of each word for keys, beside the row's number. */
#define MAX_ROWS ((int64) 1 << 30)

RowStore *
store_create(BatchLayout layout)
{
	RowStore *store = palloc0(sizeof(RowStore));

	store->layout = layout;
	store->values = palloc(0);
	store->isnull = palloc(0);
	store->has_nulls = palloc0(layout.ncolumns * sizeof(bool));
	store->copies = AllocSetContextCreate(CurrentMemoryContext, "batch row store",
										  ALLOCSET_DEFAULT_SIZES);
	return store;
}

void
store_reset(RowStore *store)
{
	MemoryContextReset(store->copies);
	memset(store->has_nulls, false, store->layout.ncolumns);
	store->nrows = 0;
	store->copied_bytes = 0;
	store->space_left = 0;
}

static inline Datum
copy_value(RowStore *store, Datum value, BatchType type)
{
	Size size = batch_value_size(value, type);
	Size padded = MAXALIGN(size);
	char *copy;

	store->copied_bytes += padded;
	if (unlikely(padded > BLOCK_BYTES / 8))
		copy = MemoryContextAlloc(store->copies, size);
	else
	{
		if (unlikely(padded > store->space_left))
		{
			store->space = MemoryContextAlloc(store->copies, BLOCK_BYTES);
			store->space_left = BLOCK_BYTES;
		}
		copy = store->space;
		store->space += padded;
		store->space_left -= padded;
	}
	return PointerGetDatum(memcpy(copy, DatumGetPointer(value), size));
}

static void
append_column(RowStore *store, const BatchRows *rows, int column)
{
	const BatchColumn from = rows->batch->columns[column];
	const uint16 *positions = rows->positions;
	BatchType type = store->layout.types[column];
	int64 stride = store->layout.ncolumns;
	Datum *values = store->values + store->nrows * stride + column;
	int count = rows->count;

	Assert(!from.is_scaled);
	if (type.by_value)
		for (int i = 0; i < count; i++)
			values[i * stride] = from.values[positions[i]];
	else
		for (int i = 0; i < count; i++)
			values[i * stride] = from.isnull[positions[i]]
									 ? 0
									 : copy_value(store, from.values[positions[i]], type);

	if (from.has_nulls && !store->has_nulls[column])
	{
		for (int64 row = 0; row < store->nrows; row++)
			store->isnull[row * stride + column] = false;
		store->has_nulls[column] = true;
	}
	for (int i = 0; store->has_nulls[column] && i < count; i++)
		store->isnull[(store->nrows + i) * stride + column] = from.isnull[positions[i]];
}

void
store_append(RowStore *store, const BatchRows *rows)
{
	if (store->nrows + rows->count > store->capacity)
	{
		Size cells;

		store->capacity = Max(store->capacity * 3 / 2, store->nrows + rows->count);
		cells = store->capacity * store->layout.ncolumns;
		store->values = repalloc_huge(store->values, cells * sizeof(Datum));
		store->isnull = repalloc_huge(store->isnull, cells);
	}
	for (int i = 0; i < store->layout.ncolumns; i++)
		append_column(store, rows, i);
	store->nrows += rows->count;
}

Size
store_bytes(const RowStore *store)
{
	Size row = store->layout.ncolumns * (sizeof(Datum) + sizeof(bool)) + SORTING_BYTES;

	return store->nrows * row + store->copied_bytes;
}

bool
store_is_full(const RowStore *store, Size other_bytes, int64 *peak)
{
	int64 bytes = (int64) (store_bytes(store) + other_bytes);

	*peak = Max(*peak, bytes);
	return bytes > (int64) work_mem * 1024 || store->nrows > MAX_ROWS;
}

void
store_fetch(const RowStore *store, const uint64 *rows, int count, BatchColumn *columns)
{
	int64 stride = store->layout.ncolumns;

	for (int c = 0; c < stride; c++)
	{
		const Datum *values = store->values + c;
		BatchColumn column = columns[c];

		for (int i = 0; i < count; i++)
			column.values[i] = values[rows[i] * stride];
		if (store->has_nulls[c])
			for (int i = 0; i < count; i++)
				column.isnull[i] = store->isnull[rows[i] * stride + c];
		else
			memset(column.isnull, false, count);
		columns[c].has_nulls = store->has_nulls[c];

		/* Whoever asked for the rows is about to read what they point to. */
		for (int i = 0; !store->layout.types[c].by_value && i < count; i++)
			batch_prefetch(DatumGetPointer(column.values[i]));
	}
}

void
store_fetch_range(const RowStore *store, int64 first, int count, BatchColumn *columns)
{
	uint64 rows[BATCH_ROWS];

	for (int i = 0; i < count; i++)
		rows[i] = first + i;
	store_fetch(store, rows, count, columns);
}
