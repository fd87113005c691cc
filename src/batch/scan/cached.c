/*
 * cached.c
 *	  Returns the rows that a batch scan gets from the column cache.
 *
 * A whole segment is filtered before any row is returned, the cheapest tests first, so
 * that even a rare condition gives full batches.  A column is decoded only for the rows
 * that are left when it is needed.  Tests that cannot fail may jump the queue; the others
 * keep their order, and see only the rows that passed those before them.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "batch/compat.h"
#include "batch/scan/scan.h"

/* The images of a usual segment fit a block that lasts, which spares page faults. */
#define MEMORY_BLOCK ((Size) 2 * 1024 * 1024)

/* A condition is judged once for each code if there are so many rows to a code. */
#define ROWS_PER_CODE 4

typedef enum Verdict
{
	FAILS,
	PASSES,
	UNSEEN
} Verdict;

typedef struct CachedRows
{
	CacheReader *reader;
	MemoryContext memory; /* of the segment at hand */
	Batch *batch;

	ImageRows rows; /* that have passed */
	uint32 *ids;	/* room for all of the segment's */
	int returned;
} CachedRows;

static CachedRows *
cached_rows_create(BatchScan *scan)
{
	Relation relation = scan->node.css.ss.ss_currentRelation;
	CachedRows *cached = palloc0(sizeof(CachedRows));
	List *columns = NIL;
	ListCell *cell;

	/* Those that can exclude a segment come first, which saves reading the others. */
	foreach (cell, scan->conditions)
	{
		const ScanCondition *condition = lfirst(cell);

		if (condition->bound != NULL)
			columns =
				list_append_unique_int(columns, bms_singleton_member(condition->columns));
	}
	foreach (cell, scan->sieves)
		columns = list_append_unique_int(columns, ((ScanSieve *) lfirst(cell))->column);

	cached->batch = batch_create_view(RelationGetNumberOfAttributes(relation));
	for (int i = -1; (i = bms_next_member(scan->columns, i)) >= 0;)
	{
		columns = list_append_unique_int(columns, i);
		batch_column_init(&cached->batch->columns[i]);
	}
	cached->reader = cache_reader_create(relation, columns, scan->progress->policy,
										 ((HeapScanDesc) scan->heap)->rs_strategy);
	return cached;
}

static bool
excludes(void *context, int column, const Image *image)
{
	const BatchScan *scan = context;
	ListCell *cell;

	foreach (cell, scan->conditions)
	{
		const ScanCondition *condition = lfirst(cell);
		uint64 least;
		uint64 greatest;

		if (condition->bound != NULL && bms_is_member(column, condition->columns) &&
			scan_bound_codes(condition->bound, image, &least, &greatest) &&
			least > greatest)
			return true;
	}
	foreach (cell, scan->sieves)
	{
		const BatchSieve *sieve = ((ScanSieve *) lfirst(cell))->sieve;

		if (((ScanSieve *) lfirst(cell))->column == column && sieve->bits != NULL &&
			((int64) (image->base + image->span) < sieve->least ||
			 (int64) (sieve->least + sieve->span) < image->base))
			return true;
	}
	return false;
}

/* Makes the first count of cached->ids the rows that have passed. */
static void
keep_ids(CachedRows *cached, int count)
{
	if (count < cached->rows.count)
		cached->rows = (ImageRows){cached->ids, 0, count};
}

/* Returns the conditions that this has not settled. */
static List *
apply_bounds(BatchScan *scan)
{
	CachedRows *cached = scan->cached_rows;
	uint32 nrows = cached->rows.count;
	uint8 *flags = NULL;
	List *others = NIL;
	ListCell *cell;

	foreach (cell, scan->conditions)
	{
		ScanCondition *condition = lfirst(cell);
		const Image *image =
			condition->bound
				? scan->segment->images[bms_singleton_member(condition->columns)]
				: NULL;
		uint64 least;
		uint64 greatest;

		if (image == NULL ||
			!scan_bound_codes(condition->bound, image, &least, &greatest))
			others = lappend(others, condition);
		else if (least > greatest)
		{
			cached->rows.count = 0;
			return NIL;
		}
		else if (least > 0 || greatest < image->span || image->has_nulls)
		{
			flags = flags ? flags : memset(palloc(nrows), true, nrows);
			image_test_codes(image, least, greatest, flags);
		}
	}
	if (flags != NULL)
		keep_ids(cached, image_flagged_rows(flags, nrows, cached->ids));
	return others;
}

static pg_attribute_always_inline void
sift_as(CachedRows *cached, const Image *image, BatchSieve sieve, bool is_hashed)
{
	uint64 codes[BATCH_ROWS];
	uint32 *ids = cached->ids;
	int64 base = image->base;
	int count = 0;

	for (int start = 0; start < cached->rows.count; start += BATCH_ROWS)
	{
		ImageRows rows = image_rows_slice(cached->rows, start);

		image_read_codes(image, rows, codes);
		for (int i = 0; i < rows.count; i++)
		{
			ids[count] = image_row_id(rows, i);
			count += batch_sieve_passes(&sieve, (int64) (base + codes[i]), is_hashed);
		}
	}
	keep_ids(cached, count);
}

static void
apply_sieve(BatchScan *scan, ScanSieve *sieve)
{
	CachedRows *cached = scan->cached_rows;
	const Image *image = scan->segment->images[sieve->column];
	int tested = cached->rows.count;

	if (tested == 0 || !scan_sieve_is_due(sieve, tested))
		return;
	Assert(image->kind == IMAGE_WORDS);
	if (sieve->sieve->shift != 0)
		sift_as(cached, image, *sieve->sieve, true);
	else
		sift_as(cached, image, *sieve->sieve, false);
	scan_sieve_note(sieve, tested, cached->rows.count);
}

static BatchRows
decode(BatchScan *scan, const Bitmapset *columns, ImageRows rows)
{
	Batch *batch = scan->cached_rows->batch;

	CHECK_FOR_INTERRUPTS();
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		image_decode(scan->segment->images[i], rows, &batch->columns[i]);
	batch->nrows = rows.count;
	return batch_all_rows(batch);
}

/* Puts the ids of the rows that pass into passed, which may be where theirs are. */
static int
evaluate(BatchScan *scan, const ScanCondition *condition, ImageRows all, uint32 *passed)
{
	int count = 0;

	for (int start = 0; start < all.count; start += BATCH_ROWS)
	{
		ImageRows rows = image_rows_slice(all, start);
		BatchRows kept = batch_filter_narrow(condition->filter,
											 decode(scan, condition->columns, rows));

		for (int i = 0; i < kept.count; i++)
			passed[count++] = image_row_id(rows, kept.positions[i]);
	}
	return count;
}

/* Evaluates a condition on one column for one row of each code that is left. */
static int
evaluate_by_code(BatchScan *scan, const ScanCondition *condition, const Image *image)
{
	const CachedRows *cached = scan->cached_rows;
	uint8 *verdicts = memset(MemoryContextAlloc(cached->memory, image->span + 2), UNSEEN,
							 image->span + 2);
	uint32 *ids = cached->ids;
	uint64 codes[BATCH_ROWS];
	uint64 sample_codes[BATCH_ROWS];
	uint32 samples[BATCH_ROWS];
	int64 nunseen = (int64) image->span + 1 + image->has_nulls;
	int count = 0;

	for (int start = 0; start < cached->rows.count; start += BATCH_ROWS)
	{
		ImageRows rows = image_rows_slice(cached->rows, start);
		ImageRows unseen = {samples, 0, 0};

		image_read_codes(image, rows, codes);
		for (int i = 0; nunseen > 0 && i < rows.count; i++)
		{
			if (verdicts[codes[i]] == UNSEEN)
			{
				verdicts[codes[i]] = FAILS;
				samples[unseen.count++] = image_row_id(rows, i);
			}
		}
		nunseen -= unseen.count;
		unseen.count = evaluate(scan, condition, unseen, samples);
		image_read_codes(image, unseen, sample_codes);
		for (int i = 0; i < unseen.count; i++)
			verdicts[sample_codes[i]] = PASSES;

		for (int i = 0; i < rows.count; i++)
		{
			ids[count] = image_row_id(rows, i);
			count += verdicts[codes[i]];
		}
	}
	return count;
}

static void
apply_condition(BatchScan *scan, const ScanCondition *condition)
{
	CachedRows *cached = scan->cached_rows;
	int column;

	if (bms_get_singleton_member(condition->columns, &column) &&
		scan->segment->images[column]->span < (uint64) cached->rows.count / ROWS_PER_CODE)
		keep_ids(cached,
				 evaluate_by_code(scan, condition, scan->segment->images[column]));
	else
		keep_ids(cached, evaluate(scan, condition, cached->rows, cached->ids));
}

static void
filter_segment(BatchScan *scan)
{
	CachedRows *cached = scan->cached_rows;
	List *others;
	ListCell *cell;

	for (int i = -1; (i = bms_next_member(scan->columns, i)) >= 0;)
		cached->batch->columns[i].dictionary =
			scan->segment->images[i]->kind == IMAGE_DICTIONARY ? batch_new_dictionary()
															   : 0;
	cached->rows.count = (int) scan->segment->nrows;
	cached->ids = palloc((scan->segment->nrows + IMAGE_SPARE_IDS) * sizeof(uint32));

	others = apply_bounds(scan);
	foreach (cell, scan->sieves)
		apply_sieve(scan, lfirst(cell));
	foreach (cell, others)
		apply_condition(scan, lfirst(cell));
}

bool
scan_next_segment(BatchScan *scan)
{
	Relation relation = scan->node.css.ss.ss_currentRelation;
	CachedRows *cached;
	MemoryContext caller;

	if (scan->cached_rows == NULL)
		scan->cached_rows = cached_rows_create(scan);
	cached = scan->cached_rows;
	if (cached->memory == NULL)
		cached->memory =
			GenerationContextCreate(CurrentMemoryContext, "cached segment", MEMORY_BLOCK,
									MEMORY_BLOCK, 4 * MEMORY_BLOCK);
	MemoryContextReset(cached->memory);
	cached->rows = (ImageRows){0};
	cached->returned = 0;

	caller = MemoryContextSwitchTo(cached->memory);
	scan->segment = cache_read(cached->reader,
							   pg_atomic_fetch_add_u32(&scan->progress->next_segment, 1),
							   ((HeapScanDesc) scan->heap)->rs_nblocks, excludes, scan);
	if (scan->segment != NULL && scan->segment->nrows > 0 && !scan->segment->is_excluded)
		filter_segment(scan);
	MemoryContextSwitchTo(caller);

	/* A plan may have thousands of scans, of which few are at work at a time. */
	if (scan->segment == NULL)
	{
		MemoryContextDelete(cached->memory);
		cached->memory = NULL;
		return false;
	}
	InstrCountFiltered1(scan, scan->segment->nrows - cached->rows.count);
	scan->hits += scan->segment->nrows;
	scan->node.usage.cached_rows += scan->segment->nrows;
	if (pgstat_should_count_relation(relation))
		BATCH_TUPLES_RETURNED(relation) += scan->segment->nrows;
	return true;
}

bool
scan_cached_next(BatchScan *scan)
{
	CachedRows *cached = scan->cached_rows;
	ImageRows rows;

	if (cached->returned == cached->rows.count)
		return false;
	rows = image_rows_slice(cached->rows, cached->returned);
	cached->returned += rows.count;
	scan->node.passed = decode(scan, scan->output_columns, rows);
	return true;
}
