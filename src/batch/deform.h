/*
 * deform.h
 *	  Turns heap tuples into a batch.
 */
#ifndef JOIN_OPT_BATCH_DEFORM_H
#define JOIN_OPT_BATCH_DEFORM_H

#include "access/htup.h"
#include "nodes/bitmapset.h"

#include "batch/batch.h"

typedef struct BatchDeformer BatchDeformer;

/*
 * Its batches have a column for each attribute, but only the given ones are set.  The one
 * after the last attribute is the t_ctid of each tuple's header.
 */
extern BatchDeformer *batch_deformer_create(TupleDesc desc, const Bitmapset *columns);

/* By-reference values point into the tuples. */
extern Batch *batch_deform(BatchDeformer *deformer, const HeapTupleHeader *tuples,
						   int count);

#endif
