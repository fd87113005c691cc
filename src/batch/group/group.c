/*
 * group.c
 *	  Batch aggregation, with or without GROUP BY, as an executor node.
 *
 * The input starts with the columns that a group stores, keys first.  The scan tuple is
 * those columns followed by the aggregates, and custom_private has the keys' operators
 * and collations.
 *
 * Once the table is full, the groups in it carry on, and the rows of all other groups are
 * partitioned into files.  Each file is later aggregated in the same way.  So a group is
 * never split, and no state is ever written out.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/group/aggregate.h"
#include "batch/decimal.h"
#include "batch/keys.h"
#include "batch/node.h"
#include "batch/plan.h"
#include "batch/spill.h"

typedef struct GroupTask
{
	BatchFile file;
	int level; /* how often these rows have been partitioned */
} GroupTask;

typedef struct BatchGroup
{
	BatchNode node;
	BatchSource *source;
	BatchKeys *keys; /* NULL without GROUP BY */
	List *aggregates;
	BatchTable *table;
	MemoryContext states; /* what the aggregates' states point to */
	bool started;

	/* These describe the input batch at hand. */
	uint32 hashes[BATCH_ROWS];
	char *groups[BATCH_ROWS];
	BatchPairs pairs;

	/* Spilling */
	BatchSpill *spill;
	BatchPartitions partitions;
	bool full; /* the table takes no more groups */
	bool spilled;
	List *tasks;

	/* Output */
	BatchRowId cursor;
	Batch *result;
	MemoryContext results;
} BatchGroup;

static inline char *
group_states(const BatchTable *table, BatchRowId id)
{
	return (char *) batch_table_row(table, id) + table->extra_offset;
}

/* Finds or adds the group of one row.  Returns 0 if there is no room for it. */
static BatchRowId
resolve_row(BatchGroup *group, const Batch *batch, int position)
{
	BatchTable *table = group->table;
	uint32 hash = group->hashes[position];
	BatchRowId id = batch_table_find_one(table, hash);

	for (; id != 0; id = batch_table_row(table, id)->next)
	{
		group->pairs.count = 0;
		batch_pairs_add(&group->pairs, position, id);
		batch_keys_match(group->keys, batch, table, &group->pairs);
		if (group->pairs.count > 0)
			return id;
	}
	if (!group->full)
		id = batch_table_insert(table, batch, position, hash);
	if (id == 0)
		group->full = true;
	return id;
}

/* A file holds each column in its own type, so scaled ones become numerics. */
static void
spill_rows(BatchGroup *group, BatchRows rows)
{
	MemoryContext caller = MemoryContextSwitchTo(group->results);
	Batch *unscaled = batch_create_view(rows.batch->ncolumns);

	unscaled->nrows = rows.batch->nrows;
	for (int i = 0; i < unscaled->ncolumns; i++)
	{
		unscaled->columns[i] = rows.batch->columns[i];
		if (unscaled->columns[i].is_scaled)
			batch_decimal_unscale(&unscaled->columns[i],
								  palloc(unscaled->nrows * sizeof(Datum)),
								  unscaled->nrows);
	}
	MemoryContextSwitchTo(caller);
	rows.batch = unscaled;
	batch_spill_partition(group->spill, &group->partitions, &rows, group->hashes);
	MemoryContextReset(group->results);
}

/*
 * Sets groups[] for the rows that stay, whose positions go in kept, and spills the rest.
 */
static BatchRows
assign_groups(BatchGroup *group, const Batch *batch, uint16 *kept)
{
	BatchRows rows = batch_all_rows(batch);
	BatchPairs *pairs = &group->pairs;
	uint16 homeless_positions[BATCH_ROWS];
	BatchRows homeless = {batch, homeless_positions, 0};

	/* Most rows belong to the first group with their hash. */
	batch_keys_hash(group->keys, BATCH_PROBE, batch, group->hashes);
	batch_table_find(group->table, &rows, group->hashes, pairs);
	batch_keys_match(group->keys, batch, group->table, pairs);
	memset((void *) group->groups, 0, batch->nrows * sizeof(char *));
	for (int i = 0; i < pairs->count; i++)
		group->groups[pairs->positions[i]] = group_states(group->table, pairs->rows[i]);
	if (pairs->count == batch->nrows)
		return rows;

	rows = (BatchRows){batch, kept, 0};
	for (int i = 0; i < batch->nrows; i++)
	{
		if (group->groups[i] == NULL)
		{
			BatchRowId id = resolve_row(group, batch, i);

			if (id == 0)
			{
				homeless_positions[homeless.count++] = i;
				continue;
			}
			group->groups[i] = group_states(group->table, id);
		}
		kept[rows.count++] = i;
	}
	if (homeless.count > 0)
		spill_rows(group, homeless);
	return rows;
}

static void
add_batch(BatchGroup *group, const Batch *batch)
{
	uint16 kept[BATCH_ROWS];
	BatchRows rows =
		group->keys ? assign_groups(group, batch, kept) : batch_all_rows(batch);
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	foreach (cell, group->aggregates)
		batch_aggregate_update(lfirst(cell), &rows, group->groups);
	group->table->external = MemoryContextMemAllocated(group->states, false);
}

/* Aggregates the rows of a task, or those of the child if that is NULL. */
static void
fill_table(BatchGroup *group, GroupTask *task)
{
	int level = task ? task->level : 0;
	const Batch *batch;

	batch_table_reset(group->table);
	MemoryContextReset(group->states);
	batch_partitions_init(&group->partitions, level);
	group->full = false;
	group->cursor = 0;

	/* Without GROUP BY there is one group, even for no rows. */
	if (group->keys == NULL)
	{
		char *states =
			group_states(group->table, batch_table_insert(group->table, NULL, 0, 0));

		for (int i = 0; i < BATCH_ROWS; i++)
			group->groups[i] = states;
	}

	if (task != NULL)
		batch_spill_rewind(group->spill, &task->file);
	while ((batch = task ? batch_spill_read(group->spill)
						 : batch_source_next(group->source)) != NULL)
		add_batch(group, batch);
	batch_table_note_peak(group->table);

	for (int i = 0; i < group->partitions.count; i++)
	{
		GroupTask *next;

		if (group->partitions.files[i].file == NULL)
			continue;
		next = palloc(sizeof(GroupTask));
		*next = (GroupTask){group->partitions.files[i], level + 1};
		group->tasks = lappend(group->tasks, next);
		group->spilled = true;
	}
}

/* Makes the output for the groups in group->pairs. */
static Batch *
make_result(BatchGroup *group)
{
	BatchPairs *pairs = &group->pairs;
	BatchColumn *column = group->result->columns;
	MemoryContext caller;
	ListCell *cell;

	for (int i = 0; i < group->table->layout.ncolumns; i++)
		batch_table_fetch(group->table, pairs, i, column++);

	MemoryContextReset(group->results);
	caller = MemoryContextSwitchTo(group->results);
	foreach (cell, group->aggregates)
	{
		column->has_nulls = false;
		for (int i = 0; i < pairs->count; i++)
		{
			NullableDatum datum = batch_aggregate_result(
				lfirst(cell), group_states(group->table, pairs->rows[i]));

			column->values[i] = datum.value;
			column->isnull[i] = datum.isnull;
			column->has_nulls |= datum.isnull;
		}
		column++;
	}
	MemoryContextSwitchTo(caller);
	group->result->nrows = pairs->count;
	return group->result;
}

static Batch *
group_produce(BatchNode *node)
{
	BatchGroup *group = (BatchGroup *) node;

	if (!group->started)
		fill_table(group, NULL);
	group->started = true;

	while (!batch_table_scan(group->table, &group->cursor, &group->pairs))
	{
		GroupTask *task;

		if (group->tasks == NIL)
			return NULL;
		task = llast(group->tasks);
		group->tasks = list_delete_last(group->tasks);
		fill_table(group, task);
		batch_file_close(&task->file);
		pfree(task);
	}
	return make_result(group);
}

static void
group_begin(CustomScanState *node, EState *estate, int eflags)
{
	BatchGroup *group = (BatchGroup *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	List *operators = linitial(plan->custom_private);
	BatchLayout input;
	BatchLayout stored;
	Size states_size = 0;
	ListCell *cell;

	outerPlanState(node) =
		ExecInitNode(outerPlan(plan), estate, eflags & ~EXEC_FLAG_REWIND);
	group->source = batch_source_create(outerPlanState(node));
	input = batch_layout(ExecGetResultType(outerPlanState(node)));
	stored = (BatchLayout){0, input.types};

	/*
	 * The context has small blocks, since whole blocks count against the table's limit.
	 */
	group->states = AllocSetContextCreate(CurrentMemoryContext, "batch group states",
										  ALLOCSET_SMALL_SIZES);
	group->results = AllocSetContextCreate(CurrentMemoryContext, "batch group results",
										   ALLOCSET_DEFAULT_SIZES);
	foreach (cell, plan->custom_scan_tlist)
	{
		Expr *expr = lfirst_node(TargetEntry, cell)->expr;

		if (IsA(expr, Aggref))
			group->aggregates = lappend(
				group->aggregates,
				batch_aggregate_create((Aggref *) expr, &states_size, group->states));
		else
			stored.ncolumns++;
	}
	batch_source_accept_scaled(group->source, stored.ncolumns);

	if (operators != NIL)
		group->keys =
			batch_keys_create(operators, lsecond(plan->custom_private), input, stored);
	group->table = batch_table_create(stored, states_size, &group->node.usage.peak_bytes);
	group->spill = batch_spill_create(input, &group->node.usage.spilled_bytes);
	group->result = batch_create(list_length(plan->custom_scan_tlist));
	batch_node_begin(&group->node, group_produce);
}

static void
discard_groups(BatchGroup *group)
{
	ListCell *cell;

	foreach (cell, group->tasks)
		batch_file_close(&((GroupTask *) lfirst(cell))->file);
	list_free_deep(group->tasks);
	group->tasks = NIL;
	group->spilled = false;
	group->started = false;
	batch_table_reset(group->table);
	MemoryContextReset(group->states);
}

static void
group_end(CustomScanState *node)
{
	discard_groups((BatchGroup *) node);
	ExecEndNode(outerPlanState(node));
}

static void
group_rescan(CustomScanState *node)
{
	BatchGroup *group = (BatchGroup *) node;

	batch_node_rescan(&group->node);
	group->cursor = 0;

	/* If the table holds all groups and the input is unchanged, we can read it again. */
	if (group->started && !group->spilled && outerPlanState(node)->chgParam == NULL)
		return;
	discard_groups(group);
	batch_source_rescan(group->source);
}

static Size
group_estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return sizeof(SharedUsage);
}

static const CustomExecMethods group_exec_methods = {
	.CustomName = "BatchAggregate",
	.BeginCustomScan = group_begin,
	.ExecCustomScan = batch_node_exec,
	.EndCustomScan = group_end,
	.ReScanCustomScan = group_rescan,
	.EstimateDSMCustomScan = group_estimate_shared,
	.InitializeDSMCustomScan = batch_node_share_usage,
	.InitializeWorkerCustomScan = batch_node_attach_usage,
	.ShutdownCustomScan = batch_node_pool_usage,
};

static Node *
group_create(CustomScan *plan)
{
	return batch_node_create(sizeof(BatchGroup), &group_exec_methods);
}

const CustomScanMethods batch_group_methods = {"BatchAggregate", group_create};
