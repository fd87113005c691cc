/*
 * partitions.h
 *	  What nodes have in common that work on one partition of sorted rows at a time.
 *
 * Such a node has two children.  The outer one is its input.  The inner one is
 * PostgreSQL's own node for the same work, which takes over from a partition that ours
 * cannot handle.  Its target list is our scan tuple: some columns of the input, which are
 * the first there too, and then the functions.
 */
#ifndef JOIN_OPT_BATCH_PARTITIONS_H
#define JOIN_OPT_BATCH_PARTITIONS_H

#include "batch/node.h"
#include "batch/order/sort_keys.h"

/* What starts at a row.  A partition's first row has both marks. */
#define STARTS_PEERS 1
#define STARTS_PARTITION 2

/* The start of such a node's state */
typedef struct PartitionNode
{
	BatchNode node;
	SortKeys partition_keys;
	SortKeys peer_keys;
	int ncopied; /* the columns of the input that are in the scan tuple */
	List *calls; /* the expressions of its other columns */

	BatchSource *source;
	Batch *batch;
	int position; /* of the batch's first row that is not in the store */
	uint8 batch_marks[BATCH_ROWS];
	RowStore *last_store; /* the last row of the batch before */
	Batch *last;

	/* Whole partitions */
	RowStore *store;
	uint8 *marks;
	int64 marks_capacity;

	BatchSource *native;
	bool is_handed_over;
	int64 nfed; /* the rows of the store that PostgreSQL's node has been given */

	Batch *fetched; /* room for rows of the store */
	Batch *result;
	MemoryContext results;
} PartitionNode;

/* The caller sets the keys. */
extern void partitions_begin(PartitionNode *node, int eflags, BatchProducer produce);
extern void partitions_end(CustomScanState *state);
extern void partitions_rescan(PartitionNode *node);

/* Reads and marks the next batch, for a node that needs no store. */
extern bool partitions_read(PartitionNode *node);

/* Puts the next partitions in the store.  Fails at the end, or having handed over. */
extern bool partitions_fill(PartitionNode *node);

/* Leaves the rows in the store, and all that follow, to PostgreSQL's node. */
extern void partitions_hand_over(PartitionNode *node);

/* Returns that node's next batch.  If it has not taken over, the input has ended. */
extern Batch *partitions_rest(PartitionNode *node);

/* Starts a result with the columns of these rows, and returns the first of the others. */
extern BatchColumn *partitions_start_result(PartitionNode *node, const Batch *input);

/* The first row after this one that has the mark, or else the end of the store. */
static inline int64
partitions_next_mark(const PartitionNode *node, int64 row, uint8 mark)
{
	do
		row++;
	while (row < node->store->nrows && !(node->marks[row] & mark));
	return row;
}

#endif
