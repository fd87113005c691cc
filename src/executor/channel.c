/*
 * channel.c
 *	  A run's use of the two channels.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "executor/channel.h"
#include "executor/release.h"
#include "remote/transfer.h"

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

/* Copies one chunk of each unfinished transfer; false if there was none. */
static bool
relay_round(Run *run, List *transfers, List *workers)
{
	List *calls = NIL;
	ListCell *cell;
	ListCell *worker;

	forboth (cell, transfers, worker, workers)
	{
		Transfer *transfer = lfirst(cell);
		Call *call =
			control_new_call(run_worker(run, lfirst_int(worker)),
							 transfer->target ? REQUEST_READ : REQUEST_WRITE, transfer);

		if (!transfer_next(transfer, CONTROL_CHUNK_BYTES, &call->request.extent))
			continue;
		if (transfer->target == NULL)
			call->request.bytes = transfer_payload(transfer, &call->request.extent);
		calls = lappend(calls, call);
	}
	channel_call(run, calls);
	foreach (cell, calls)
	{
		Call *call = lfirst(cell);

		transfer_advance(call->owner, call->request.extent.size, call->reply.bytes);
	}
	return calls != NIL;
}

char *
channel_transfer(Run *run, List *transfers, List *workers)
{
	MemoryContext round = AllocSetContextCreate(CurrentMemoryContext, "join_opt relay",
												ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	char *failure = NULL;
	ListCell *cell;
	ListCell *worker;

	run->state->coordinator_bytes += data_run(transfers);
	forboth (cell, transfers, worker, workers)
		if (((Transfer *) lfirst(cell))->failure != NULL)
			failure = psprintf("no data connection to server \"%s\": %s",
							   worker_name(run_worker(run, lfirst_int(worker))),
							   ((Transfer *) lfirst(cell))->failure);

	caller = MemoryContextSwitchTo(round);
	while (relay_round(run, transfers, workers))
		MemoryContextReset(round);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(round);
	return failure;
}
