/*
 * table.c
 *	  The hash table under the batch join and aggregate.  It knows hashes, not keys.
 *
 * Rows have one size and lie in chunks.  An open-addressing directory has a slot for each
 * distinct 32-bit hash, and the rows with that hash are chained from it.  So duplicates
 * never lengthen a probe, a miss touches only the directory, and building compares no
 * keys.  The rare different keys in one chain are the caller's to tell apart.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "batch/table.h"
#include "batch/value.h"

#define MAX_ROWS (1U << 29)
#define MAX_BLOCK_SIZE ((Size) 16 * 1024 * 1024)
#define MAX_SHARED_BLOCK_SIZE ((Size) 256 * 1024) /* all of it is touched at once */
#define HUGE_PAGE_SIZE ((Size) 2 * 1024 * 1024)

/* The directory is at most half full, and emptier while it fits the cache anyway. */
#define SLOTS_PER_ROW 2
#define CACHED_SLOTS 16384
#define CACHED_ROWS (CACHED_SLOTS / SLOTS_PER_ROW)

/* A dense index may have this many places for each row, or this many in all. */
#define HEADS_PER_ROW 16
#define CACHED_HEADS 16384

#define PREFETCH_DISTANCE 32

/* Stands in for a directory until there is one, so that lookups need no special case. */
static BatchTableSlot no_slots[1];

/* Blocks are kept so small that the unused end of one hardly counts against the limit. */
static Size
largest_block(const BatchTable *table)
{
	return Min(table->limit / 16, table->area ? MAX_SHARED_BLOCK_SIZE : MAX_BLOCK_SIZE);
}

/* In a large table, TLB misses and page faults cost as much as cache misses. */
static void *
allocate_private(BatchTable *table, Size size)
{
	char *block = MemoryContextAllocHuge(table->context, size);

#ifdef MADV_HUGEPAGE
	if (size >= 2 * HUGE_PAGE_SIZE)
	{
		/*
		 * The block's start keeps small pages, or a table with few rows would pay for
		 * clearing a huge one.
		 */
		Size lead =
			TYPEALIGN(HUGE_PAGE_SIZE, block + HUGE_PAGE_SIZE / 8) - (uintptr_t) block;

		(void) madvise(block + lead, TYPEALIGN_DOWN(HUGE_PAGE_SIZE, size - lead),
					   MADV_HUGEPAGE);
	}
#endif
	return block;
}

/* *reference is what any process that has the table can find the block by. */
static void *
allocate_block(BatchTable *table, Size size, dsa_pointer *reference)
{
	MemoryContext caller;
	dsa_pointer *block;

	if (table->area == NULL)
	{
		void *address = allocate_private(table, size);

		*reference = PointerGetDatum(address);
		return address;
	}
	caller = MemoryContextSwitchTo(table->context);
	block = palloc(sizeof(dsa_pointer));
	*reference = *block = dsa_allocate_extended(table->area, size, DSA_ALLOC_HUGE);
	table->shared_blocks = lappend(table->shared_blocks, block);
	MemoryContextSwitchTo(caller);
	return dsa_get_address(table->area, *block);
}

void
batch_table_share(BatchTable *table, dsa_area *area)
{
	table->area = area;
	table->chunk_bits =
		pg_leftmost_one_pos64(Max(largest_block(table) / table->row_size, 1));
}

void
batch_table_note_peak(BatchTable *table)
{
	Size directory =
		table->nslots * sizeof(BatchTableSlot) + table->nheads * sizeof(BatchRowId);

	*table->peak = Max(*table->peak, (int64) (table->used + table->external + directory));
}

BatchTable *
batch_table_create(BatchLayout layout, Size extra_size, int64 *peak)
{
	BatchTable *table = palloc0(sizeof(BatchTable));
	Size flags_size = layout.ncolumns / BITS_PER_BYTE + 1;

	table->layout = layout;
	table->has_nulls = palloc(layout.ncolumns * sizeof(bool));
	table->values_offset = MAXALIGN(offsetof(BatchTableRow, flags) + flags_size);
	table->extra_offset =
		MAXALIGN(table->values_offset + layout.ncolumns * sizeof(Datum));
	table->row_size = MAXALIGN(table->extra_offset + extra_size);
	table->limit = get_hash_memory_limit();
	table->peak = peak;
	table->context = AllocSetContextCreate(CurrentMemoryContext, "batch hash table",
										   ALLOCSET_DEFAULT_SIZES);
	batch_table_reset(table);
	return table;
}

void
batch_table_reset(BatchTable *table)
{
	ListCell *cell;

	foreach (cell, table->shared_blocks)
		dsa_free(table->area, *(dsa_pointer *) lfirst(cell));
	table->shared_blocks = NIL;
	batch_table_share(table, NULL);
	MemoryContextReset(table->context);
	memset(table->has_nulls, false, table->layout.ncolumns);
	table->used = 0;
	table->external = 0;
	table->nrows = 0;
	table->max_chunks = 16;
	table->chunks =
		(char **) MemoryContextAlloc(table->context, table->max_chunks * sizeof(char *));
	table->shared_chunks =
		MemoryContextAlloc(table->context, table->max_chunks * sizeof(dsa_pointer));
	table->space = NULL;
	table->space_left = 0;
	table->slots = no_slots;
	table->nslots = 1;
	table->ninserted = 0;
	table->heads = NULL;
	table->nheads = 0;
}

static inline bool
has_room(const BatchTable *table, Size nslots)
{
	return table->nrows == 0 ||
		   (table->nrows < MAX_ROWS &&
			table->used + table->external + nslots * sizeof(BatchTableSlot) <
				table->limit);
}

static void
add_chunk(BatchTable *table)
{
	uint32 chunk = table->nrows >> table->chunk_bits;

	if (chunk == table->max_chunks)
	{
		table->max_chunks *= 2;
		table->chunks = (char **) repalloc((void *) table->chunks,
										   table->max_chunks * sizeof(char *));
		table->shared_chunks =
			repalloc(table->shared_chunks, table->max_chunks * sizeof(dsa_pointer));
	}
	table->chunks[chunk] = allocate_block(table, table->row_size << table->chunk_bits,
										  &table->shared_chunks[chunk]);
}

static inline Datum
copy_value(BatchTable *table, Datum value, BatchType type)
{
	Size size = batch_value_size(value, type);
	Size padded = MAXALIGN(size);
	dsa_pointer copy;

	table->used += padded;
	if (unlikely(padded > table->space_left))
	{
		Size block_size = Min(Max(table->used, 1024), largest_block(table));

		/* A large value goes by itself, which keeps the waste in blocks small. */
		if (padded > block_size / 8)
		{
			memcpy(allocate_block(table, size, &copy), DatumGetPointer(value), size);
			return copy;
		}
		table->space = allocate_block(table, block_size, &table->shared_space);
		table->space_left = block_size;
	}
	memcpy(table->space, DatumGetPointer(value), size);
	copy = table->shared_space;
	table->space += padded;
	table->shared_space += padded;
	table->space_left -= padded;
	return copy;
}

static pg_attribute_always_inline BatchTableRow *
add_row(BatchTable *table, const Batch *batch, int position)
{
	BatchTableRow *row;
	Datum *values;

	if (unlikely((table->nrows & ((1U << table->chunk_bits) - 1)) == 0))
		add_chunk(table);
	row = batch_table_row(table, ++table->nrows);
	table->used += table->row_size;

	memset(row, 0, MAXIMUM_ALIGNOF);
	if (unlikely(table->values_offset > MAXIMUM_ALIGNOF))
		memset(row, 0, table->values_offset);

	values = batch_row_values(table, row);
	for (int i = 0; i < table->layout.ncolumns; i++)
	{
		const BatchColumn *column = &batch->columns[i];

		values[i] = column->values[position];
		if (column->isnull[position])
		{
			row->flags[(i + 1) / BITS_PER_BYTE] |= 1 << ((i + 1) % BITS_PER_BYTE);
			table->has_nulls[i] = true;
		}
		else if (!table->layout.types[i].by_value)
			values[i] = copy_value(table, values[i], table->layout.types[i]);
	}
	return row;
}

/* Takes rows until the table is full, and leaves the others in *rows. */
void
batch_table_append(BatchTable *table, BatchRows *rows, const uint32 *hashes)
{
	int taken = 0;

	while (taken < rows->count && has_room(table, (Size) table->nrows * SLOTS_PER_ROW))
	{
		int position = rows->positions[taken++];

		add_row(table, rows->batch, position)->next = hashes[position];
	}
	batch_rows_skip(rows, taken);
}

static inline uint32
home_slot(const BatchTable *table, uint32 hash)
{
	return (uint32) (((uint64) hash * table->nslots) >> 32);
}

static inline uint32
next_slot(const BatchTable *table, uint32 slot)
{
	return slot + 1 == table->nslots ? 0 : slot + 1;
}

/* The slot with this hash, or the empty one where it belongs. */
static inline BatchTableSlot *
seek_slot(const BatchTable *table, uint32 hash)
{
	uint32 slot = home_slot(table, hash);

	while (table->slots[slot].row != 0 && table->slots[slot].hash != hash)
		slot = next_slot(table, slot);
	return &table->slots[slot];
}

static inline void
link_row(BatchTable *table, BatchRowId id, uint32 hash)
{
	BatchTableSlot *slot = seek_slot(table, hash);

	batch_table_row(table, id)->next = slot->row;
	*slot = (BatchTableSlot){hash, id};
}

static void
allocate_slots(BatchTable *table, uint32 nslots)
{
	table->slots =
		allocate_block(table, nslots * sizeof(BatchTableSlot), &table->shared_directory);
	table->nslots = nslots;
	memset(table->slots, 0, nslots * sizeof(BatchTableSlot));
}

void
batch_table_index(BatchTable *table)
{
	uint32 nslots = table->nrows * SLOTS_PER_ROW + 1;

	if (nslots < CACHED_SLOTS && has_room(table, (Size) nslots * 4))
		nslots *= 4;
	allocate_slots(table, nslots);

	for (BatchRowId id = 1; id <= table->nrows; id++)
	{
		CHECK_FOR_INTERRUPTS();
		if (id + PREFETCH_DISTANCE <= table->nrows)
		{
			uint32 hash = batch_table_row(table, id + PREFETCH_DISTANCE)->next;

			batch_prefetch(&table->slots[home_slot(table, hash)]);
		}
		link_row(table, id, batch_table_row(table, id)->next);
	}
}

bool
batch_table_index_dense(BatchTable *table, int length)
{
	uint64 most_heads = Max((uint64) table->nrows * HEADS_PER_ROW, CACHED_HEADS);
	int64 least = PG_INT64_MAX;
	int64 greatest = PG_INT64_MIN;

	for (BatchRowId id = 1; id <= table->nrows; id++)
	{
		int64 key = batch_value_word(*batch_row_values(table, batch_table_row(table, id)),
									 length);

		least = Min(least, key);
		greatest = Max(greatest, key);
		if ((uint64) greatest - least >= Min(most_heads, MAX_ROWS))
			return false;
	}
	if (table->nrows == 0 || table->has_nulls[0] ||
		!has_room(table, (greatest - least) / 2 + 1))
		return false;

	table->least_key = least;
	table->nheads = greatest - least + 2;
	table->heads = allocate_block(table, table->nheads * sizeof(BatchRowId),
								  &table->shared_directory);
	memset(table->heads, 0, table->nheads * sizeof(BatchRowId));
	for (BatchRowId id = 1; id <= table->nrows; id++)
	{
		BatchTableRow *row = batch_table_row(table, id);
		BatchRowId *head =
			&table
				 ->heads[batch_value_word(*batch_row_values(table, row), length) - least];

		CHECK_FOR_INTERRUPTS();
		row->next = *head;
		*head = id;
	}
	return true;
}

/* Slots are nearly in hash order, so this reads and writes sequentially. */
static void
grow_directory(BatchTable *table, uint32 nslots)
{
	BatchTableSlot *old = table->slots;
	uint32 nold = table->nslots;

	allocate_slots(table, nslots);
	for (uint32 i = 0; i < nold; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (old[i].row != 0)
			*seek_slot(table, old[i].hash) = old[i];
	}
	if (old != no_slots)
		pfree(old);
}

static pg_attribute_always_inline BatchRowId
add_zeroed_row(BatchTable *table, const Batch *batch, int position)
{
	char *row;

	if (unlikely(!has_room(table, table->nslots)))
		return 0;
	row = (char *) add_row(table, batch, position);
	memset(row + table->extra_offset, 0, table->row_size - table->extra_offset);
	return table->nrows;
}

BatchRowId
batch_table_add(BatchTable *table, const Batch *batch, int position)
{
	return add_zeroed_row(table, batch, position);
}

static pg_attribute_always_inline BatchRowId
insert_row(BatchTable *table, const Batch *batch, int position, uint32 hash)
{
	BatchRowId id;

	if (unlikely((table->ninserted + 1) * SLOTS_PER_ROW > table->nslots))
	{
		uint32 nslots = Max(table->nslots * 2, 1024);

		if (!has_room(table, (Size) table->nslots + nslots))
			return 0;
		grow_directory(table, nslots);
	}
	id = add_zeroed_row(table, batch, position);
	if (id != 0)
	{
		link_row(table, id, hash);
		table->ninserted++;
	}
	return id;
}

/* Adds a row, with its extra bytes zeroed.  Returns 0 if the table is full. */
BatchRowId
batch_table_insert(BatchTable *table, const Batch *batch, int position, uint32 hash)
{
	return insert_row(table, batch, position, hash);
}

void
batch_table_find_or_insert(BatchTable *table, BatchRows *rows, const uint32 *hashes,
						   BatchPairs *pairs)
{
	int count = 0;

	for (; count < rows->count; count++)
	{
		int position = rows->positions[count];
		BatchRowId id = seek_slot(table, hashes[position])->row;

		if (id == 0)
			id = insert_row(table, rows->batch, position, hashes[position]);
		if (id == 0)
			break;
		pairs->positions[count] = position;
		pairs->rows[count] = id;
	}
	pairs->count = count;
	batch_rows_skip(rows, count);
}

void
batch_table_drop_directory(BatchTable *table)
{
	Assert(table->area == NULL);
	if (table->slots != no_slots)
		pfree(table->slots);
	table->slots = no_slots;
	table->nslots = 1;
	table->ninserted = 0;
}

void *
batch_table_allocate(BatchTable *table, Size size)
{
	return memset(allocate_private(table, size), 0, size);
}

BatchRowId
batch_table_find_one(const BatchTable *table, uint32 hash)
{
	return seek_slot(table, hash)->row;
}

void
batch_table_prefetch(const BatchTable *table, const BatchPairs *pairs)
{
	for (int i = 0; table->nrows > CACHED_ROWS && i < pairs->count; i++)
	{
		const char *row = (char *) batch_table_row(table, pairs->rows[i]);

		batch_prefetch(row);
		batch_prefetch(row + table->row_size - 1);
	}
}

/*
 * Every row looks at one slot in a pass, and those that met another hash go round again.
 * With no branch that depends on a slot, the cache misses of many rows overlap.
 */
void
batch_table_find(const BatchTable *table, const BatchRows *rows, const uint32 *hashes,
				 BatchPairs *pairs)
{
	const BatchTableSlot *slots = table->slots;
	uint32 cursors[BATCH_ROWS + PREFETCH_DISTANCE];
	uint16 waiting[BATCH_ROWS];
	BatchRowId heads[BATCH_ROWS];
	int nrows = rows->count;
	int count = 0;

	for (int i = 0; i < nrows; i++)
		cursors[i] = home_slot(table, hashes[rows->positions[i]]);
	memset(cursors + nrows, 0, PREFETCH_DISTANCE * sizeof(uint32));
	memcpy(waiting, rows->positions, nrows * sizeof(uint16));

	for (int nwaiting = nrows; nwaiting > 0;)
	{
		int again = 0;

		for (int i = 0; i < nwaiting; i++)
		{
			uint16 position = waiting[i];
			BatchTableSlot slot = slots[cursors[i]];

			batch_prefetch(&slots[cursors[i + PREFETCH_DISTANCE]]);
			heads[position] = slot.row;
			waiting[again] = position;
			cursors[again] = next_slot(table, cursors[i]);
			again += (slot.row != 0) & (slot.hash != hashes[position]);
		}
		nwaiting = again;
	}

	for (int i = 0; i < nrows; i++)
	{
		uint16 position = rows->positions[i];

		pairs->positions[count] = position;
		pairs->rows[count] = heads[position];
		count += heads[position] != 0;
	}
	pairs->count = count;

	batch_table_prefetch(table, pairs);
}

void
batch_table_find_dense(const BatchTable *table, const BatchRows *rows, int length,
					   BatchPairs *pairs)
{
	const Datum *keys = rows->batch->columns[0].values;
	BatchRowId heads[BATCH_ROWS];
	uint64 last = table->nheads - 1;
	int nrows = rows->count;
	int count = 0;

	/* The heads are loaded in a loop of their own, so that no load waits for the last. */
	for (int i = 0; i < nrows; i++)
	{
		uint64 place = (uint64) batch_value_word(keys[rows->positions[i]], length) -
					   table->least_key;

		heads[i] = table->heads[Min(place, last)];
	}
	for (int i = 0; i < nrows; i++)
	{
		pairs->positions[count] = rows->positions[i];
		pairs->rows[count] = heads[i];
		count += heads[i] != 0;
	}
	pairs->count = count;
	batch_table_prefetch(table, pairs);
}

bool
batch_table_scan(const BatchTable *table, BatchRowId *cursor, BatchPairs *pairs)
{
	CHECK_FOR_INTERRUPTS();
	pairs->count = 0;
	while (pairs->count < BATCH_ROWS && *cursor < table->nrows)
		batch_pairs_add(pairs, pairs->count, ++*cursor);
	return pairs->count > 0;
}

/* Gathers one column of the pairs' table rows. */
void
batch_table_fetch(const BatchTable *table, const BatchPairs *pairs, int column,
				  BatchColumn *result)
{
	const BatchTable local = *table; /* spares reloading it after each store */
	Datum *values = result->values;
	int count = pairs->count;

	for (int i = 0; i < count; i++)
		values[i] =
			batch_row_values(&local, batch_table_row(&local, pairs->rows[i]))[column];

	if (!table->layout.types[column].by_value && table->area != NULL)
	{
		for (int i = 0; i < count; i++)
			values[i] = PointerGetDatum(dsa_get_address(table->area, values[i]));
	}
	if (!table->layout.types[column].by_value && table->nrows > CACHED_ROWS)
	{
		for (int i = 0; i < count; i++)
			batch_prefetch(DatumGetPointer(values[i]));
	}

	result->has_nulls = table->has_nulls[column];
	if (!result->has_nulls)
	{
		memset(result->isnull, false, count);
		return;
	}
	for (int i = 0; i < count; i++)
		result->isnull[i] =
			batch_row_is_null(batch_table_row(&local, pairs->rows[i]), column);
}

void
batch_pairs_keep(BatchPairs *pairs, const bool *keep)
{
	int total = pairs->count;
	int count = 0;

	for (int i = 0; i < total; i++)
	{
		pairs->positions[count] = pairs->positions[i];
		pairs->rows[count] = pairs->rows[i];
		count += keep[i];
	}
	pairs->count = count;
}
