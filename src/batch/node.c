/*
 * node.c
 *	  The output side of every batch node: its qual, its target list, and handing the
 *	  result to the parent, as batches or row by row.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/decimal.h"
#include "batch/expr.h"
#include "batch/node.h"

typedef struct BatchOutput
{
	BatchFilter *filter;
	BatchExpr **targets;
	MemoryContext values; /* what the targets computed for the result */
	BatchRoute *route;	  /* NULL if the parent reads rows */

	BatchRows pending; /* passed the filter, not yet projected */
	bool exhausted;
	Batch *result;
	int next_row; /* of the result, for a parent that reads rows */
} BatchOutput;

Node *
batch_node_create(Size size, const CustomExecMethods *methods)
{
	BatchNode *node = palloc0(size);

	NodeSetTag(node, T_CustomScanState);
	node->css.methods = methods;
	return (Node *) node;
}

void
batch_node_begin(BatchNode *node, BatchProducer produce)
{
	ScanState *scan = &node->css.ss;
	List *targetlist = scan->ps.plan->targetlist;
	BatchOutput *output = palloc0(sizeof(BatchOutput));
	ListCell *cell;

	if (!node->filters_itself)
		output->filter = batch_filter_create(scan->ps.plan->qual, scan);
	output->targets =
		(BatchExpr **) palloc(list_length(targetlist) * sizeof(BatchExpr *));
	foreach (cell, targetlist)
		output->targets[foreach_current_index(cell)] =
			batch_expr_create_scaled(lfirst_node(TargetEntry, cell)->expr, scan);
	output->values = AllocSetContextCreate(CurrentMemoryContext, "batch projection",
										   ALLOCSET_DEFAULT_SIZES);
	output->result = batch_create_view(list_length(targetlist));

	node->produce = produce;
	node->output = output;
}

void
batch_node_set_route(BatchNode *node, BatchRoute *route)
{
	node->output->route = route;
}

/* Finds rows that pass the qual, unless some are left from the last call. */
static bool
fill_pending(BatchNode *node)
{
	BatchOutput *output = node->output;

	while (output->pending.count == 0)
	{
		Batch *batch;

		CHECK_FOR_INTERRUPTS();
		batch = output->exhausted ? NULL : node->produce(node);
		if (batch == NULL)
		{
			output->exhausted = true;
			return false;
		}
		if (node->filters_itself)
		{
			output->pending = node->passed;
			continue;
		}
		output->pending = output->filter ? batch_filter_apply(output->filter, batch)
										 : batch_all_rows(batch);
		InstrCountFiltered1(node, batch->nrows - output->pending.count);
	}
	return true;
}

bool
batch_node_has_rows(BatchNode *node)
{
	Assert(node->css.methods->ExecCustomScan == batch_node_exec);

	/* We rescan the node ourselves, since ExecProcNode would also project its rows. */
	if (node->css.ss.ps.chgParam != NULL)
		ExecReScan(&node->css.ss.ps);
	return fill_pending(node);
}

/* Projects the pending rows, or the first of them if their values are large. */
static void
project_pending(BatchOutput *output)
{
	BatchRows rows = output->pending;
	MemoryContext caller;

	MemoryContextReset(output->values);
	caller = MemoryContextSwitchTo(output->values);
	for (int i = 0; i < output->result->ncolumns; i++)
	{
		BatchColumn *column = &output->result->columns[i];

		*column = *batch_expr_eval(output->targets[i], &rows);
		if (column->is_scaled &&
			(output->route == NULL || !batch_route_accepts_scaled(output->route, i)))
			batch_decimal_unscale(column, palloc(rows.count * sizeof(Datum)), rows.count);
	}
	MemoryContextSwitchTo(caller);

	output->result->nrows = rows.count;
	output->next_row = 0;
	batch_rows_skip(&output->pending, rows.count);
}

TupleTableSlot *
batch_node_exec(CustomScanState *state)
{
	BatchNode *node = (BatchNode *) state;
	BatchOutput *output = node->output;
	Batch *result = output->result;
	TupleTableSlot *slot = state->ss.ps.ps_ResultTupleSlot;

	ExecClearTuple(slot);
	if (output->route != NULL || output->next_row == result->nrows)
	{
		if (!fill_pending(node))
			return slot;
		project_pending(output);
		if (output->route != NULL)
			return batch_route_deliver(output->route, result);
	}

	for (int i = 0; i < result->ncolumns; i++)
	{
		slot->tts_values[i] = result->columns[i].values[output->next_row];
		slot->tts_isnull[i] = result->columns[i].isnull[output->next_row];
	}
	output->next_row++;
	return ExecStoreVirtualTuple(slot);
}

void
batch_node_rescan(BatchNode *node)
{
	BatchOutput *output = node->output;

	output->pending.count = 0;
	output->exhausted = false;
	output->result->nrows = 0;
	output->next_row = 0;
}

Bitmapset *
batch_node_columns(BatchNode *node)
{
	Plan *plan = node->css.ss.ps.plan;

	return batch_expr_columns((Node *) plan->qual,
							  batch_expr_columns((Node *) plan->targetlist, NULL));
}

void
batch_node_share_usage(CustomScanState *node, ParallelContext *context, void *shared)
{
	pg_atomic_init_u64(&((SharedUsage *) shared)->peak_bytes, 0);
	pg_atomic_init_u64(&((SharedUsage *) shared)->spilled_bytes, 0);
	pg_atomic_init_u64(&((SharedUsage *) shared)->cached_rows, 0);
	batch_node_attach_usage(node, context->toc, shared);
}

void
batch_node_attach_usage(CustomScanState *node, shm_toc *toc, void *shared)
{
	((BatchNode *) node)->shared_usage = shared;
}

/*
 * Adds this process's usage to the shared total, and takes that total for its own.  The
 * other processes shut down before the leader does, so the leader ends up with the sum.
 */
void
batch_node_pool_usage(CustomScanState *node)
{
	SharedUsage *shared = ((BatchNode *) node)->shared_usage;
	BatchUsage *own = &((BatchNode *) node)->usage;

	if (shared == NULL)
		return;
	own->peak_bytes =
		(int64) pg_atomic_add_fetch_u64(&shared->peak_bytes, own->peak_bytes);
	own->spilled_bytes =
		(int64) pg_atomic_add_fetch_u64(&shared->spilled_bytes, own->spilled_bytes);
	own->cached_rows =
		(int64) pg_atomic_add_fetch_u64(&shared->cached_rows, own->cached_rows);
	((BatchNode *) node)->shared_usage = NULL;
}
