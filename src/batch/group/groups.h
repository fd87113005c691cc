/*
 * groups.h
 *	  Finds the group of each input row, in as many passes as memory requires.
 */
#ifndef JOIN_OPT_BATCH_GROUPS_H
#define JOIN_OPT_BATCH_GROUPS_H

#include "batch/group/box.h"
#include "batch/group/memo.h"
#include "batch/keys.h"
#include "batch/node.h"
#include "batch/spill.h"

/* The items of custom_private in a node that has groups */
typedef enum GroupsPrivate
{
	GROUPS_OPERATORS,
	GROUPS_COLLATIONS,
	GROUPS_PRIVATE_END
} GroupsPrivate;

/* The start of the state of a node that has groups */
typedef struct Groups
{
	BatchNode node;
	BatchSource *source;
	BatchTable *table; /* a row for each group; it starts with the keys */
	int nkeys;
	BatchKeys *keys; /* NULL if there are none */
	Size held;		 /* what the node holds for the groups elsewhere, in bytes */

	/* The group of each row of the batch at hand; 0 if the row was spilled. */
	BatchRowId ids[BATCH_ROWS];
	uint32 hashes[BATCH_ROWS];
	BatchPairs pairs;

	GroupMemo *memo;

	/* Groups within the box are found by their place, and only others by their hash. */
	bool may_box; /* all keys are integers */
	KeyBox box;
	BatchRowId *places; /* a last one is always 0 */
	uint32 nplaces;
	KeyBox needed; /* holds the groups up to nmeasured */
	BatchRowId nmeasured;
	uint64 nhashed; /* the rows that were hashed since the box last changed */
	Batch *stored;	/* the keys that groups_read_keys() has read */

	BatchSpill *spill;
	BatchPartitions partitions;
	BatchFile file; /* what this pass reads, unless it is the first */
	List *passes;	/* that are yet to be made */
	bool full;		/* the table takes no more groups in this pass */
} Groups;

/*
 * Starts the child and the first pass.  A group stores the first columns of the input,
 * and has extra bytes that start as zeros.
 */
extern void groups_begin(Groups *groups, int eflags, int nstored, Size extra_size);

/* The next batch of this pass, or NULL. */
extern Batch *groups_read(Groups *groups);

/* Sets ids[] for all rows of a batch, or for some.  New groups get the next numbers. */
extern void groups_assign(Groups *groups, const Batch *batch);
extern void groups_assign_hashed(Groups *groups, const BatchRows *rows);

/* Reads the keys of up to a batch of the groups after *cursor; NULL at the end. */
extern const Batch *groups_read_keys(Groups *groups, BatchRowId *cursor);

/* Forgets all groups.  No row of this pass may have been spilled. */
extern void groups_clear(Groups *groups);

/* Whether the table does not hold the groups of all rows that were read. */
extern bool groups_spilled(const Groups *groups);

/* Forgets all groups and turns to some spilled rows, unless none are left. */
extern bool groups_next_pass(Groups *groups);

/* Forgets all groups and spilled rows.  Rescanning the source is up to the caller. */
extern void groups_discard(Groups *groups);

/* These serve as the node's methods. */
extern void groups_end(CustomScanState *node);
extern Size groups_estimate_shared(CustomScanState *node, ParallelContext *context);

#define GROUPS_USAGE_METHODS                                                             \
	.EstimateDSMCustomScan = groups_estimate_shared,                                     \
	.InitializeDSMCustomScan = batch_node_share_usage,                                   \
	.InitializeWorkerCustomScan = batch_node_attach_usage,                               \
	.ShutdownCustomScan = batch_node_pool_usage

static inline char *
groups_extra(const Groups *groups, BatchRowId id)
{
	return (char *) batch_table_row(groups->table, id) + groups->table->extra_offset;
}

#endif
