/*
 * node.h
 *	  What executor nodes that work in batches have in common.
 */
#ifndef JOIN_OPT_BATCH_NODE_H
#define JOIN_OPT_BATCH_NODE_H

#include "nodes/extensible.h"

#include "batch/batch.h"

typedef struct BatchNode BatchNode;

/* The next batch, laid out as custom_scan_tlist, or NULL at the end. */
typedef Batch *(*BatchProducer)(BatchNode *node);

typedef struct BatchUsage
{
	int64 peak_bytes; /* of its hash table */
	int64 spilled_bytes;
	int64 cached_rows;
} BatchUsage;

/* The start of the shared state of a node that reports its usage. */
typedef struct SharedUsage
{
	pg_atomic_uint64 peak_bytes;
	pg_atomic_uint64 spilled_bytes;
	pg_atomic_uint64 cached_rows;
} SharedUsage;

/* The start of a batch node's state.  Its ExecCustomScan is batch_node_exec. */
struct BatchNode
{
	CustomScanState css;
	BatchProducer produce;
	struct BatchOutput *output; /* applies the plan's qual and target list */

	/* A node that applies its own qual says here which rows of its batch passed. */
	bool filters_itself;
	BatchRows passed;

	BatchUsage usage;
	struct SharedUsage *shared_usage; /* of a parallel plan's other processes */
};

extern Node *batch_node_create(Size size, const CustomExecMethods *methods);
extern void batch_node_begin(BatchNode *node, BatchProducer produce);
extern TupleTableSlot *batch_node_exec(CustomScanState *state);
extern void batch_node_rescan(BatchNode *node);

/* Reads ahead as far as the first row, without computing the target list for it. */
extern bool batch_node_has_rows(BatchNode *node);

/* Parallel processes add their usage to the leader's as they shut down. */
extern void batch_node_share_usage(CustomScanState *node, ParallelContext *context,
								   void *shared);
extern void batch_node_attach_usage(CustomScanState *node, shm_toc *toc, void *shared);
extern void batch_node_pool_usage(CustomScanState *node);

/* The columns, from zero, that the qual and target list read.  Others may stay unset. */
extern Bitmapset *batch_node_columns(BatchNode *node);

/* Reads any plan node in batches: as they are from a batch node, else by row. */
typedef struct BatchSource BatchSource;

extern BatchSource *batch_source_create(PlanState *child);
extern Batch *batch_source_next(BatchSource *source);

/*
 * Lets numeric columns arrive scaled, from this one on, in any batch or none.  It holds
 * for the batches that are read from now on.
 */
extern void batch_source_accept_scaled(BatchSource *source, int first_column);

/* Forgets buffered state; rescanning the child is up to the caller. */
extern void batch_source_reset(BatchSource *source);

/* Forgets buffered state and makes the child start again. */
extern void batch_source_rescan(BatchSource *source);

/*
 * Between node.c and source.c.  A node with a route hands over a whole batch in each
 * call of ExecProcNode, and returns the slot that batch_route_deliver gives it.
 */
typedef struct BatchRoute BatchRoute;

extern void batch_node_set_route(BatchNode *node, BatchRoute *route);
extern bool batch_route_accepts_scaled(const BatchRoute *route, int column);
extern TupleTableSlot *batch_route_deliver(BatchRoute *route, Batch *batch);

#endif
