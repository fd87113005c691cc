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

	/* Rows that agree in the columns of the equalities are a group.  Without any, all
	 * are. */
	const RowStore *rows;
	SortKeys equal;
	int outer_columns[RANGE_MAX_EQUALITIES]; /* for each of those */
	uint32 *starts; /* the first place of each group, and one beyond the last */
	int64 ngroups;

	/* The rows, by group and the first bound's keys.  A row's index here is its place. */
	RowList sorted;

	/* The second bound's store is by place, and is filled only as far as is needed. */
	uint32 *tree;
	int64 nleaves;
} RangeIndex;

/* A search among some places for those that satisfy the second bound */
typedef struct RangeSearch
{
	Datum value;
	int64 next;
	int64 end;
} RangeSearch;

extern void range_index_add_bound(RangeIndex *index, const OpExpr *source, Oid ordering);
extern void range_index_add_equality(RangeIndex *index, const OpExpr *source,
									 int nouter_columns);
extern void range_index_reset(RangeIndex *index);

/* Call this once the first bound's store has a key for each row. */
extern void range_index_sort(RangeIndex *index);

/* Gives a search the places of an outer row's group, or none. */
extern void range_index_find_group(RangeIndex *index, const Batch *outer, int position,
								   RangeSearch *search);

/* Leaves a search those of its places that satisfy the first bound. */
extern void range_index_narrow(RangeIndex *index, RangeSearch *search);

/* Adds the second bound's keys for the next places. */
extern void range_index_extend(RangeIndex *index, const BatchRows *keys);

/* The next place that a search finds, or -1. */
extern int64 range_index_next(RangeIndex *index, RangeSearch *search);

#endif
