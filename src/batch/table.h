/*
 * table.h
 *	  The hash table under the batch join and aggregate.
 */
#ifndef JOIN_OPT_BATCH_TABLE_H
#define JOIN_OPT_BATCH_TABLE_H

#include "utils/dsa.h"

#include "batch/batch.h"

/* Rows are numbered from 1 in the order they came; 0 is no row. */
typedef uint32 BatchRowId;

/* The values follow the flags, and the owner's extra bytes follow the values. */
typedef struct BatchTableRow
{
	BatchRowId next; /* with the same hash; until indexed, the hash itself */
	uint8 flags[FLEXIBLE_ARRAY_MEMBER]; /* bit 0: matched; bit n + 1: column n is NULL */
} BatchTableRow;

#define BATCH_ROW_MATCHED 1

typedef struct BatchTableSlot
{
	uint32 hash;
	BatchRowId row;
} BatchTableSlot;

typedef struct BatchTable
{
	BatchLayout layout;
	bool *has_nulls; /* for each column */
	Size values_offset;
	Size extra_offset;
	Size row_size;

	MemoryContext context; /* emptied by a reset */
	Size limit;
	Size used;	   /* by rows and values */
	Size external; /* what the owner holds elsewhere, counted against the limit */

	uint32 nrows;
	char **chunks; /* of 2^chunk_bits rows each */
	int chunk_bits;
	uint32 max_chunks;

	char *space; /* the unused end of the newest block of by-reference values */
	Size space_left;

	BatchTableSlot *slots;
	uint32 nslots;
	uint32 ninserted; /* the rows that were linked to a slot as they came */

	/* In place of the slots, where the keys are integers that lie close together. */
	BatchRowId *heads; /* by key less least_key; a last one is always 0 */
	uint32 nheads;
	int64 least_key;

	/* In shared memory, a by-reference value is stored as its dsa_pointer. */
	dsa_area *area;
	List *shared_blocks; /* of dsa_pointer *, that this process allocated */
	dsa_pointer *shared_chunks;
	dsa_pointer shared_space;
	dsa_pointer shared_directory;

	int64 *peak;
} BatchTable;

/* Rows of a batch, each with a row of the table. */
typedef struct BatchPairs
{
	int count;
	uint16 positions[BATCH_ROWS];
	BatchRowId rows[BATCH_ROWS];
} BatchPairs;

/* The table's limit is work_mem x hash_mem_multiplier. */
extern BatchTable *batch_table_create(BatchLayout layout, Size extra_size, int64 *peak);
extern void batch_table_note_peak(BatchTable *table);

/* Empties the table, which is in private memory afterwards. */
extern void batch_table_reset(BatchTable *table);

/* Makes an empty table keep what it is given in shared memory. */
extern void batch_table_share(BatchTable *table, dsa_area *area);

/*
 * Hashes are always indexed by position in the batch.  A table is filled either by
 * appending and then indexing once, or by inserting.  An empty one takes any row.
 */
extern void batch_table_append(BatchTable *table, BatchRows *rows, const uint32 *hashes);
extern void batch_table_index(BatchTable *table);

/* Indexes by the first column, an integer of this length, if its values are dense. */
extern bool batch_table_index_dense(BatchTable *table, int length);
extern BatchRowId batch_table_insert(BatchTable *table, const Batch *batch, int position,
									 uint32 hash);

/*
 * Pairs each row with the first table row of the same hash, and inserts it if there is
 * none.  Stops when the table is full, and leaves the remaining rows in *rows.
 */
extern void batch_table_find_or_insert(BatchTable *table, BatchRows *rows,
									   const uint32 *hashes, BatchPairs *pairs);

/*
 * For an owner that has an index of its own.  The first adds a row that no hash finds,
 * and returns 0 if the table is full.  After the second, no hash finds any of the rows
 * so far.  The third gives zeroed memory, which lasts until pfree() or a reset.
 */
extern BatchRowId batch_table_add(BatchTable *table, const Batch *batch, int position);
extern void batch_table_drop_directory(BatchTable *table);
extern void *batch_table_allocate(BatchTable *table, Size size);

/* Starts to load the pairs' table rows, if the table is too large for the cache. */
extern void batch_table_prefetch(const BatchTable *table, const BatchPairs *pairs);

/* Pairs each row with the first table row of the same hash, if there is one. */
extern void batch_table_find(const BatchTable *table, const BatchRows *rows,
							 const uint32 *hashes, BatchPairs *pairs);
extern BatchRowId batch_table_find_one(const BatchTable *table, uint32 hash);

/* The same for a dense index.  These pairs' keys are equal. */
extern void batch_table_find_dense(const BatchTable *table, const BatchRows *rows,
								   int length, BatchPairs *pairs);

/* Lists up to a batch of the rows after *cursor, and moves the cursor past them. */
extern bool batch_table_scan(const BatchTable *table, BatchRowId *cursor,
							 BatchPairs *pairs);
extern void batch_table_fetch(const BatchTable *table, const BatchPairs *pairs,
							  int column, BatchColumn *result);

static inline BatchTableRow *
batch_table_row(const BatchTable *table, BatchRowId id)
{
	uint32 index = id - 1;
	uint32 within = index & ((1U << table->chunk_bits) - 1);

	return (BatchTableRow *) (table->chunks[index >> table->chunk_bits] +
							  within * table->row_size);
}

static inline Datum *
batch_row_values(const BatchTable *table, BatchTableRow *row)
{
	return (Datum *) ((char *) row + table->values_offset);
}

/* The value must not be NULL. */
static inline Datum
batch_row_value(const BatchTable *table, BatchTableRow *row, int column)
{
	Datum value = batch_row_values(table, row)[column];

	if (unlikely(table->area != NULL) && !table->layout.types[column].by_value)
		return PointerGetDatum(dsa_get_address(table->area, value));
	return value;
}

static inline bool
batch_row_is_null(const BatchTableRow *row, int column)
{
	return (row->flags[(column + 1) / BITS_PER_BYTE] >> ((column + 1) % BITS_PER_BYTE)) &
		   1;
}

static inline void
batch_pairs_add(BatchPairs *pairs, int position, BatchRowId row)
{
	pairs->positions[pairs->count] = position;
	pairs->rows[pairs->count++] = row;
}

/* Keeps the pairs whose flag is set. */
extern void batch_pairs_keep(BatchPairs *pairs, const bool *keep);

#endif
