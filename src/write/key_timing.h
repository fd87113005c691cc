/*
 * key_timing.h
 *	  Shows a trigger the referring rows that it would find on one server, or stops it.
 */
#ifndef JOIN_OPT_WRITE_KEY_TIMING_H
#define JOIN_OPT_WRITE_KEY_TIMING_H

#include "commands/trigger.h"

#include "protocol/worker.h"

/* Every trigger function is called through this. */
extern Datum key_timing_fire(PGFunction function, FunctionCallInfo fcinfo);

/*
 * A write with an onlooker is about to send a row of this shard.  The new row is NULL
 * for a DELETE.
 */
extern void key_timing_note_row(EState *query, ResultRelInfo *target,
								const Worker *worker, TupleTableSlot *new_row);

/* Are the table's rows other than the running trigger should find them? */
extern bool key_timing_is_off(Oid table);

/* Sets a new scan of postgres_fdw back to the right rows, or refuses it. */
extern void key_timing_add_scan(ForeignScanState *scan);

/* For a write that depends on the stored rows of this table. */
extern void key_timing_require_right(Oid table);

#endif
