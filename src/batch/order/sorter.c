/*
 * sorter.c
 *	  Sorts any number of rows within work_mem.
 *
 * Whenever the memory is full, its rows are sorted and written to a file, as a run.  The
 * runs are merged with the rows that are in memory at the end.  If only the first rows
 * are wanted, the others are dropped from time to time, and the last row that is kept
 * becomes a threshold which later rows must beat.
 */
#include "postgres.h"

#include "batch/order/merge.h"
#include "batch/order/radix.h"
#include "batch/order/ranks.h"
#include "batch/order/sorter.h"
#include "batch/spill.h"

#define MIN_FAN_IN 8

typedef struct Run
{
	BatchFile file;
	int level; /* how often its rows have been merged */
} Run;

struct Sorter
{
	const SortKeys *keys;
	Size rank_bytes; /* for each row */
	int64 bound;
	BatchUsage *usage;
	MemoryContext context;

	RowStore *store;
	RowList sorted;
	int64 next; /* the place in that list of the next row to read */
	Batch *batch;

	RowStore *other_store; /* empty; it takes the rows that are kept */
	Batch *threshold;	   /* one row, which points into the store; or none */

	List *runs; /* the oldest first, so their levels never rise */
	BatchSpill *writer;
	Merge *merge;
	MemoryContext merging;
};

Sorter *
sorter_create(BatchLayout layout, const SortKeys *keys, int64 bound, BatchUsage *usage)
{
	Sorter *sorter = palloc0(sizeof(Sorter));

	sorter->keys = keys;
	for (int i = 0; i < keys->count; i++)
		if (keys->keys[i].ranking != NULL)
			sorter->rank_bytes = RANK_BYTES_PER_ROW;
	sorter->bound = bound;
	sorter->usage = usage;
	sorter->context = CurrentMemoryContext;
	sorter->store = store_create(layout);
	sorter->other_store = store_create(layout);
	sorter->batch = batch_create(layout.ncolumns);
	sorter->threshold = batch_create(bound < PG_INT64_MAX ? layout.ncolumns : 0);
	sorter->writer = batch_spill_create(layout, &usage->spilled_bytes);
	sorter->merging = AllocSetContextCreate(CurrentMemoryContext, "batch merge",
											ALLOCSET_DEFAULT_SIZES);
	return sorter;
}

static void
sort_store(Sorter *sorter)
{
	int64 wanted = Min(sorter->bound, sorter->store->nrows);

	row_list_fill(&sorter->sorted, sorter->store);
	radix_sort(&sorter->sorted, sorter->store, sorter->keys, 0, wanted);
	sorter->sorted.count = wanted;
	sorter->next = 0;
}

static Batch *
read_store(void *run)
{
	Sorter *sorter = run;
	int count = (int) Min(sorter->sorted.count - sorter->next, BATCH_ROWS);

	if (count == 0)
		return NULL;
	store_fetch(sorter->store, sorter->sorted.rows + sorter->next, count,
				sorter->batch->columns);
	sorter->batch->nrows = count;
	sorter->next += count;
	return sorter->batch;
}

static Batch *
read_file(void *reader)
{
	return batch_spill_read(reader);
}

/* Starts to merge the runs from that one on, and then the sorted rows of the store. */
static void
start_merge(Sorter *sorter, int first_run)
{
	BatchLayout layout = sorter->store->layout;
	MemoryContext caller;
	ListCell *cell;

	MemoryContextReset(sorter->merging);
	caller = MemoryContextSwitchTo(sorter->merging);
	sorter->merge =
		merge_create(sorter->keys, layout.ncolumns, list_length(sorter->runs) + 1);
	for_each_from (cell, sorter->runs, first_run)
	{
		BatchSpill *reader = batch_spill_create(layout, NULL);

		batch_spill_rewind(reader, &((Run *) lfirst(cell))->file);
		merge_add_run(sorter->merge, read_file, reader);
	}
	sorter->next = 0;
	merge_add_run(sorter->merge, read_store, sorter);
	MemoryContextSwitchTo(caller);
}

static void
close_runs(Sorter *sorter, int first_run)
{
	while (list_length(sorter->runs) > first_run)
	{
		batch_file_close(&((Run *) llast(sorter->runs))->file);
		sorter->runs = list_delete_last(sorter->runs);
	}
}

/*
 * Writes the store as a run.  Each run that is being merged holds a batch, so their
 * number is kept low: once a level has enough of them, they go into the new run too.
 */
static void
write_run(Sorter *sorter)
{
	int fan_in = (int) Max(MIN_FAN_IN, (Size) work_mem * 1024 / (8 * BATCH_BYTES));
	int first_run = list_length(sorter->runs);
	Run *run = palloc0(sizeof(Run));
	Batch *batch;

	while (first_run >= fan_in &&
		   ((Run *) list_nth(sorter->runs, first_run - fan_in))->level == run->level)
	{
		first_run -= fan_in;
		run->level++;
	}

	sort_store(sorter);
	start_merge(sorter, first_run);
	while ((batch = merge_next(sorter->merge)) != NULL)
	{
		BatchRows rows = batch_all_rows(batch);

		batch_spill_write(sorter->writer, &run->file, &rows);
	}
	close_runs(sorter, first_run);
	sorter->runs = lappend(sorter->runs, run);
	store_reset(sorter->store);
	sorter->threshold->nrows = 0;
}

static void
keep_first_rows(Sorter *sorter)
{
	RowStore *kept = sorter->other_store;
	Batch *batch;

	sort_store(sorter);
	while ((batch = read_store(sorter)) != NULL)
	{
		BatchRows rows = batch_all_rows(batch);

		store_append(kept, &rows);
	}
	store_reset(sorter->store);
	sorter->other_store = sorter->store;
	sorter->store = kept;

	store_fetch_range(kept, kept->nrows - 1, 1, sorter->threshold->columns);
	sorter->threshold->nrows = 1;
}

/* The first key alone decides for nearly every row. */
static BatchRows
rows_before_threshold(Sorter *sorter, const Batch *batch, uint16 *positions)
{
	SortKey *key = &sorter->keys->keys[0];
	const BatchColumn *column = &batch->columns[key->column];
	NullableDatum limit = column_value(&sorter->threshold->columns[key->column], 0);
	int count = 0;

	for (int i = 0; i < batch->nrows; i++)
	{
		if (unlikely(sort_key_compare(key, column_value(column, i), limit) <= 0) &&
			sort_keys_compare(sorter->keys, batch, i, sorter->threshold, 0) < 0)
			positions[count++] = i;
	}
	return (BatchRows){batch, positions, count};
}

void
sorter_add(Sorter *sorter, const Batch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(sorter->context);
	uint16 positions[BATCH_ROWS];
	BatchRows rows = sorter->threshold->nrows > 0
						 ? rows_before_threshold(sorter, batch, positions)
						 : batch_all_rows(batch);
	bool is_full;

	store_append(sorter->store, &rows);
	is_full = store_is_full(sorter->store, sorter->store->nrows * sorter->rank_bytes,
							&sorter->usage->peak_bytes);
	if (sorter->store->nrows / 2 >= sorter->bound &&
		(is_full || sorter->store->nrows >= BATCH_ROWS))
		keep_first_rows(sorter);
	else if (is_full)
		write_run(sorter);
	MemoryContextSwitchTo(caller);
}

void
sorter_finish(Sorter *sorter)
{
	sort_store(sorter);
	sorter_rewind(sorter);
}

void
sorter_rewind(Sorter *sorter)
{
	sorter->next = 0;
	if (sorter->runs != NIL)
		start_merge(sorter, 0);
}

Batch *
sorter_next(Sorter *sorter)
{
	return sorter->runs != NIL ? merge_next(sorter->merge) : read_store(sorter);
}

void
sorter_close_files(Sorter *sorter)
{
	close_runs(sorter, 0);
}
