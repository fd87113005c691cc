/*
 * pull.c
 *	  Fetches rows from peers, before a stage or while it runs.
 *
 * A stage reads its own rows first, and looks after the connections between blocks.  If
 * one fails, the stage is undone, and the coordinator gets it those rows another way.
 * It is undone likewise when a row reaches a parameter that has no value yet.
 */
#include "postgres.h"

#include "base/subtransaction.h"
#include "remote/data.h"
#include "stage/held.h"
#include "stage/pull.h"
#include "stage/stage.h"
#include "stage/stage_parameters.h"

/* A stage whose inputs are on their way. */
typedef struct Arrival
{
	const StageRequest *stage;
	Reply *reply;
	MemoryContext context;
	List *transfers;
	List *waiting;
	bool is_complete;
} Arrival;

static Arrival *arrival = NULL;

static Transfer *
start_pull(const Pull *pull)
{
	Transfer *transfer = transfer_download(pull->extents, held_create(1, 0));

	transfer->pull = pull;
	secret_unseal(&pull->ticket, &transfer->ticket, sizeof(Ticket));
	return transfer;
}

List *
pull_whole(List *pulls)
{
	List *transfers = NIL;
	List *results = NIL;
	ListCell *cell;

	foreach (cell, pulls)
		transfers = lappend(transfers, start_pull(lfirst(cell)));
	data_run(transfers);

	foreach (cell, transfers)
	{
		Transfer *transfer = lfirst(cell);
		Pulled *pulled = palloc0(sizeof(Pulled));

		pulled->failure = transfer->failure;
		if (transfer->failure == NULL)
			pulled->spool = held_add(transfer->target).id;
		else
			spool_free(transfer->target);
		results = lappend(results, pulled);
	}
	return results;
}

static void
advance(bool may_wait)
{
	MemoryContext caller = MemoryContextSwitchTo(arrival->context);
	ListCell *cell;

	arrival->is_complete = !data_step(&arrival->waiting, may_wait);
	MemoryContextSwitchTo(caller);
	foreach (cell, arrival->transfers)
		if (((Transfer *) lfirst(cell))->failure != NULL)
		{
			arrival->reply->stage.lacks_input = true;
			elog(ERROR, "a pull failed");
		}
}

static bool
is_on_its_way(const Segment *segment, int64 end)
{
	ListCell *cell;

	foreach (cell, arrival->transfers)
	{
		const Spool *spool = ((Transfer *) lfirst(cell))->target;
		size_t length = strlen(spool->prefix);

		if (segment->path != NULL && strncmp(segment->path, spool->prefix, length) == 0)
			return spool->parts[0].size < end;
	}
	return false;
}

void
pull_await(const Segment *segment, int64 end)
{
	if (arrival != NULL && !arrival->is_complete)
		advance(false);
	while (arrival != NULL && !arrival->is_complete &&
		   (segment == NULL || is_on_its_way(segment, end)))
		advance(true);
}

static void
expect_input(StageInput *input)
{
	ListCell *cell;

	foreach (cell, input->pulls)
	{
		Transfer *transfer = start_pull(lfirst(cell));

		wire_require(transfer->extents != NIL);
		input->segments =
			lappend(input->segments,
					spool_promise(transfer->target, 0, extents_size(transfer->extents)));
		arrival->transfers = lappend(arrival->transfers, transfer);
	}
}

static void
run_while_pulling(void *argument)
{
	ListCell *cell;

	arrival = argument;
	PG_TRY();
	{
		foreach (cell, arrival->stage->inputs)
			expect_input(lfirst(cell));
		arrival->waiting = list_copy(arrival->transfers);
		advance(false);
		stage_run(arrival->stage, arrival->reply);
		foreach (cell, arrival->transfers)
			spool_free(((Transfer *) lfirst(cell))->target);
	}
	PG_FINALLY();
	{
		arrival = NULL;
		data_stop();
	}
	PG_END_TRY();
}

void
pull_and_run(const StageRequest *stage, Reply *reply)
{
	Arrival state = {stage, reply, CurrentMemoryContext};
	ErrorData *error;
	bool pulls = false;
	ListCell *cell;

	foreach (cell, stage->inputs)
		pulls |= ((StageInput *) lfirst(cell))->pulls != NIL;
	if (!pulls && !stage_has_pending_parameter(stage))
	{
		stage_run(stage, reply);
		return;
	}
	error = subtransaction_try(run_while_pulling, &state);
	if (error != NULL && !reply->stage.lacks_input && reply->stage.reached_parameter == 0)
		ReThrowError(error);
}
