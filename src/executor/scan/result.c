/*
 * result.c
 *	  Brings a run's rows to the coordinator, and merges them if they are sorted.
 *
 * A result that fits work_mem is fetched whole.  A larger one stays in the workers'
 * spools, and is fetched a chunk at a time as it is read.  Either way no statement is in
 * progress between two rows, so other scans can use the connections.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"

#include "executor/channel.h"
#include "executor/move.h"
#include "executor/release.h"
#include "executor/scan/result.h"
#include "executor/tally.h"
#include "executor/write.h"
#include "remote/transfer.h"
#include "stage/output.h"

/* The rows of one worker. */
typedef struct Source
{
	RunResult *result;
	const Output *output;
	BlockReader *reader;
	const Batch *batch; /* NULL before the first row and after the last */
	int row;

	/* These are for rows that are still on the worker. */
	MemoryContext chunk_context;
	Bytes chunk;
	int64 chunk_offset;
} Source;

struct RunResult
{
	Run *run;
	List *streamed; /* the Outputs that the workers hold */
	int64 chunk_bytes;
	int nsources;
	Source *sources;
	int current; /* the source of the last row; -1 before the first */

	/* For a merge. */
	SortSupport keys;
	int nkeys;
	binaryheap *heap;
};

static void
fetch_chunk(Source *source, int64 offset)
{
	Run *run = source->result->run;
	Extent *extent;
	MemoryContext caller;
	Call *call;

	MemoryContextReset(source->chunk_context);
	source->chunk.size = 0;
	caller = MemoryContextSwitchTo(source->chunk_context);
	call = control_new_call(run_worker(run, source->output->worker), REQUEST_READ, NULL);
	call->request.extents = output_add_extent(source->output, 0, NIL);
	extent = linitial(call->request.extents);
	extent->offset += offset;
	extent->size = Min(extent->size - offset, source->result->chunk_bytes);
	channel_call(run, list_make1(call));
	wire_require(call->reply.bytes.size == extent->size && extent->size > 0);
	source->chunk = call->reply.bytes;
	source->chunk_offset = offset;
	MemoryContextSwitchTo(caller);
}

static void
read_from_worker(void *owner, int64 offset, char *data, int64 size)
{
	Source *source = owner;

	while (size > 0)
	{
		int64 count;

		if (offset < source->chunk_offset ||
			offset >= source->chunk_offset + source->chunk.size)
			fetch_chunk(source, offset);
		count = Min(size, source->chunk_offset + source->chunk.size - offset);
		memcpy(data, source->chunk.data + (offset - source->chunk_offset), count);
		data += count;
		offset += count;
		size -= count;
	}
}

/*
 * A cursor outlives a savepoint that it is first read in, and the workers' spools do
 * not.
 */
static bool
should_stream(const JoinOptState *state, List *outputs)
{
	return state->write == NULL && !state->plan->is_shared &&
		   GetCurrentSubTransactionId() == state->subtransaction &&
		   outputs_size(outputs).stored_bytes >
			   Max(work_mem * INT64CONST(1024), TRANSFER_CHUNK_BYTES);
}

static void
start_source(Source *source, RunResult *result, const Output *output)
{
	BucketSize size = outputs_size(list_make1(unconstify(Output *, output)));
	bool is_streamed = list_member_ptr(result->streamed, output);
	List *segments = NIL;

	*source = (Source){result, output};
	for (int bucket = 0; !is_streamed && bucket < list_length(output->buckets); bucket++)
		segments = list_concat(segments, output->segments[bucket]);
	if (is_streamed)
	{
		segments = list_make1(palloc0(sizeof(Segment)));
		((Segment *) linitial(segments))->size = size.stored_bytes;
		source->chunk_context = AllocSetContextCreate(
			CurrentMemoryContext, "join_opt result chunk", ALLOCSET_SMALL_SIZES);
		run_stats(result->run, &result->run->state->plan->root)
			->worker_rows[output->worker] += size.rows;
	}
	source->reader =
		reader_create(segments, result->run->state->gathered_columns, size.rows);
	if (is_streamed)
		reader_set_fetcher(source->reader, read_from_worker, source);
}

/* The heap puts its greatest member first. */
static int
compare_sources(Datum a, Datum b, void *argument)
{
	const RunResult *result = argument;
	const Source *one = &result->sources[DatumGetInt32(a)];
	const Source *other = &result->sources[DatumGetInt32(b)];
	int order = 0;

	for (int i = 0; i < result->nkeys && order == 0; i++)
	{
		const BatchColumn *left = &one->batch->columns[result->keys[i].ssup_attno];
		const BatchColumn *right = &other->batch->columns[result->keys[i].ssup_attno];

		order = ApplySortComparator(right->values[other->row], right->isnull[other->row],
									left->values[one->row], left->isnull[one->row],
									&result->keys[i]);
	}
	return order;
}

static void
prepare_merge(RunResult *result, List *keys)
{
	ListCell *cell;

	result->keys = palloc0(list_length(keys) * sizeof(SortSupportData));
	foreach (cell, keys)
	{
		const MergeKey *key = lfirst(cell);
		SortSupport support = &result->keys[result->nkeys++];

		support->ssup_cxt = CurrentMemoryContext;
		support->ssup_collation = key->collation;
		support->ssup_nulls_first = key->nulls_first;
		support->ssup_attno = (AttrNumber) key->column;
		PrepareSortSupportFromOrderingOp(key->operator, support);
	}
	result->heap = binaryheap_allocate(result->nsources, compare_sources, result);
}

RunResult *
result_open(Run *run, List *outputs)
{
	JoinOptState *state = run->state;
	Route route = run_exchange(run, &state->plan->root)->route;
	RunResult *result = palloc0(sizeof(RunResult));
	List *fetched;
	instr_time start;
	ListCell *cell;

	INSTR_TIME_SET_CURRENT(start);
	if (state->write != NULL)
	{
		/* The root's figures are those of the changes, not of the returned rows. */
		outputs = write_apply(run, outputs);
		route.step = 0;
	}
	foreach (cell, should_stream(state, outputs) ? outputs : NIL)
		if (((Output *) lfirst(cell))->spool.id != 0)
			result->streamed = lappend(result->streamed, lfirst(cell));
	fetched = list_difference_ptr(outputs, result->streamed);
	(void) move_to_coordinator(run, &route, fetched);
	if (!state->plan->is_shared)
		release_outputs(run, fetched, RELEASE_SOON);
	release_finish(run);
	run_add_time(run, &state->plan->root, start);
	if (!state->plan->is_shared && result->streamed == NIL)
		tally_run(run);

	result->run = run;
	result->current = -1;
	result->chunk_bytes = TRANSFER_CHUNK_BYTES;
	result->sources = palloc(list_length(outputs) * sizeof(Source));
	foreach (cell, outputs)
		start_source(&result->sources[result->nsources++], result, lfirst(cell));
	if (state->plan->merge_keys != NIL)
	{
		prepare_merge(result, state->plan->merge_keys);
		result->chunk_bytes =
			Max(TRANSFER_CHUNK_BYTES / result->nsources, (int64) INLINE_BYTES);
	}
	return result;
}

static bool
advance(Source *source)
{
	if (source->batch != NULL && ++source->row < source->batch->nrows)
		return true;
	source->batch = reader_next(source->reader);
	source->row = 0;
	if (source->batch == NULL && source->chunk_context != NULL)
	{
		MemoryContextReset(source->chunk_context);
		source->chunk.size = 0;
	}
	return source->batch != NULL;
}

static bool
next_in_turn(RunResult *result)
{
	result->current = Max(result->current, 0);
	while (result->current < result->nsources &&
		   !advance(&result->sources[result->current]))
		result->current++;
	return result->current < result->nsources;
}

static bool
next_in_order(RunResult *result)
{
	if (result->current < 0)
	{
		binaryheap_reset(result->heap);
		for (int i = 0; i < result->nsources; i++)
			if (advance(&result->sources[i]))
				binaryheap_add(result->heap, Int32GetDatum(i));
	}
	else if (binaryheap_empty(result->heap))
		return false;
	else if (advance(&result->sources[result->current]))
		binaryheap_replace_first(result->heap, Int32GetDatum(result->current));
	else
		(void) binaryheap_remove_first(result->heap);

	result->current = binaryheap_empty(result->heap)
						  ? result->nsources
						  : DatumGetInt32(binaryheap_first(result->heap));
	return result->current < result->nsources;
}

bool
result_next(RunResult *result, TupleTableSlot *slot)
{
	const Source *source;

	ExecClearTuple(slot);
	if (!(result->heap != NULL ? next_in_order(result) : next_in_turn(result)))
		return false;
	source = &result->sources[result->current];
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		slot->tts_values[i] = source->batch->columns[i].values[source->row];
		slot->tts_isnull[i] = source->batch->columns[i].isnull[source->row];
	}
	ExecStoreVirtualTuple(slot);
	return true;
}

void
result_rewind(RunResult *result)
{
	result->current = -1;
	for (int i = 0; i < result->nsources; i++)
	{
		result->sources[i].batch = NULL;
		reader_rewind(result->sources[i].reader);
	}
}

void
result_close(RunResult *result)
{
	if (result->streamed == NIL)
		return;
	release_outputs(result->run, result->streamed, RELEASE_SOON);
	release_finish(result->run);
	tally_run(result->run);
}
