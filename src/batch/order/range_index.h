/*
 * range_index.h
 *	  Finds the stored rows that satisfy one or two inequalities with given values.
 */
#ifndef JOIN_OPT_BATCH_RANGE_INDEX_H
#define JOIN_OPT_BATCH_RANGE_INDEX_H

#include "nodes/primnodes.h"

#include "batch/order/radix.h"
#include "batch/order/range.h"

/* An inequality of a row's key, on the left, with a value */
typedef struct RangeBound
{
	RowStore *store; /* the keys, in its only column */
	SortKeys keys;	 /* in this order, the keys that satisfy it come first */
	FmgrInfo test;
	Oid collation;
	int limit; /* it holds if comparing gives less than this; -1 if only the test can tell
				*/
} RangeBound;

typedef struct RangeIndex
{
	int nbounds;
	RangeBound bounds[RANGE_MAX_BOUNDS];

	/* The rows, by the first bound's keys.  A row's index here is its place. */
	RowList sorted;

	/* The second bound's store is by place, and is filled only as far as is needed. */
	uint32 *tree;
	int64 nleaves;
} RangeIndex;

/* A search among the first places for those that satisfy the second bound */
typedef struct RangeSearch
{
	Datum value;
	int64 next;
	int64 end;
} RangeSearch;

extern void range_index_add_bound(RangeIndex *index, const OpExpr *source, Oid ordering);
extern void range_index_reset(RangeIndex *index);

/* Call this once the first bound's store has a key for each row. */
extern void range_index_sort(RangeIndex *index);

/* How many places, from the first on, satisfy the first bound. */
extern int64 range_index_count(RangeIndex *index, Datum value);

/* Adds the second bound's keys for the next places. */
extern void range_index_extend(RangeIndex *index, const BatchRows *keys);

/* The next place that a search finds, or -1. */
extern int64 range_index_next(RangeIndex *index, RangeSearch *search);

#endif
