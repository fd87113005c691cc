/*
 * scan.h
 *	  The state of a batch scan, shared by the files that make it up.
 */
#ifndef JOIN_OPT_BATCH_SCAN_H
#define JOIN_OPT_BATCH_SCAN_H

#include "access/heapam.h"

#include "batch/cache/cache.h"
#include "batch/expr.h"
#include "batch/node.h"
#include "batch/sieve.h"

/* A condition that compares a column with a constant, by the order of its codes. */
typedef struct ScanBound ScanBound;

typedef struct ScanCondition
{
	BatchFilter *filter;
	Bitmapset *columns;
	ScanBound *bound; /* or NULL */
} ScanCondition;

typedef struct ScanSieve
{
	const BatchSieve *sieve;
	int column;
	int64 rest; /* rows that pass untested, since it stopped few of the last */
} ScanSieve;

/* What the processes of a parallel scan share, before the heap scan's own state */
typedef struct ScanProgress
{
	SharedUsage usage;
	bool has_policy;
	CachePolicy policy;
	pg_atomic_uint32 next_segment;
} ScanProgress;

typedef struct BatchScan
{
	BatchNode node;
	TableScanDesc heap;
	List *conditions;		   /* of ScanCondition, in the plan's order */
	List *sieves;			   /* of ScanSieve */
	Bitmapset *columns;		   /* all that are read */
	Bitmapset *output_columns; /* those that the target list reads */

	ScanProgress *progress;
	ScanProgress own_progress;

	struct HeapRows *heap_rows;		/* made when the first page is read */
	struct CachedRows *cached_rows; /* and the first segment */
	CacheSegment *segment;			/* NULL if the whole table is read from the heap */
	int64 hits;
} BatchScan;

/* Each sets node.passed, or returns false at the end of the table or of the segment. */
extern bool scan_heap_next(BatchScan *scan);
extern bool scan_cached_next(BatchScan *scan);

/* heap.c.  Forgets the page at hand, as a new segment or a rescan begins. */
extern void scan_heap_restart(BatchScan *scan);

/* cached.c.  Sets scan->segment, or returns false if none is left. */
extern bool scan_next_segment(BatchScan *scan);

/* bounds.c */
extern ScanBound *scan_bound_create(Expr *condition);

/* The codes that pass: none if least > greatest.  False if codes cannot tell. */
extern bool scan_bound_codes(ScanBound *bound, const Image *image, uint64 *least,
							 uint64 *greatest);

/* Whether a sieve is to be used on so many rows. */
static inline bool
scan_sieve_is_due(ScanSieve *sieve, int count)
{
	sieve->rest -= count;
	return sieve->sieve->bits != NULL && sieve->rest < 0;
}

/* A sieve that passed over three rows in four sits out fifteen times as many. */
static inline void
scan_sieve_note(ScanSieve *sieve, int64 tested, int64 passed)
{
	sieve->rest = passed * 4 > tested * 3 ? tested * 15 : 0;
}

#endif
