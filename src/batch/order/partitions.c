/*
 * partitions.c
 *	  Collects whole partitions of sorted rows, or feeds them to PostgreSQL's own node.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "batch/order/partitions.h"
#include "batch/plan.h"

/* The child of PostgreSQL's node */
typedef struct BatchFeed
{
	BatchNode node;
	PartitionNode *owner;
} BatchFeed;

void
partitions_begin(PartitionNode *node, int eflags, BatchProducer produce)
{
	PlanState *state = &node->node.css.ss.ps;
	BatchLayout layout;
	ListCell *cell;

	outerPlanState(state) = ExecInitNode(outerPlan(state->plan), state->state, eflags);
	innerPlanState(state) = ExecInitNode(innerPlan(state->plan), state->state, eflags);
	((BatchFeed *) outerPlanState(innerPlanState(state)))->owner = node;
	node->source = batch_source_create(outerPlanState(state));
	node->native = batch_source_create(innerPlanState(state));

	layout = batch_layout(ExecGetResultType(outerPlanState(state)));
	node->store = store_create(layout);
	node->marks = palloc(0);
	node->last_store = store_create(layout);
	node->last = batch_create(layout.ncolumns);
	node->fetched = batch_create(layout.ncolumns);

	node->result = batch_create_view(list_length(innerPlan(state->plan)->targetlist));
	foreach (cell, innerPlan(state->plan)->targetlist)
	{
		Expr *expr = lfirst_node(TargetEntry, cell)->expr;

		if (IsA(expr, Var))
			node->ncopied++;
		else
		{
			node->calls = lappend(node->calls, expr);
			batch_column_init(&node->result->columns[foreach_current_index(cell)]);
		}
	}
	node->results = AllocSetContextCreate(CurrentMemoryContext, "batch partition results",
										  ALLOCSET_DEFAULT_SIZES);
	batch_node_begin(&node->node, produce);
}

void
partitions_end(CustomScanState *state)
{
	ExecEndNode(innerPlanState(state));
	ExecEndNode(outerPlanState(state));
}

void
partitions_rescan(PartitionNode *node)
{
	batch_node_rescan(&node->node);
	batch_source_rescan(node->source);
	batch_source_rescan(node->native);
	store_reset(node->store);
	node->batch = NULL;
	node->last->nrows = 0;
	node->is_handed_over = false;
}

/* Gives the mark to each row that differs in a key from the row before. */
static void
mark_changes(PartitionNode *node, const SortKeys *keys, uint8 mark)
{
	const Batch *batch = node->batch;
	uint8 *marks = node->batch_marks;
	int count = batch->nrows;

	if (marks[0] == 0 && sort_keys_compare(keys, node->last, 0, batch, 0) != 0)
		marks[0] = mark;
	for (SortKey *key = keys->keys; key < keys->keys + keys->count; key++)
	{
		const BatchColumn column = batch->columns[key->column];
		int length = key->length;

		if (key->kind == SORT_INTEGER && !column.has_nulls)
			for (int i = 1; i < count; i++)
				marks[i] |=
					batch_value_word(column.values[i - 1] ^ column.values[i], length)
						? mark
						: 0;
		else
			for (int i = 1; i < count; i++)
				if (marks[i] == 0 && sort_key_compare(key, column_value(&column, i - 1),
													  column_value(&column, i)) != 0)
					marks[i] = mark;
	}
}

bool
partitions_read(PartitionNode *node)
{
	BatchRows last_row;

	node->batch = batch_source_next(node->source);
	node->position = 0;
	if (node->batch == NULL)
		return false;

	memset(node->batch_marks, 0, node->batch->nrows);
	if (node->last->nrows == 0)
		node->batch_marks[0] = STARTS_PARTITION | STARTS_PEERS;
	mark_changes(node, &node->partition_keys, STARTS_PARTITION | STARTS_PEERS);
	mark_changes(node, &node->peer_keys, STARTS_PEERS);

	last_row = (BatchRows){node->batch, batch_identity + node->batch->nrows - 1, 1};
	store_reset(node->last_store);
	store_append(node->last_store, &last_row);
	store_fetch_range(node->last_store, 0, 1, node->last->columns);
	node->last->nrows = 1;
	return true;
}

/* Moves the rows of the batch into the store, up to that position. */
static void
store_rows(PartitionNode *node, int end)
{
	BatchRows rows = {node->batch, batch_identity + node->position, end - node->position};
	int64 first = node->store->nrows;

	store_append(node->store, &rows);
	if (node->marks_capacity < node->store->capacity)
	{
		node->marks_capacity = node->store->capacity;
		node->marks = repalloc_huge(node->marks, node->marks_capacity);
	}
	memcpy(node->marks + first, node->batch_marks + node->position, rows.count);
	node->position = end;
}

bool
partitions_fill(PartitionNode *node)
{
	if (node->is_handed_over)
		return false;
	store_reset(node->store);
	if (node->batch != NULL)
		store_rows(node, node->batch->nrows);

	while (partitions_read(node))
	{
		int last_start = node->batch->nrows - 1;

		while (last_start >= 0 && !(node->batch_marks[last_start] & STARTS_PARTITION))
			last_start--;
		if (last_start >= 0 && node->store->nrows + last_start > 0)
		{
			store_rows(node, last_start);
			return true;
		}
		store_rows(node, node->batch->nrows);
		if (store_is_full(node->store, 0, &node->node.usage.peak_bytes))
		{
			partitions_hand_over(node);
			return false;
		}
		CHECK_FOR_INTERRUPTS();
	}
	return node->store->nrows > 0;
}

void
partitions_hand_over(PartitionNode *node)
{
	if (node->batch != NULL)
		store_rows(node, node->batch->nrows);
	node->is_handed_over = true;
	node->nfed = 0;
}

Batch *
partitions_rest(PartitionNode *node)
{
	return node->is_handed_over ? batch_source_next(node->native) : NULL;
}

BatchColumn *
partitions_start_result(PartitionNode *node, const Batch *input)
{
	MemoryContextReset(node->results);
	node->result->nrows = input->nrows;
	memcpy(node->result->columns, input->columns, node->ncopied * sizeof(BatchColumn));
	return node->result->columns + node->ncopied;
}

static Batch *
feed_produce(BatchNode *feed)
{
	PartitionNode *node = ((BatchFeed *) feed)->owner;
	int count = (int) Min(node->store->nrows - node->nfed, BATCH_ROWS);

	Assert(node->is_handed_over);
	if (count == 0)
		return batch_source_next(node->source);
	store_fetch_range(node->store, node->nfed, count, node->fetched->columns);
	node->fetched->nrows = count;
	node->nfed += count;
	return node->fetched;
}

static void
feed_begin(CustomScanState *feed, EState *estate, int eflags)
{
	batch_node_begin((BatchNode *) feed, feed_produce);
}

static void
feed_forget_rows(CustomScanState *feed)
{
	batch_node_rescan((BatchNode *) feed);
}

static const CustomExecMethods feed_exec_methods = {
	.CustomName = "BatchFeed",
	.BeginCustomScan = feed_begin,
	.ExecCustomScan = batch_node_exec,
	.EndCustomScan = feed_forget_rows,
	.ReScanCustomScan = feed_forget_rows,
};

static Node *
feed_create(CustomScan *plan)
{
	return batch_node_create(sizeof(BatchFeed), &feed_exec_methods);
}

const CustomScanMethods batch_feed_methods = {"BatchFeed", feed_create};
