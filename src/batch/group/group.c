/*
 * group.c
 *	  Batch aggregation, with or without GROUP BY, as an executor node.
 *
 * The input starts with the columns that a group stores, keys first.  The scan tuple is
 * those columns followed by the aggregates.  custom_private has the items of groups.h,
 * and then whether the aggregation is partial.
 *
 * A partial aggregation may return a group more than once.  If it finds that few rows
 * share a group, it returns its groups whenever they are about to outgrow the processor's
 * cache, and starts again.  That costs little more than passing the rows on.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/memutils.h"

#include "batch/group/aggregate.h"
#include "batch/group/group.h"
#include "batch/group/groups.h"
#include "batch/plan.h"

/* With so few groups, a batch is divided by group, and the sums stay in registers. */
#define FEW_GROUPS 16

/* A partial aggregation is judged at this many groups, and kept to the second number. */
#define GROUPS_TO_JUDGE 131072
#define CACHED_GROUPS 8192

/* It saves little if the rows exceed the groups by less than this share. */
#define LEAST_SAVING 0.02

typedef struct BatchGroup
{
	Groups groups;
	List *aggregates;
	MemoryContext states; /* what the aggregates' states point to */
	bool is_filled;		  /* the table is ready to be returned */
	bool is_sifted;		  /* its input lacks the keys that a join above has no use for */

	bool is_partial;
	bool saves_little;
	bool is_midway; /* the table was cut short, and the pass has more rows */
	uint64 nrows;	/* that the table has taken */

	BatchRowId cursor;
	Batch *result;
	MemoryContext results;
} BatchGroup;

static void
update_group(BatchGroup *group, const BatchRows *rows, BatchRowId id)
{
	ListCell *cell;

	foreach (cell, group->aggregates)
		batch_aggregate_update_group(lfirst(cell), rows,
									 groups_extra(&group->groups, id));
}

static void
update_by_group(BatchGroup *group, const Batch *batch)
{
	uint16 positions[FEW_GROUPS + 1][BATCH_ROWS];
	int counts[FEW_GROUPS + 1] = {0};

	for (int i = 0; i < batch->nrows; i++)
	{
		BatchRowId id = group->groups.ids[i];

		positions[id][counts[id]++] = i;
	}
	for (BatchRowId id = 1; id <= FEW_GROUPS; id++)
		if (counts[id] > 0)
			update_group(group, &(BatchRows){batch, positions[id], counts[id]}, id);
}

static void
update_by_row(BatchGroup *group, const Batch *batch)
{
	const BatchTable table = *group->groups.table; /* spares reloading it */
	const BatchRowId *ids = group->groups.ids;
	Size last_byte = table.row_size - table.extra_offset - 1;
	BatchRows rows = batch_all_rows(batch);
	uint16 kept[BATCH_ROWS];
	char *states[BATCH_ROWS];
	ListCell *cell;

	if (group->groups.full)
	{
		rows = (BatchRows){batch, kept, 0};
		for (int i = 0; i < batch->nrows; i++)
		{
			kept[rows.count] = i;
			rows.count += ids[i] != 0;
		}
	}
	for (int i = 0; i < rows.count; i++)
	{
		int position = rows.positions[i];
		char *state =
			(char *) batch_table_row(&table, ids[position]) + table.extra_offset;

		states[position] = state;
		if (table.nrows > CACHED_GROUPS)
		{
			batch_prefetch(state);
			batch_prefetch(state + last_byte);
		}
	}
	foreach (cell, group->aggregates)
		batch_aggregate_update(lfirst(cell), &rows, states);
}

static void
add_batch(BatchGroup *group, const Batch *batch)
{
	Groups *groups = &group->groups;

	if (groups->keys == NULL)
	{
		BatchRows rows = batch_all_rows(batch);

		update_group(group, &rows, 1);
	}
	else
	{
		groups_assign(groups, batch);
		if (list_length(group->aggregates) > 1 && groups->table->nrows <= FEW_GROUPS)
			update_by_group(group, batch);
		else if (group->aggregates != NIL)
			update_by_row(group, batch);
	}
	group->nrows += batch->nrows;
	groups->held = MemoryContextMemAllocated(group->states, false);
}

/* Whether a partial aggregation should return its groups before it reads on. */
static bool
should_cut_short(BatchGroup *group)
{
	const BatchTable *table = group->groups.table;
	bool is_large = table->used + table->external > table->limit / 2;

	if (!group->is_partial || groups_spilled(&group->groups) ||
		(!is_large &&
		 table->nrows < (group->saves_little ? CACHED_GROUPS : GROUPS_TO_JUDGE)))
		return false;
	group->saves_little = (double) group->nrows < table->nrows * (1 + LEAST_SAVING);
	return group->saves_little;
}

static void
fill_table(BatchGroup *group)
{
	const Batch *batch;

	MemoryContextReset(group->states);
	group->cursor = 0;
	group->nrows = 0;
	group->is_midway = false;

	/* Without GROUP BY there is one group, even for no rows. */
	if (group->groups.keys == NULL)
		batch_table_add(group->groups.table, NULL, 0);

	while (!group->is_midway && (batch = groups_read(&group->groups)) != NULL)
	{
		add_batch(group, batch);
		group->is_midway = should_cut_short(group);
	}
	batch_table_note_peak(group->groups.table);
	group->is_filled = true;
}

/* Makes the output for the groups in groups.pairs. */
static Batch *
make_result(BatchGroup *group)
{
	Groups *groups = &group->groups;
	BatchPairs *pairs = &groups->pairs;
	BatchColumn *column = group->result->columns;
	char *states[BATCH_ROWS];
	MemoryContext caller;
	ListCell *cell;

	for (int i = 0; i < groups->table->layout.ncolumns; i++)
		batch_table_fetch(groups->table, pairs, i, column++);
	for (int i = 0; i < pairs->count; i++)
		states[i] = groups_extra(groups, pairs->rows[i]);

	MemoryContextReset(group->results);
	caller = MemoryContextSwitchTo(group->results);
	foreach (cell, group->aggregates)
		batch_aggregate_results(lfirst(cell), states, pairs->count, column++);
	MemoryContextSwitchTo(caller);
	group->result->nrows = pairs->count;
	return group->result;
}

static Batch *
group_produce(BatchNode *node)
{
	BatchGroup *group = (BatchGroup *) node;
	Groups *groups = &group->groups;

	if (!group->is_filled)
		fill_table(group);
	while (!batch_table_scan(groups->table, &group->cursor, &groups->pairs))
	{
		if (group->is_midway)
			groups_clear(groups);
		else if (!groups_next_pass(groups))
			return NULL;
		fill_table(group);
	}
	return make_result(group);
}

static void
group_begin(CustomScanState *node, EState *estate, int eflags)
{
	BatchGroup *group = (BatchGroup *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	Size states_size = 0;
	int nstored = 0;
	ListCell *cell;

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
			nstored++;
	}

	groups_begin(&group->groups, eflags, nstored, states_size);
	group->is_partial = boolVal(list_nth(plan->custom_private, GROUPS_PRIVATE_END));
	group->result = batch_create(list_length(plan->custom_scan_tlist));
	batch_node_begin(&group->groups.node, group_produce);
}

static void
group_rescan(CustomScanState *node)
{
	BatchGroup *group = (BatchGroup *) node;

	batch_node_rescan(&group->groups.node);
	group->cursor = 0;

	/* If the table holds all groups and the input is unchanged, we can read it again. */
	if (group->is_filled && !group->is_partial && !group->is_sifted &&
		!groups_spilled(&group->groups) && outerPlanState(node)->chgParam == NULL)
		return;
	group->is_filled = false;
	groups_discard(&group->groups);
	batch_source_rescan(group->groups.source);
}

void
batch_group_note_sieve(PlanState *node)
{
	((BatchGroup *) node)->is_sifted = true;
}

static const CustomExecMethods group_exec_methods = {
	.CustomName = "BatchAggregate",
	.BeginCustomScan = group_begin,
	.ExecCustomScan = batch_node_exec,
	.EndCustomScan = groups_end,
	.ReScanCustomScan = group_rescan,
	GROUPS_USAGE_METHODS,
};

static Node *
group_create(CustomScan *plan)
{
	return batch_node_create(sizeof(BatchGroup), &group_exec_methods);
}

const CustomScanMethods batch_group_methods = {"BatchAggregate", group_create};
