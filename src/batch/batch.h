/*
 * batch.h
 *	  The columnar batch: the unit that batch nodes and exchange blocks share.
 */
#ifndef JOIN_OPT_BATCH_H
#define JOIN_OPT_BATCH_H

#define BATCH_ROWS 1024

typedef struct BatchColumn
{
	Datum *values;	/* zero where NULL; varlenas may be packed or toasted */
	bool *isnull;	/* always filled in */
	bool has_nulls; /* false promises that isnull[] is all false */
} BatchColumn;

/* Read-only to its consumer, and valid until its producer is called again. */
typedef struct Batch
{
	int nrows; /* 1 to BATCH_ROWS */
	int ncolumns;
	BatchColumn *columns;
} Batch;

/* An empty batch whose columns have room for BATCH_ROWS values. */
extern Batch *batch_create(int ncolumns);

#endif
