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

/*
 * The reader calls the gate before each read.  The gate returns once the segment's bytes
 * up to "end" have arrived.
 */
extern void reader_set_gate(BlockReader *reader,
							void (*gate)(const Segment *segment, int64 end));

extern Batch *reader_next(BlockReader *reader);
extern void reader_rewind(BlockReader *reader);

#endif
