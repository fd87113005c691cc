/*
 * reader.h
 *	  Reads spooled blocks as batches.
 */
#ifndef JOIN_OPT_READER_H
#define JOIN_OPT_READER_H

#include "access/tupdesc.h"
#include "port/atomics.h"

#include "batch/batch.h"
#include "exchange/spool.h"

typedef struct BlockReader BlockReader;

/*
 * The reader raises an error unless the segments hold exactly that many rows, so a lost
 * block does not go unnoticed.
 */
extern BlockReader *reader_create(List *segments, TupleDesc columns, int64 rows);

/*
 * Divides the blocks among the processes whose readers have the same counter, which must
 * start at zero.
 */
extern void reader_share(BlockReader *reader, pg_atomic_uint64 *claimed);

/* Lets numerics come out scaled, from the blocks in which they are packed. */
extern void reader_keep_scaled(BlockReader *reader);

/*
 * The reader calls the gate before each read.  The gate returns once the segment's bytes
 * up to "end" have arrived.
 */
extern void reader_set_gate(BlockReader *reader,
							void (*gate)(const Segment *segment, int64 end));

/* Has the reader get the bytes of its one segment from this function. */
typedef void (*BlockFetcher)(void *owner, int64 offset, char *data, int64 size);
extern void reader_set_fetcher(BlockReader *reader, BlockFetcher fetch, void *owner);

extern Batch *reader_next(BlockReader *reader);
extern void reader_rewind(BlockReader *reader);

#endif
