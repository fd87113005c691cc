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

/* The segments must hold exactly that many rows: a lost block is an error. */
extern BlockReader *reader_create(List *segments, TupleDesc columns, int64 rows);

/* Shares the blocks among the processes that use the same counter, from zero. */
extern void reader_share(BlockReader *reader, pg_atomic_uint64 *claimed);

/* Before a read it calls the gate, which returns once the bytes up to end are there. */
extern void reader_set_gate(BlockReader *reader,
							void (*gate)(const Segment *segment, int64 end));

extern Batch *reader_next(BlockReader *reader);
extern void reader_rewind(BlockReader *reader);

#endif
