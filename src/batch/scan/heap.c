/*
 * heap.c
 *	  Returns the rows that a batch scan gets from the heap.
 *
 * The heap's own scan still decides what is visible and takes predicate locks.  It does
 * so a page at a time, so after it has returned a page's first tuple, this takes the
 * others from its list and moves it on to the last.  Pages are copied, which lets a
 * batch point into many while only one is pinned, and brings them into the processor's
 * cache.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "batch/deform.h"
#include "batch/scan/scan.h"
#include "batch/value.h"

#define MAX_PAGES ((int) (BATCH_BYTES / BLCKSZ))

/* Walking a tuple twice pays if the filter keeps under one in this many. */
#define LATE_RATIO 4

typedef struct HeapRows
{
	bool exhausted;
	int next_page;	/* of the segment */
	int next_tuple; /* in the heap scan's list for its current page */
	int ntuples;	/* the length of that list */

	BatchDeformer *deformer;
	bool needs_ctids;

	/* With a filter that keeps few rows, only those get their other columns. */
	Bitmapset *tested;
	BatchDeformer *early;
	BatchDeformer *late;
	bool is_selective;

	char *pages[MAX_PAGES];
	HeapTupleHeader tuples[BATCH_ROWS];
	uint16 positions[BATCH_ROWS];
} HeapRows;

static HeapRows *
heap_rows_create(const BatchScan *scan)
{
	TupleDesc table = RelationGetDescr(scan->node.css.ss.ss_currentRelation);
	HeapRows *rows = palloc0(sizeof(HeapRows));
	ListCell *cell;

	rows->needs_ctids = bms_is_member(table->natts, scan->columns);
	foreach (cell, scan->conditions)
		rows->tested =
			bms_add_members(rows->tested, ((ScanCondition *) lfirst(cell))->columns);
	foreach (cell, scan->sieves)
		rows->tested = bms_add_member(rows->tested, ((ScanSieve *) lfirst(cell))->column);
	rows->deformer =
		batch_deformer_create(table, bms_union(rows->tested, scan->output_columns));
	if (scan->conditions != NIL || scan->sieves != NIL)
	{
		rows->early = batch_deformer_create(table, rows->tested);
		rows->late = batch_deformer_create(table, scan->output_columns);
	}
	return rows;
}

/* Moves to the next page that has visible tuples and that the cache lacks. */
static bool
next_page_of_segment(BatchScan *scan)
{
	const CacheSegment *segment = scan->segment;

	while (scan->heap_rows->next_page < segment->npages)
	{
		int page = scan->heap_rows->next_page++;

		if (segment->is_cached[page])
			continue;
		batch_heap_read_page(scan->heap, segment->first + page);
		if (((HeapScanDesc) scan->heap)->rs_ntuples > 0)
			return true;
	}
	return false;
}

static bool
next_page(BatchScan *scan)
{
	HeapScanDesc heap = (HeapScanDesc) scan->heap;
	HeapRows *rows = scan->heap_rows;
	bool picks_pages = scan->segment != NULL;

	rows->exhausted =
		rows->exhausted ||
		(picks_pages ? !next_page_of_segment(scan)
					 : heap_getnext(scan->heap, ForwardScanDirection) == NULL);
	if (rows->exhausted)
		return false;

	rows->next_tuple = 0;
	rows->ntuples = (int) heap->rs_ntuples;
	heap->rs_cindex = heap->rs_ntuples - 1;
	if (pgstat_should_count_relation(scan->heap->rs_rd))
		BATCH_TUPLES_RETURNED(scan->heap->rs_rd) += rows->ntuples - !picks_pages;
	return true;
}

/*
 * Copies the current page and points at the next count tuples in the copy.  Others may be
 * changing the page, but while it is pinned they neither move nor alter a visible tuple's
 * data.
 */
static void
take_tuples(const BatchScan *scan, char **copy, HeapTupleHeader *tuples, int count)
{
	HeapScanDesc heap = (HeapScanDesc) scan->heap;
	const OffsetNumber *offsets = heap->rs_vistuples + scan->heap_rows->next_tuple;
	Page page;

	if (*copy == NULL)
		*copy = palloc(BLCKSZ);
	page = memcpy(*copy, BufferGetPage(heap->rs_cbuf), BLCKSZ);
	for (int i = 0; i < count; i++)
		tuples[i] = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offsets[i]));

	/* If another transaction has updated a tuple, its header points at the new one. */
	for (int i = 0; scan->heap_rows->needs_ctids && i < count; i++)
		ItemPointerSet(&tuples[i]->t_ctid, heap->rs_cblock, offsets[i]);
}

/* Fills the list of tuples, and returns their number. */
static int
read_tuples(BatchScan *scan)
{
	HeapRows *rows = scan->heap_rows;
	bool needs_columns =
		!bms_is_empty(rows->tested) || !bms_is_empty(scan->output_columns);
	int nrows = 0;

	for (int page = 0; page < MAX_PAGES && nrows < BATCH_ROWS; page++)
	{
		int count;

		if (rows->next_tuple == rows->ntuples && !next_page(scan))
			break;

		/* A page that does not fit waits for the next batch, to be copied only once. */
		count = rows->ntuples - rows->next_tuple;
		if (nrows > 0 && nrows + count > BATCH_ROWS)
			break;
		count = Min(count, BATCH_ROWS);

		if (needs_columns)
			take_tuples(scan, &rows->pages[page], rows->tuples + nrows, count);
		rows->next_tuple += count;
		nrows += count;
	}
	return nrows;
}

static void
apply_sieve(BatchScan *scan, ScanSieve *sieve, BatchRows *rows)
{
	TupleDesc table = RelationGetDescr(scan->node.css.ss.ss_currentRelation);
	const Datum *values = rows->batch->columns[sieve->column].values;
	int length = TupleDescAttr(table, sieve->column)->attlen;
	uint16 *kept = scan->heap_rows->positions;
	int count = 0;

	if (!scan_sieve_is_due(sieve, rows->count))
		return;
	for (int i = 0; i < rows->count; i++)
	{
		uint16 position = rows->positions[i];

		kept[count] = position;
		count +=
			batch_sieve_passes(sieve->sieve, batch_value_word(values[position], length),
							   sieve->sieve->shift != 0);
	}
	scan_sieve_note(sieve, rows->count, count);
	if (count < rows->count)
		*rows = (BatchRows){rows->batch, kept, count};
}

bool
scan_heap_next(BatchScan *scan)
{
	HeapRows *heap;

	if (scan->segment != NULL &&
		memchr(scan->segment->is_cached, false, scan->segment->npages) == NULL)
		return false;
	if (scan->heap_rows == NULL)
		scan->heap_rows = heap_rows_create(scan);
	heap = scan->heap_rows;

	for (int nrows; (nrows = read_tuples(scan)) > 0;)
	{
		bool is_late = heap->is_selective;
		BatchRows rows = batch_all_rows(
			batch_deform(is_late ? heap->early : heap->deformer, heap->tuples, nrows));
		ListCell *cell;

		foreach (cell, scan->sieves)
			apply_sieve(scan, lfirst(cell), &rows);
		foreach (cell, scan->conditions)
			rows = batch_filter_narrow(((ScanCondition *) lfirst(cell))->filter, rows);

		InstrCountFiltered1(scan, nrows - rows.count);
		heap->is_selective = rows.count * LATE_RATIO < nrows;
		if (rows.count == 0)
			continue;
		if (is_late)
		{
			for (int i = 0; i < rows.count; i++)
				heap->tuples[i] = heap->tuples[rows.positions[i]];
			rows = batch_all_rows(batch_deform(heap->late, heap->tuples, rows.count));
		}
		scan->node.passed = rows;
		return true;
	}
	return false;
}

void
scan_heap_restart(BatchScan *scan)
{
	HeapRows *rows = scan->heap_rows;

	if (rows == NULL)
		return;
	rows->exhausted = false;
	rows->next_page = 0;
	rows->next_tuple = 0;
	rows->ntuples = 0;
}
