/*
 * writer.h
 *	  Routes batches into buckets, and spools each bucket as blocks.
 */
#ifndef JOIN_OPT_WRITER_H
#define JOIN_OPT_WRITER_H

#include "base/settings.h"
#include "batch/node.h"
#include "exchange/keys.h"
#include "exchange/spool.h"

typedef struct OutputSpec
{
	int ncolumns; /* to store; any after them are only routing keys */
	Routing routing;
	KeySpec keys;
	Compression compression;
} OutputSpec;

typedef struct BucketSize
{
	int64 rows;
	int64 raw_bytes;
	int64 stored_bytes;
} BucketSize;

typedef struct BlockWriter BlockWriter;

extern void output_spec_wire(Wire *wire, OutputSpec *spec);
extern void bucket_size_wire(Wire *wire, void *object);
extern void bucket_size_add(BucketSize *total, const BucketSize *more);

/* The spool must have a part for each bucket. */
extern BlockWriter *writer_create(const OutputSpec *spec, TupleDesc columns,
								  Spool *spool);

extern void writer_append(BlockWriter *writer, const Batch *batch);

/*
 * Writes all of the source's rows, or stops once past limit raw bytes, if that is not 0.
 */
extern void writer_drain(BlockWriter *writer, BatchSource *source, int64 limit);

/* Counts as its own what another process's writer has added to the shared spool. */
extern void writer_absorb(BlockWriter *writer, List *buckets, const KeySummary *keys);

/* Frees the writer, and returns a BucketSize for each bucket. */
extern List *writer_finish(BlockWriter *writer, KeySummary *keys);

#endif
