/*
 * batch.h
 *	  The columnar batch: the unit that batch nodes and exchange blocks share.
 */
#ifndef JOIN_OPT_BATCH_H
#define JOIN_OPT_BATCH_H

#include "access/tupdesc.h"

#define BATCH_ROWS 1024

#ifdef __GNUC__
#define batch_prefetch(address) __builtin_prefetch(address)
#else
#define batch_prefetch(address) ((void) (address))
#endif

/* A producer that copies values ends its batch early once they take this much. */
#define BATCH_BYTES ((Size) 256 * 1024)

typedef struct BatchColumn
{
	Datum *values;	/* zero where NULL; varlenas may be packed or toasted */
	bool *isnull;	/* always filled in */
	bool has_nulls; /* false promises that isnull[] is all false */

	/* Numerics as bigints, for a consumer that asked: see function/numerics.c. */
	bool is_scaled;
	int scale;

	/*
	 * If not zero, the by-reference values are few and come again and again.  In all
	 * columns with this number, equal pointers mean equal bytes; the reverse need not
	 * hold.  All of them stay valid for as long as batches come with this number.
	 */
	uint64 dictionary;
} BatchColumn;

/* Read-only to its consumer, and valid until its producer is called again. */
typedef struct Batch
{
	int nrows; /* 1 to BATCH_ROWS */
	int ncolumns;
	BatchColumn *columns;
} Batch;

/* Some rows of a batch, by position. */
typedef struct BatchRows
{
	const Batch *batch;
	const uint16 *positions;
	int count;
} BatchRows;

/* How a column's values are stored. */
typedef struct BatchType
{
	int16 length;
	bool by_value;
} BatchType;

typedef struct BatchLayout
{
	int ncolumns;
	BatchType *types;
} BatchLayout;

/* 0, 1, 2 and so on.  Rows with these very positions need no gathering. */
extern const uint16 batch_identity[BATCH_ROWS];

/* An empty batch whose columns have room for BATCH_ROWS values. */
extern Batch *batch_create(int ncolumns);

/* An empty batch whose columns will point at those of others. */
extern Batch *batch_create_view(int ncolumns);

/* A value for BatchColumn.dictionary that this process has not used before. */
extern uint64 batch_new_dictionary(void);

extern BatchLayout batch_layout(TupleDesc desc);
extern void batch_column_init(BatchColumn *column);
extern void batch_column_fill(BatchColumn *column, NullableDatum value, int count);
extern void batch_column_zero_nulls(BatchColumn *column, int count);

/* Makes the result NULL where either operand is. */
extern void batch_column_merge_nulls(BatchColumn *result, const BatchColumn *left,
									 const BatchColumn *right, int count);

/* Those rows of a column: the column itself if possible, else a copy in buffer. */
extern const BatchColumn *batch_gather(const BatchRows *rows, int column,
									   BatchColumn *buffer);

static inline void
batch_rows_skip(BatchRows *rows, int count)
{
	rows->positions += count;
	rows->count -= count;
}

static inline BatchRows
batch_all_rows(const Batch *batch)
{
	return (BatchRows){batch, batch_identity, batch->nrows};
}

#endif
