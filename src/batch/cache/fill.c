/*
 * fill.c
 *	  Reads a segment's all-visible pages from the heap, and makes images of their
 *	  columns.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "batch/cache/cache.h"
#include "batch/deform.h"

/* So many columns are taken from the tuples at once, which bounds the memory needed. */
#define COLUMNS_AT_ONCE 8

typedef struct Pages
{
	XLogRecPtr lsns[SEGMENT_PAGES];
	uint16 nrows[SEGMENT_PAGES];
	HeapTupleHeader *tuples; /* in copies of the pages */
	uint32 ntuples;
} Pages;

static void
copy_page(Buffer buffer, int number, Page copy, Pages *pages)
{
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	memcpy(copy, BufferGetPage(buffer), BLCKSZ);
	pages->lsns[number] = BufferGetLSNAtomic(buffer);
	UnlockReleaseBuffer(buffer);
	if (!PageIsAllVisible(copy))
	{
		pages->lsns[number] = IMAGE_NO_PAGE;
		return;
	}

	for (Size i = FirstOffsetNumber; i <= PageGetMaxOffsetNumber(copy); i++)
	{
		ItemId item = PageGetItemId(copy, i);

		if (ItemIdIsNormal(item))
		{
			pages->tuples[pages->ntuples++] = (HeapTupleHeader) PageGetItem(copy, item);
			pages->nrows[number]++;
		}
	}
}

static void
encode_columns(TupleDesc desc, const Pages *pages, const Bitmapset *columns,
			   MemoryContext results, Image **images)
{
	BatchDeformer *deformer = batch_deformer_create(desc, columns);
	ImageInput *inputs = palloc(desc->natts * sizeof(ImageInput));

	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		bool isnull;

		inputs[i] = (ImageInput){
			TupleDescAttr(desc, i), palloc(pages->ntuples * sizeof(Datum)),
			palloc(pages->ntuples), pages->ntuples, getmissingattr(desc, i + 1, &isnull)};
	}
	for (uint32 start = 0; start < pages->ntuples; start += BATCH_ROWS)
	{
		int count = Min(pages->ntuples - start, BATCH_ROWS);
		Batch *batch = batch_deform(deformer, pages->tuples + start, count);

		for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		{
			memcpy(inputs[i].values + start, batch->columns[i].values,
				   count * sizeof(Datum));
			memcpy(inputs[i].isnull + start, batch->columns[i].isnull, count);
		}
	}
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		Image *image = image_encode(&inputs[i]);

		CHECK_FOR_INTERRUPTS();
		memcpy(image->page_lsns, pages->lsns, sizeof(pages->lsns));
		memcpy(image->page_rows, pages->nrows, sizeof(pages->nrows));
		images[i] = memcpy(MemoryContextAlloc(results, image->size), image, image->size);
	}
}

void
cache_make_images(Relation relation, BufferAccessStrategy strategy,
				  const bool *is_visible, const Bitmapset *columns, CacheSegment *segment)
{
	MemoryContext results = CurrentMemoryContext;
	MemoryContext copies =
		AllocSetContextCreate(results, "column cache pages", ALLOCSET_DEFAULT_SIZES);
	MemoryContext scratch =
		AllocSetContextCreate(copies, "column cache values", ALLOCSET_DEFAULT_SIZES);
	Pages *pages = MemoryContextAllocZero(copies, sizeof(Pages));
	char *space = MemoryContextAlloc(copies, (Size) segment->npages * BLCKSZ);

	pages->tuples = (HeapTupleHeader *) MemoryContextAlloc(
		copies, (Size) segment->npages * MaxHeapTuplesPerPage * sizeof(HeapTupleHeader));
	for (int i = 0; i < SEGMENT_PAGES; i++)
	{
		CHECK_FOR_INTERRUPTS();
		pages->lsns[i] = IMAGE_NO_PAGE;
		if (is_visible[i])
			copy_page(ReadBufferExtended(relation, MAIN_FORKNUM, segment->first + i,
										 RBM_NORMAL, strategy),
					  i, space + (Size) i * BLCKSZ, pages);
	}

	MemoryContextSwitchTo(scratch);
	for (int next = bms_next_member(columns, -1); next >= 0;)
	{
		Bitmapset *some = NULL;

		for (int i = 0; i < COLUMNS_AT_ONCE && next >= 0; i++)
		{
			some = bms_add_member(some, next);
			next = bms_next_member(columns, next);
		}
		encode_columns(RelationGetDescr(relation), pages, some, results, segment->images);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(results);
	MemoryContextDelete(copies);
}
