/*
 * store.h
 *	  Copies of rows, in memory, that can be read in any order.
 */
#ifndef JOIN_OPT_BATCH_STORE_H
#define JOIN_OPT_BATCH_STORE_H

#include "batch/batch.h"

/* Rows are numbered from zero.  The values of one row lie side by side. */
typedef struct RowStore
{
	BatchLayout layout;
	int64 nrows;
	int64 capacity;
	Datum *values;
	bool *isnull;	 /* filled in only for the columns that have NULLs */
	bool *has_nulls; /* for each column */

	MemoryContext copies; /* of the by-reference values */
	Size copied_bytes;
	char *space; /* the unused end of the newest block in that context */
	Size space_left;
} RowStore;

extern RowStore *store_create(BatchLayout layout);
extern void store_reset(RowStore *store);
extern void store_append(RowStore *store, const BatchRows *rows);

/* The memory that the rows take, with what is needed to sort them. */
extern Size store_bytes(const RowStore *store);

/* Whether these and the owner's other bytes exceed work_mem.  Keeps *peak up to date. */
extern bool store_is_full(const RowStore *store, Size other_bytes, int64 *peak);

/* These read up to a batch of rows: those that are listed, or consecutive ones. */
extern void store_fetch(const RowStore *store, const uint64 *rows, int count,
						BatchColumn *columns);
extern void store_fetch_range(const RowStore *store, int64 first, int count,
							  BatchColumn *columns);

static inline NullableDatum
store_value(const RowStore *store, uint64 row, int column)
{
	uint64 cell = row * store->layout.ncolumns + column;

	return (NullableDatum){store->values[cell],
						   store->has_nulls[column] && store->isnull[cell]};
}

static inline NullableDatum
column_value(const BatchColumn *column, int position)
{
	return (NullableDatum){column->values[position], column->isnull[position]};
}

/* A column is filled from position zero upwards. */
static inline void
column_set(BatchColumn *column, int position, NullableDatum datum)
{
	column->values[position] = datum.isnull ? 0 : datum.value;
	column->isnull[position] = datum.isnull;
	column->has_nulls = datum.isnull || (position > 0 && column->has_nulls);
}

#endif
