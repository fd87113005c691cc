/*
 * cache.h
 *	  The column cache: a copy, by column, of the heap pages that everyone may see.
 */
#ifndef JOIN_OPT_BATCH_CACHE_H
#define JOIN_OPT_BATCH_CACHE_H

#include "datatype/timestamp.h"
#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"
#include "storage/block.h"
#include "storage/buf.h"
#include "utils/relcache.h"

#include "batch/cache/image.h"

/* How a scan uses the cache.  The processes of a parallel scan share one. */
typedef struct CachePolicy
{
	bool reads;
	TimestampTz asked_before; /* when its columns last were; 0 if it must not fill */
} CachePolicy;

/* Some pages of a table.  The images have the same rows, those of the cached pages. */
typedef struct CacheSegment
{
	BlockNumber first;
	int npages;
	bool is_cached[SEGMENT_PAGES];
	uint32 nrows;
	bool is_excluded; /* none of these rows is wanted, so there are no images */
	Image **images;	  /* by column */
} CacheSegment;

typedef struct CacheReader CacheReader;

/* Tells from one column's least and greatest value that a scan wants none of its rows. */
typedef bool (*CacheExcluder)(void *scan, int column, const Image *image);

/* policy.c */
extern void cache_init(void);

/* Notes that a scan asks for the columns, which count from zero. */
extern CachePolicy cache_request(Relation relation, const Bitmapset *columns);

/* Asks in the same way, for a plan that will scan the table only if that pays. */
extern bool cache_expects_hits(Relation relation, const Bitmapset *columns);
extern void cache_count_hits(Relation relation, int64 rows);

/* segment.c.  The columns are read in the order of the list. */
extern CacheReader *cache_reader_create(Relation relation, List *columns,
										CachePolicy policy,
										BufferAccessStrategy strategy);

/*
 * Returns NULL past the end of a table of that many pages.  The segment is allocated in
 * the current memory context.  The scan's snapshot must be older than this call.
 */
extern CacheSegment *cache_read(CacheReader *reader, uint32 number, BlockNumber npages,
								CacheExcluder excludes, void *scan);

/* fill.c.  Makes the images of those of the visible pages that still are. */
extern void cache_make_images(Relation relation, BufferAccessStrategy strategy,
							  const bool *is_visible, const Bitmapset *columns,
							  CacheSegment *segment);

#endif
