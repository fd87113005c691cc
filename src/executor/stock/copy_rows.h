/*
 * copy_rows.h
 *	  Sends the rows of COPY FROM to their shards in blocks.
 */
#ifndef JOIN_OPT_EXECUTOR_STOCK_COPY_ROWS_H
#define JOIN_OPT_EXECUTOR_STOCK_COPY_ROWS_H

#include "nodes/execnodes.h"

#include "protocol/worker.h"

/*
 * Takes a shard's rows over from postgres_fdw, which has begun to insert into it, unless
 * something keeps them from going in bulk.
 */
extern void copy_rows_begin(ModifyTableState *owner, ResultRelInfo *target,
							Worker worker);

/* Returns how many rows of the COPY that has just ended the workers' triggers dropped. */
extern uint64 copy_rows_take_dropped(void);

#endif
