/*
 * range_join.h
 *	  The state of a range join, which its two files share.
 */
#ifndef JOIN_OPT_BATCH_RANGE_JOIN_H
#define JOIN_OPT_BATCH_RANGE_JOIN_H

#include "batch/expr.h"
#include "batch/node.h"
#include "batch/order/range_index.h"
#include "batch/spill.h"

typedef enum RangePhase
{
	RANGE_START,
	RANGE_NEXT_OUTER,
	RANGE_MATCH,
	RANGE_DONE
} RangePhase;

typedef struct RangeJoin
{
	BatchNode node;
	JoinType type;
	bool matches_once;
	RangePhase phase;
	BatchExpr *inner_keys[RANGE_MAX_BOUNDS];
	BatchExpr *outer_keys[RANGE_MAX_BOUNDS];
	BatchType outer_key_types[RANGE_MAX_BOUNDS];
	BatchFilter *filter; /* the other conditions */
	MemoryContext scratch;

	/* As much of the inner side as fits */
	BatchSource *inner_source;
	RowStore *inner;
	RangeIndex index;
	bool is_last_part;
	int part; /* from zero */

	/* If there are several parts, the outer rows wait in a file, with their marks. */
	BatchSource *outer_source;
	BatchSpill *spill;
	BatchFile files[2]; /* for the even and the odd parts to read */
	Batch *saved;

	/* The outer batch at hand */
	const Batch *outer;
	int nouter_columns;
	bool matched[BATCH_ROWS];
	RangeSearch searches[BATCH_ROWS];
	int position; /* the searches before this one have ended */
	MemoryContext outer_values;

	Batch *pairs; /* laid out as the scan tuple, as is the next */
	Batch *view;
} RangeJoin;

/* Reads and indexes the next part of the inner side. */
extern void range_load_inner(RangeJoin *join);

extern void range_start_searches(RangeJoin *join);

/* Each returns some of the join's rows for the outer batch, or NULL if it has none. */
extern Batch *range_match(RangeJoin *join);
extern Batch *range_lone_rows(RangeJoin *join);

#endif
