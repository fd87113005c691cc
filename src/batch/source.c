/*
 * source.c
 *	  Reads any plan node in batches.
 *
 * The child is always run by ExecProcNode, so that rescans and instrumentation work as
 * usual.  A batch node puts its batch aside here and returns a token slot in place of a
 * row.  Append passes slots on without looking inside, so batches flow through
 * PostgreSQL's own Append, with its pruning and parallelism, even when only some of its
 * children are batch nodes.  Real rows are copied into a batch.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "batch/node.h"

struct BatchSource
{
	PlanState *child;
	bool exhausted;
	int first_scaled; /* no column before this one may be scaled */

	TupleTableSlot *token;
	Batch *delivered; /* put aside by a batch node, not yet returned */

	BatchLayout layout;
	Batch *rows;		  /* made when the first real row comes */
	MemoryContext values; /* what those rows point to */
};

struct BatchRoute
{
	BatchSource *source;
	List *counters; /* Instrumentation of the nodes that the token passes */
};

static void
add_routes(BatchSource *source, PlanState *state, List *counters)
{
	if (state->instrument != NULL)
		counters = lappend(list_copy(counters), state->instrument);

	if (IsA(state, AppendState))
	{
		AppendState *append = (AppendState *) state;

		for (int i = 0; i < append->as_nplans; i++)
			add_routes(source, append->appendplans[i], counters);
	}
	else if (IsA(state, CustomScanState) &&
			 ((CustomScanState *) state)->methods->ExecCustomScan == batch_node_exec)
	{
		BatchRoute *route = palloc(sizeof(BatchRoute));

		route->source = source;
		route->counters = counters;
		batch_node_set_route((BatchNode *) state, route);
	}
}

BatchSource *
batch_source_create(PlanState *child)
{
	MemoryContext caller = MemoryContextSwitchTo(child->state->es_query_cxt);
	BatchSource *source = palloc0(sizeof(BatchSource));

	source->child = child;
	source->first_scaled = PG_INT32_MAX;
	source->token = MakeSingleTupleTableSlot(CreateTemplateTupleDesc(0), &TTSOpsVirtual);
	ExecStoreVirtualTuple(source->token);
	source->layout = batch_layout(ExecGetResultType(child));
	source->values = AllocSetContextCreate(CurrentMemoryContext, "batch source",
										   ALLOCSET_DEFAULT_SIZES);
	add_routes(source, child, NIL);
	MemoryContextSwitchTo(caller);
	return source;
}

void
batch_source_accept_scaled(BatchSource *source, int first_column)
{
	source->first_scaled = first_column;
}

bool
batch_route_accepts_scaled(const BatchRoute *route, int column)
{
	return column >= route->source->first_scaled;
}

TupleTableSlot *
batch_route_deliver(BatchRoute *route, Batch *batch)
{
	ListCell *cell;

	/* ExecProcNode counts the token slot as one row, so we add only the others. */
	foreach (cell, route->counters)
		InstrUpdateTupleCount(lfirst(cell), batch->nrows - 1);
	route->source->delivered = batch;
	return route->source->token;
}

/* Copies a row to that position of source->rows, and returns the bytes allocated. */
static Size
copy_row(BatchSource *source, TupleTableSlot *slot, int position)
{
	MemoryContext caller;
	Size bytes = 0;

	if (source->rows == NULL)
		source->rows = batch_create(source->layout.ncolumns);

	slot_getallattrs(slot);
	caller = MemoryContextSwitchTo(source->values);
	for (int i = 0; i < source->layout.ncolumns; i++)
	{
		BatchColumn *column = &source->rows->columns[i];
		BatchType type = source->layout.types[i];
		bool isnull = slot->tts_isnull[i];
		Datum value = isnull ? 0 : slot->tts_values[i];

		if (!isnull && !type.by_value)
		{
			value = datumCopy(value, false, type.length);
			bytes += datumGetSize(value, false, type.length);
		}
		column->values[position] = value;
		column->isnull[position] = isnull;
		column->has_nulls = isnull || (position > 0 && column->has_nulls);
	}
	MemoryContextSwitchTo(caller);
	return bytes;
}

Batch *
batch_source_next(BatchSource *source)
{
	/* Executor nodes expect to be called in the query's memory context. */
	MemoryContext caller = MemoryContextSwitchTo(source->child->state->es_query_cxt);
	Batch *batch;
	Size bytes = 0;
	int nrows = 0;

	MemoryContextReset(source->values);
	while (source->delivered == NULL && !source->exhausted && nrows < BATCH_ROWS &&
		   bytes < BATCH_BYTES)
	{
		TupleTableSlot *slot = ExecProcNode(source->child);

		if (TupIsNull(slot))
			source->exhausted = true;
		else if (slot != source->token)
			bytes += copy_row(source, slot, nrows++);
	}
	MemoryContextSwitchTo(caller);

	if (nrows > 0)
	{
		source->rows->nrows = nrows;
		return source->rows;
	}
	batch = source->delivered;
	source->delivered = NULL;
	return batch;
}

void
batch_source_reset(BatchSource *source)
{
	source->exhausted = false;
	source->delivered = NULL;
}

void
batch_source_rescan(BatchSource *source)
{
	batch_source_reset(source);

	/* If parameters have changed, ExecProcNode will rescan the child by itself. */
	if (source->child->chgParam == NULL)
		ExecReScan(source->child);
}
