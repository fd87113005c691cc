/*
 * channel.c
 *	  A run's rounds and transfers, with their bytes counted.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "executor/channel.h"
#include "executor/release.h"
#include "remote/transfer.h"

/* With many workers the chunks get smaller, so that a round holds about this much. */
#define ROUND_BYTES (INT64CONST(32) * 1024 * 1024)

Call *
channel_new_call(Run *run, int worker, RequestKind kind, void *owner)
{
	Call *call = control_new_call(run_worker(run, worker), kind, owner);

	call->request.release = release_take(run, worker);
	return call;
}

void
channel_call(Run *run, List *calls)
{
	run->state->coordinator_bytes += control_call(calls);
}

/* Returns the call for a transfer's next chunk, or NULL if it is complete. */
static Call *
next_call(Run *run, Transfer *transfer, int worker, int limit)
{
	Call *call =
		control_new_call(run_worker(run, worker),
						 transfer->target ? REQUEST_READ : REQUEST_WRITE, transfer);

	if (!transfer_next(transfer, limit, &call->request.extent))
		return NULL;
	if (transfer->target != NULL)
		call->request.extents = transfer_look_ahead(transfer, limit);
	else
		call->request.bytes = transfer_payload(transfer, &call->request.extent);
	return call;
}

/* Copies one chunk of each unfinished transfer.  Returns false if there was none. */
static bool
copy_chunks(Run *run, List *transfers, List *workers)
{
	int64 limit = Max(ROUND_BYTES / list_length(transfers), (int64) INLINE_BYTES);
	List *calls = NIL;
	ListCell *cell;
	ListCell *worker;

	forboth (cell, transfers, worker, workers)
	{
		Call *call = next_call(run, lfirst(cell), lfirst_int(worker),
							   (int) Min(limit, TRANSFER_CHUNK_BYTES));

		if (call != NULL)
			calls = lappend(calls, call);
	}
	channel_call(run, calls);
	foreach (cell, calls)
	{
		Call *call = lfirst(cell);

		transfer_advance(call->owner,
						 extents_size(call->request.extents) + call->request.bytes.size,
						 call->reply.bytes);
	}
	return calls != NIL;
}

void
channel_transfer(Run *run, List *transfers, List *workers)
{
	MemoryContext round;
	MemoryContext caller;

	if (transfers == NIL)
		return;
	round = AllocSetContextCreate(CurrentMemoryContext, "join_opt transfer",
								  ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(round);
	while (copy_chunks(run, transfers, workers))
		MemoryContextReset(round);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(round);
}
