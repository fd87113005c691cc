/*
 * segment.c
 *	  Decides which pages of a segment the cache may answer for, and keeps it up to date.
 *
 * A page whose bit is set in the visibility map has the same rows for every snapshot.
 * Whoever writes to it clears the bit, and whoever sets the bit again advances the LSN of
 * the map's page.  So a set bit under the LSN that an image recorded proves the page
 * unchanged, without reading it.  Under any other, the page's own LSN decides.  A write
 * that clears the bit after we have looked is too new for our snapshot, as it is for an
 * index-only scan.  Nothing here depends on who wrote, or on their having our library.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/visibilitymap.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "batch/cache/cache.h"
#include "batch/cache/store.h"

/* Segments are cut so that none lies on two pages of the map. */
#define PAGES_PER_MAP                                                                    \
	((BLCKSZ - MAXALIGN(SizeOfPageHeaderData)) * (BITS_PER_BYTE / BITS_PER_HEAPBLOCK))
#define SEGMENTS_PER_MAP ((PAGES_PER_MAP + SEGMENT_PAGES - 1) / SEGMENT_PAGES)

/* An image is made anew once it lacks more than one visible page in so many. */
#define STALE_RATIO 10

struct CacheReader
{
	Relation relation;
	BufferAccessStrategy strategy;
	List *columns;
	ImageSource *sources; /* by column */
	CachePolicy policy;

	/* The segment at hand */
	CacheSegment *segment;
	uint32 number;
	XLogRecPtr map_lsn;
	bool is_visible[SEGMENT_PAGES];
	int nvisible;
	XLogRecPtr page_lsns[SEGMENT_PAGES]; /* IMAGE_NO_PAGE until the page is read */
};

CacheReader *
cache_reader_create(Relation relation, List *columns, CachePolicy policy,
					BufferAccessStrategy strategy)
{
	CacheReader *reader = palloc(sizeof(CacheReader));
	ListCell *cell;

	*reader = (CacheReader){relation, strategy, columns, .policy = policy};
	reader->sources =
		palloc(RelationGetNumberOfAttributes(relation) * sizeof(ImageSource));
	foreach (cell, columns)
	{
		/* A column's row also has the value of the tuples that are older than it. */
		HeapTuple attribute =
			SearchSysCache2(ATTNUM, ObjectIdGetDatum(RelationGetRelid(relation)),
							Int16GetDatum((int16) (lfirst_int(cell) + 1)));

		if (!HeapTupleIsValid(attribute))
			elog(ERROR, "cache lookup failed for attribute %d", lfirst_int(cell) + 1);
		reader->sources[lfirst_int(cell)] =
			(ImageSource){IMAGE_FORMAT, relation->rd_rel->relfilenode,
						  HeapTupleHeaderGetRawXmin(attribute->t_data)};
		ReleaseSysCache(attribute);
	}
	return reader;
}

/* The bits and the LSN are read under one lock, so that they belong together. */
static void
read_map(CacheReader *reader)
{
	const CacheSegment *segment = reader->segment;
	Buffer map = InvalidBuffer;

	memset(reader->is_visible, false, sizeof(reader->is_visible));
	memset(reader->page_lsns, 0xFF, sizeof(reader->page_lsns));
	reader->nvisible = 0;
	(void) visibilitymap_get_status(reader->relation, segment->first, &map);
	if (!BufferIsValid(map))
		return;
	if (!visibilitymap_pin_ok(segment->first + segment->npages - 1, map))
		elog(ERROR, "a segment lies on two pages of the visibility map");

	LockBuffer(map, BUFFER_LOCK_SHARE);
	reader->map_lsn = BufferGetLSNAtomic(map);
	for (int i = 0; i < segment->npages; i++)
	{
		reader->is_visible[i] =
			VM_ALL_VISIBLE(reader->relation, segment->first + i, &map);
		reader->nvisible += reader->is_visible[i];
	}
	UnlockReleaseBuffer(map);
}

static XLogRecPtr
page_lsn(CacheReader *reader, int page)
{
	if (reader->page_lsns[page] == IMAGE_NO_PAGE)
	{
		Buffer buffer = ReadBufferExtended(reader->relation, MAIN_FORKNUM,
										   reader->segment->first + page, RBM_NORMAL,
										   reader->strategy);

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		reader->page_lsns[page] = BufferGetLSNAtomic(buffer);
		UnlockReleaseBuffer(buffer);
	}
	return reader->page_lsns[page];
}

/* Drops the pages that cannot be proved unchanged, and returns how many are left. */
static int
validate(CacheReader *reader, Image *image)
{
	bool is_valid[SEGMENT_PAGES];
	int nvalid = 0;

	for (int i = 0; i < SEGMENT_PAGES; i++)
	{
		is_valid[i] = reader->is_visible[i] && image->page_lsns[i] != IMAGE_NO_PAGE &&
					  (image->map_lsn == reader->map_lsn ||
					   image->page_lsns[i] == page_lsn(reader, i));
		nvalid += is_valid[i];
	}
	image_keep_pages(image, is_valid);
	image->map_lsn = reader->map_lsn;
	return nvalid;
}

static StoreKey
key_of(const CacheReader *reader, int column)
{
	return (StoreKey){
		{MyDatabaseId, RelationGetRelid(reader->relation)}, column, reader->number};
}

/* Stores an image, or with NULL removes one. */
static void
publish(CacheReader *reader, int column, const Image *image)
{
	Ledger *ledger;

	/* After a crash, an LSN that never reached the disk is given to another change. */
	if (image != NULL)
		XLogFlush(image->map_lsn);
	if ((ledger = store_lock()) == NULL)
		return;
	if (image == NULL)
		store_remove(ledger, key_of(reader, column));
	else if (!store_write(ledger, key_of(reader, column), image))
		reader->policy.asked_before = 0;
	store_unlock();
}

/* Returns NULL if the column has no image that is worth keeping. */
static Image *
load(CacheReader *reader, int column)
{
	Image *image = store_read(key_of(reader, column));
	bool map_has_changed = image != NULL && image->map_lsn != reader->map_lsn;

	if (image == NULL)
		return NULL;
	if (memcmp(&image->source, &reader->sources[column], sizeof(ImageSource)) != 0 ||
		(reader->nvisible - validate(reader, image)) * STALE_RATIO > reader->nvisible)
	{
		publish(reader, column, NULL);
		return NULL;
	}

	/* The next scan need not read the pages' LSNs again. */
	if (map_has_changed)
		publish(reader, column, image);
	return image;
}

static bool
may_fill(CacheReader *reader)
{
	Ledger *ledger;

	if (reader->policy.asked_before == 0 || (ledger = store_lock()) == NULL)
		return false;

	/* The images seldom take more than the pages do. */
	if (!store_make_room(ledger, (int64) reader->nvisible * BLCKSZ,
						 reader->policy.asked_before))
		reader->policy.asked_before = 0;
	store_unlock();
	return reader->policy.asked_before != 0;
}

static void
fill(CacheReader *reader, const Bitmapset *columns)
{
	XLogRecPtr map_lsn = reader->map_lsn;

	cache_make_images(reader->relation, reader->strategy, reader->is_visible, columns,
					  reader->segment);

	/*
	 * A standby may mark a page all-visible before it has ended the snapshots that
	 * disagree.  It sets the map's bit only afterwards, so we go by that once more.
	 */
	read_map(reader);
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		Image *image = reader->segment->images[i];

		image->source = reader->sources[i];
		image->map_lsn = map_lsn;
		(void) validate(reader, image);
		publish(reader, i, image);
	}
}

/* The cached pages are those that all of these columns' images have. */
static void
agree_on_pages(CacheSegment *segment, List *columns)
{
	ListCell *cell;

	memset(segment->is_cached, true, sizeof(segment->is_cached));
	foreach (cell, columns)
	{
		const Image *image = segment->images[lfirst_int(cell)];

		for (int i = 0; i < SEGMENT_PAGES; i++)
			segment->is_cached[i] &= image->page_lsns[i] != IMAGE_NO_PAGE;
	}
	foreach (cell, columns)
	{
		Image *image = segment->images[lfirst_int(cell)];

		image_keep_pages(image, segment->is_cached);
		Assert(foreach_current_index(cell) == 0 || segment->nrows == image->nrows);
		segment->nrows = image->nrows;
	}
}

CacheSegment *
cache_read(CacheReader *reader, uint32 number, BlockNumber npages, CacheExcluder excludes,
		   void *scan)
{
	uint64 within_map = (uint64) (number % SEGMENTS_PER_MAP) * SEGMENT_PAGES;
	uint64 first = (uint64) (number / SEGMENTS_PER_MAP) * PAGES_PER_MAP + within_map;
	CacheSegment *segment;
	Bitmapset *absent = NULL;
	ListCell *cell;

	if (first >= npages)
		return NULL;
	reader->number = number;
	reader->segment = segment = palloc0(sizeof(CacheSegment));
	segment->first = first;
	segment->npages =
		(int) Min(Min(npages - first, PAGES_PER_MAP - within_map), SEGMENT_PAGES);
	segment->images = (Image **) palloc0(RelationGetNumberOfAttributes(reader->relation) *
										 sizeof(Image *));
	read_map(reader);
	if (reader->nvisible == 0)
		return segment;

	foreach (cell, reader->columns)
	{
		int column = lfirst_int(cell);
		Image *image = segment->images[column] = load(reader, column);

		if (image == NULL && absent == NULL && !may_fill(reader))
			return segment;
		if (image == NULL)
			absent = bms_add_member(absent, column);
		else if (excludes(scan, column, image))
		{
			agree_on_pages(segment, list_make1_int(column));
			segment->is_excluded = true;
			return segment;
		}
	}
	if (absent != NULL)
		fill(reader, absent);
	agree_on_pages(segment, reader->columns);
	return segment;
}
