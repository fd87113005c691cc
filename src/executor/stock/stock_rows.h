/*
 * stock_rows.h
 *	  Goes back to a shard for a row that postgres_fdw has fetched.
 */
#ifndef JOIN_OPT_STOCK_ROWS_H
#define JOIN_OPT_STOCK_ROWS_H

#include "nodes/execnodes.h"

#include "protocol/worker.h"

/* The connection through which an UPDATE or DELETE changes this shard. */
extern Worker stock_rows_writer(ResultRelInfo *target, EState *estate);

/* Is that shard's row still there as it was? */
extern bool stock_rows_is_unchanged(ResultRelInfo *target, EState *estate,
									ItemPointer ctid);

/* Serves as the wrapper's RefetchForeignRow; see planner/stock/stock_clauses.c. */
extern void stock_rows_lock(EState *estate, ExecRowMark *mark, Datum ctid,
							TupleTableSlot *slot, bool *was_updated);

#endif
