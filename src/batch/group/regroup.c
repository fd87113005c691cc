/*
 * regroup.c
 *	  A node that brings all rows of a group to one process of a parallel plan.
 *
 * Every process first writes all of its input to files of its own, partitioned by the
 * hash of the keys.  When all have done so, each claims one partition after another, and
 * returns the rows that any process wrote for it.
 *
 * A process waits only for those that are writing, and those return no row meanwhile, so
 * none of them can be waiting for it.  One that comes after the writing has ended does
 * not read its input: the others have exhausted the parallel scans in it.
 */
#include "postgres.h"

#include <fcntl.h>

#include "executor/executor.h"
#include "pgstat.h"
#include "storage/barrier.h"
#include "storage/sharedfileset.h"

#include "batch/group/group.h"
#include "batch/keys.h"
#include "batch/node.h"
#include "batch/spill.h"

/* No spilling goes this deep, so the nodes above divide the hashes in unrelated ways. */
#define PARTITIONING_LEVEL PG_INT16_MAX

#define PHASE_WRITING 0

typedef struct SharedRegroup
{
	Barrier written;
	pg_atomic_uint32 nwriters;
	pg_atomic_uint32 nclaimed;
	SharedFileSet files;
	dsm_handle segment; /* that this lies in */
} SharedRegroup;

typedef struct BatchRegroup
{
	BatchNode node;
	BatchSource *source;
	SharedRegroup *shared; /* NULL if the plan runs in one process after all */

	List *key_columns;
	BatchKeys *keys;
	Batch *key_view;
	BatchSpill *spill;
	int64 written_bytes;
	BatchPartitions partitions;

	bool has_written;
	uint32 partition; /* that is being read */
	uint32 nunread;	  /* its files that are yet to be opened */
	BatchFile file;
} BatchRegroup;

#define FILE_NAME_SIZE 32

static const char *
file_name(char *space, uint32 writer, uint32 partition)
{
	snprintf(space, FILE_NAME_SIZE, "w%u.p%u", writer, partition);
	return space;
}

static void
write_input(BatchRegroup *regroup)
{
	BatchPartitions *partitions = &regroup->partitions;
	uint32 writer = pg_atomic_fetch_add_u32(&regroup->shared->nwriters, 1);
	char name[FILE_NAME_SIZE];
	const Batch *batch;

	for (int i = 0; i < partitions->count; i++)
		partitions->files[i].file =
			BufFileCreateFileSet(&regroup->shared->files.fs, file_name(name, writer, i));

	while ((batch = batch_source_next(regroup->source)) != NULL)
	{
		BatchRows rows = batch_all_rows(batch);
		uint32 hashes[BATCH_ROWS];
		ListCell *cell;

		regroup->key_view->nrows = batch->nrows;
		foreach (cell, regroup->key_columns)
			regroup->key_view->columns[foreach_current_index(cell)] =
				batch->columns[lfirst_int(cell)];
		batch_keys_hash(regroup->keys, BATCH_PROBE, regroup->key_view, hashes);
		batch_spill_partition(regroup->spill, partitions, &rows, hashes);
	}
	for (int i = 0; i < partitions->count; i++)
		batch_file_close(&partitions->files[i]);
}

/* Opens the next file of this partition or another.  Returns false if none is left. */
static bool
open_next_file(BatchRegroup *regroup)
{
	SharedRegroup *shared = regroup->shared;
	char name[FILE_NAME_SIZE];

	batch_file_close(&regroup->file);
	if (regroup->nunread == 0)
	{
		regroup->partition = pg_atomic_fetch_add_u32(&shared->nclaimed, 1);
		if (regroup->partition >= (uint32) regroup->partitions.count)
			return false;
		regroup->nunread = pg_atomic_read_u32(&shared->nwriters);
	}
	regroup->file.file = BufFileOpenFileSet(
		&shared->files.fs, file_name(name, --regroup->nunread, regroup->partition),
		O_RDONLY, false);
	batch_spill_rewind(regroup->spill, &regroup->file);
	return true;
}

static Batch *
regroup_produce(BatchNode *node)
{
	BatchRegroup *regroup = (BatchRegroup *) node;
	Batch *batch = NULL;

	if (regroup->shared == NULL)
		return batch_source_next(regroup->source);

	if (!regroup->has_written)
	{
		if (BarrierAttach(&regroup->shared->written) == PHASE_WRITING)
		{
			write_input(regroup);
			BarrierArriveAndWait(&regroup->shared->written, PG_WAIT_EXTENSION);
		}
		BarrierDetach(&regroup->shared->written);
		regroup->has_written = true;
	}
	while (regroup->file.file == NULL ||
		   (batch = batch_spill_read(regroup->spill)) == NULL)
		if (!open_next_file(regroup))
			return NULL;
	return batch;
}

static void
regroup_begin(CustomScanState *node, EState *estate, int eflags)
{
	BatchRegroup *regroup = (BatchRegroup *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	BatchLayout input;
	BatchLayout keys = {0};
	int first_scaled = 0;
	ListCell *cell;

	outerPlanState(node) = ExecInitNode(outerPlan(plan), estate, eflags);
	regroup->source = batch_source_create(outerPlanState(node));
	input = batch_layout(ExecGetResultType(outerPlanState(node)));

	regroup->key_columns = list_nth(plan->custom_private, REGROUP_COLUMNS);
	keys.types = palloc(list_length(regroup->key_columns) * sizeof(BatchType));
	foreach (cell, regroup->key_columns)
	{
		keys.types[keys.ncolumns++] = input.types[lfirst_int(cell)];
		first_scaled = Max(first_scaled, lfirst_int(cell) + 1);
	}
	batch_source_accept_scaled(regroup->source, first_scaled);
	regroup->keys =
		batch_keys_create(list_nth(plan->custom_private, REGROUP_OPERATORS),
						  list_nth(plan->custom_private, REGROUP_COLLATIONS), keys, keys);
	regroup->key_view = batch_create_view(keys.ncolumns);
	regroup->spill = batch_spill_create(input, &regroup->written_bytes);

	/* All processes have the same settings, and so the same number of partitions. */
	batch_partitions_init(&regroup->partitions, PARTITIONING_LEVEL);
	batch_node_begin(&regroup->node, regroup_produce);
}

static void
regroup_end(CustomScanState *node)
{
	batch_file_close(&((BatchRegroup *) node)->file);
	ExecEndNode(outerPlanState(node));
}

static void
regroup_rescan(CustomScanState *node)
{
	BatchRegroup *regroup = (BatchRegroup *) node;

	batch_node_rescan(&regroup->node);
	batch_source_rescan(regroup->source);
	batch_file_close(&regroup->file);
	regroup->has_written = false;
	regroup->nunread = 0;
}

static Size
estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return sizeof(SharedRegroup);
}

static void
reset_shared(SharedRegroup *shared)
{
	BarrierInit(&shared->written, 0);
	pg_atomic_init_u32(&shared->nwriters, 0);
	pg_atomic_init_u32(&shared->nclaimed, 0);
}

/* Without a segment of shared memory, no other process is started. */
static void
initialize_shared(CustomScanState *node, ParallelContext *context, void *shared)
{
	((BatchRegroup *) node)->shared = context->seg != NULL ? shared : NULL;
	if (context->seg == NULL)
		return;
	SharedFileSetInit(&((SharedRegroup *) shared)->files, context->seg);
	((SharedRegroup *) shared)->segment = dsm_segment_handle(context->seg);
	reset_shared(shared);
}

static void
reinitialize_shared(CustomScanState *node, ParallelContext *context, void *shared)
{
	if (context->seg == NULL)
		return;
	SharedFileSetDeleteAll(&((SharedRegroup *) shared)->files);
	reset_shared(shared);
}

/* The last process to leave removes the files, which after an error may be this one. */
static void
attach_shared(CustomScanState *node, shm_toc *toc, void *shared)
{
	SharedRegroup *regroup = shared;

	SharedFileSetAttach(&regroup->files, dsm_find_mapping(regroup->segment));
	((BatchRegroup *) node)->shared = regroup;
}

static const CustomExecMethods regroup_exec_methods = {
	.CustomName = "BatchRegroup",
	.BeginCustomScan = regroup_begin,
	.ExecCustomScan = batch_node_exec,
	.EndCustomScan = regroup_end,
	.ReScanCustomScan = regroup_rescan,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = initialize_shared,
	.ReInitializeDSMCustomScan = reinitialize_shared,
	.InitializeWorkerCustomScan = attach_shared,
};

static Node *
regroup_create(CustomScan *plan)
{
	return batch_node_create(sizeof(BatchRegroup), &regroup_exec_methods);
}

const CustomScanMethods batch_regroup_methods = {"BatchRegroup", regroup_create};
