/*
 * window.c
 *	  Window functions in batches, as an executor node.
 *
 * The window is described by the inner plan, a WindowAgg.  If its functions only number
 * the rows, the batches pass through.  Otherwise whole partitions are stored first.
 */
#include "postgres.h"

#include "batch/order/usage.h"
#include "batch/order/window_function.h"
#include "batch/plan.h"

typedef struct BatchWindow
{
	PartitionNode base;
	List *functions;
	bool needs_store;
	Frames frames;
	RowPlace places[BATCH_ROWS];
} BatchWindow;

static bool
store_next_partitions(BatchWindow *window)
{
	ListCell *cell;

	window->frames.next.row = 0;
	if (!partitions_fill(&window->base))
		return false;
	foreach (cell, window->functions)
	{
		Sliding *aggregate = ((WindowFunction *) lfirst(cell))->aggregate;

		if (aggregate &&
			!sliding_start(aggregate, frame_drops_rows(window->frames.window)))
		{
			partitions_hand_over(&window->base);
			return false;
		}
	}
	return true;
}

/* Returns the next rows of the input, having found their places. */
static const Batch *
place_next_rows(BatchWindow *window)
{
	PartitionNode *base = &window->base;
	const RowPlace *next = &window->frames.next;
	Batch *rows = base->fetched;
	MemoryContext caller;

	if (!window->needs_store)
	{
		if (partitions_read(base))
			frames_place_batch(&window->frames, base, window->places);
		return base->batch;
	}
	if (base->is_handed_over ||
		(next->row == base->store->nrows && !store_next_partitions(window)))
		return NULL;

	rows->nrows = (int) Min(base->store->nrows - next->row, BATCH_ROWS);
	store_fetch_range(base->store, next->row, rows->nrows, rows->columns);
	caller = MemoryContextSwitchTo(base->results);
	frames_place_stored(&window->frames, base, window->places, rows->nrows);
	MemoryContextSwitchTo(caller);
	return rows;
}

static Batch *
window_produce(BatchNode *node)
{
	BatchWindow *window = (BatchWindow *) node;
	const Batch *rows = place_next_rows(window);
	BatchColumn *column;
	MemoryContext caller;
	ListCell *cell;

	if (rows == NULL)
		return partitions_rest(&window->base);

	column = partitions_start_result(&window->base, rows);
	caller = MemoryContextSwitchTo(window->base.results);
	foreach (cell, window->functions)
		window_function_compute(lfirst(cell), window->base.store, window->places,
								rows->nrows, column++);
	MemoryContextSwitchTo(caller);
	return window->base.result;
}

static void
window_begin(CustomScanState *node, EState *estate, int eflags)
{
	BatchWindow *window = (BatchWindow *) node;
	PartitionNode *base = &window->base;
	const WindowAgg *plan = castNode(WindowAgg, innerPlan(node->ss.ps.plan));
	bool needs_peers = false;
	ListCell *cell;

	partitions_begin(base, eflags, window_produce);
	frames_init(&window->frames, plan);
	window->needs_store = frame_has_range_offset(plan);
	foreach (cell, base->calls)
	{
		WindowFunction *function = window_function_create(lfirst(cell), base->store);

		window->functions = lappend(window->functions, function);
		window->needs_store |= function->kind > WINDOW_DENSE_RANK;
		needs_peers |= function->kind != WINDOW_ROW_NUMBER;
	}

	base->partition_keys = sort_keys_for_equality(
		plan->partNumCols, plan->partColIdx, plan->partOperators, plan->partCollations);
	if (needs_peers || window->needs_store)
		base->peer_keys = sort_keys_for_equality(plan->ordNumCols, plan->ordColIdx,
												 plan->ordOperators, plan->ordCollations);
}

static void
window_rescan(CustomScanState *node)
{
	BatchWindow *window = (BatchWindow *) node;

	partitions_rescan(&window->base);
	window->frames.next.row = 0;
}

static const CustomExecMethods window_exec_methods = {
	.CustomName = "BatchWindow",
	.BeginCustomScan = window_begin,
	.ExecCustomScan = batch_node_exec,
	.EndCustomScan = partitions_end,
	.ReScanCustomScan = window_rescan,
	USAGE_METHODS,
};

static Node *
window_create(CustomScan *plan)
{
	return batch_node_create(sizeof(BatchWindow), &window_exec_methods);
}

const CustomScanMethods batch_window_methods = {"BatchWindow", window_create};
