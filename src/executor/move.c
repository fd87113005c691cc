/*
 * move.c
 *	  Gets an exchange's buckets from their producers to their consumers.
 *
 * A worker's own buckets stay where they are, and it pulls the others from its peers.
 * What it cannot pull, the coordinator downloads, and then uploads along with the rows
 * that it had anyway: its own, and those that came inline.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/compat.h"
#include "executor/channel.h"
#include "executor/move.h"
#include "executor/output.h"
#include "executor/seed.h"
#include "remote/handshake.h"
#include "remote/link.h"
#include "remote/transfer.h"

/* What one consumer needs of one output. */
typedef struct Share
{
	int consumer;
	Output *output;
	List *extents;
} Share;

typedef struct Move
{
	Run *run;
	const Route *route;
	StageInput *inputs; /* by worker */
	bool overlaps;		/* pulls are left to the stage, which runs meanwhile */
	List *pulled;		/* of Share */
	List *sent;			/* likewise, by the coordinator */
} Move;

static StepStats *
stats_of(const Move *move)
{
	return &move->run->state->stats[move->route->step];
}

static void
note_transport(Move *move, Transport transport, const char *reason)
{
	StepStats *stats = stats_of(move);

	stats->transport = Max(stats->transport, transport);
	if (reason != NULL && stats->relay_reason == NULL)
		stats->relay_reason =
			MemoryContextStrdup(GetMemoryChunkContext(move->run->state), reason);
}

static Extent *
whole_part(int spool, int part, int64 size)
{
	Extent *extent = palloc(sizeof(Extent));

	*extent = (Extent){.spool = spool, .part = part, .size = size};
	return extent;
}

static bool
goes_to(const Route *route, const Output *output, int bucket, int consumer)
{
	int place = BUCKET_EVERYWHERE;

	if (route->kind == STEP_SHUFFLE)
		place = list_nth_int(route->bucket_workers, bucket);
	else if (route->kind == STEP_SHARED)
		place = BUCKET_IN_PLACE;

	/* Rows that could stay, but were not made on a consumer, go to the first. */
	if (place == BUCKET_IN_PLACE)
		place = list_member_int(route->workers, output->worker)
					? output->worker
					: linitial_int(route->workers);
	return place == consumer || place == BUCKET_EVERYWHERE;
}

static Share *
find_share(Move *move, Output *output, int consumer, int64 *rows)
{

	Share *share = palloc0(sizeof(Share));

	share->consumer = consumer;
	share->output = output;

	for (int bucket = 0; bucket < list_length(output->buckets); bucket++)
	{
		BucketSize *size = output_bucket(output, bucket);

		if (size->rows == 0 || !goes_to(move->route, output, bucket, consumer))
			continue;
		share->extents = lappend(
			share->extents, whole_part(output->spool.id, bucket, size->stored_bytes));
		*rows += size->rows;
	}
	return share;
}

static void
sort_shares(Move *move, List *outputs, int consumer)
{
	StageInput *input = &move->inputs[consumer];
	ListCell *cell;

	input->step = move->route->step;
	foreach (cell, outputs)
	{
		Output *output = lfirst(cell);
		Share *share = find_share(move, output, consumer, &input->rows);

		if (share->extents == NIL)
			continue;
		if (output->spool.id == 0 || run_worker(move->run, consumer)->is_plain)
			move->sent = lappend(move->sent, share);
		else if (output->worker != consumer)
			move->pulled = lappend(move->pulled, share);
		else
		{
			input->extents = list_concat(input->extents, share->extents);
			note_transport(move, TRANSPORT_DIRECT, NULL);
		}
	}
	stats_of(move)->worker_rows[consumer] += input->rows;
}

static Call *
make_pull_call(Move *move, int consumer)
{
	const Worker *worker = run_worker(move->run, consumer);
	Call *call = control_new_call(worker, REQUEST_PULL, NIL);
	ListCell *cell;

	foreach (cell, move->pulled)
	{
		Share *share = lfirst(cell);
		Pull *pull;

		if (share->consumer != consumer)
			continue;
		pull = palloc(sizeof(Pull));
		pull->link =
			link_name(run_worker(move->run, share->output->worker)->server, LINK_OF_PEER);
		pull->ticket = secret_seal(&handshake_facts(worker)->sealing_key,
								   &share->output->spool.ticket, sizeof(Ticket));
		pull->extents = share->extents;
		call->request.pulls = lappend(call->request.pulls, pull);
		call->owner = lappend(call->owner, share);
	}
	return call;
}

static void
record_pull(Move *move, Share *share, const Pulled *pulled)
{
	StageInput *input = &move->inputs[share->consumer];
	Run *run = move->run;

	if (pulled->failure != NULL)
	{
		note_transport(move, TRANSPORT_RELAY,
					   psprintf("server \"%s\" cannot pull from \"%s\": %s",
								worker_name(run_worker(run, share->consumer)),
								worker_name(run_worker(run, share->output->worker)),
								pulled->failure));
		move->sent = lappend(move->sent, share);
		return;
	}
	note_transport(move, TRANSPORT_DIRECT, NULL);
	input->extents = lappend(input->extents,
							 whole_part(pulled->spool, 0, extents_size(share->extents)));
	run->state->peer_bytes += extents_size(share->extents);
}

static void
pull_shares(Move *move, List *consumers)
{
	List *calls = NIL;
	ListCell *cell;

	if (move->pulled == NIL)
		return;

	/* A cached plan may outlive what the session knew of the workers. */
	handshake_meet(move->run->workers);
	foreach (cell, consumers)
	{
		Call *call = make_pull_call(move, lfirst_int(cell));

		if (call->request.pulls != NIL && move->overlaps)
		{
			move->inputs[lfirst_int(cell)].pulls = call->request.pulls;
			note_transport(move, TRANSPORT_DIRECT, NULL);
		}
		else if (call->request.pulls != NIL)
			calls = lappend(calls, call);
	}
	channel_call(move->run, calls);

	foreach (cell, calls)
	{
		Call *call = lfirst(cell);
		ListCell *share;
		ListCell *pulled;

		wire_require(list_length(call->reply.pulled) == list_length(call->owner));
		forboth (share, (List *) call->owner, pulled, call->reply.pulled)
			record_pull(move, lfirst(share), lfirst(pulled));
	}
}

static char *
coordinator_link(Move *move, int worker)
{
	return link_name(run_worker(move->run, worker)->server, LINK_OF_COORDINATOR);
}

static void
run_transfers(Move *move, List *transfers, List *workers)
{
	char *failure = channel_transfer(move->run, transfers, workers);

	if (transfers != NIL)
		note_transport(move, failure ? TRANSPORT_RELAY : TRANSPORT_DIRECT, failure);
}

/* The extents of an output that the coordinator has to send on, each once. */
static List *
extents_to_download(Move *move, const Output *output)
{
	Bitmapset *seen = NULL;
	List *extents = NIL;
	ListCell *cell;

	foreach (cell, move->sent)
	{
		Share *share = lfirst(cell);
		ListCell *other;

		if (share->output != output || output->spool.id == 0)
			continue;
		foreach (other, share->extents)
		{
			Extent *extent = lfirst(other);

			if (!bms_is_member(extent->part, seen) &&
				output->segments[extent->part] == NIL)
				extents = lappend(extents, extent);
			seen = bms_add_member(seen, extent->part);
		}
	}
	return extents;
}

static void
download_shares(Move *move, List *outputs)
{
	int64 memory = work_mem * INT64CONST(1024) / Max(list_length(outputs), 1);
	List *transfers = NIL;
	List *workers = NIL;
	List *sources = NIL;
	ListCell *cell;
	ListCell *source;

	foreach (cell, outputs)
	{
		Output *output = lfirst(cell);
		List *extents = extents_to_download(move, output);

		if (extents == NIL)
			continue;
		transfers = lappend(
			transfers,
			transfer_download(coordinator_link(move, output->worker), output->spool,
							  extents, spool_create(list_length(extents), memory)));
		workers = lappend_int(workers, output->worker);
		sources = lappend(sources, output);
	}
	run_transfers(move, transfers, workers);

	forboth (cell, transfers, source, sources)
	{
		Transfer *transfer = lfirst(cell);

		for (int i = 0; i < list_length(transfer->extents); i++)
			((Output *) lfirst(source))
				->segments[((Extent *) list_nth(transfer->extents, i))->part] =
				list_make1(spool_segment(transfer->target, i));
	}
}

static List *
segments_for(Move *move, int consumer)
{
	List *segments = NIL;
	ListCell *cell;

	foreach (cell, move->sent)
	{
		Share *share = lfirst(cell);
		ListCell *extent;

		if (share->consumer == consumer)
			foreach (extent, share->extents)
				segments = list_concat(
					segments, share->output->segments[((Extent *) lfirst(extent))->part]);
	}
	return segments;
}

static void
upload_shares(Move *move, List *consumers, int64 inline_limit)
{
	List *calls = NIL;
	List *workers = NIL;
	List *transfers = NIL;
	ListCell *cell;
	ListCell *worker;

	foreach (worker, consumers)
	{
		List *segments = segments_for(move, lfirst_int(worker));
		int64 size = segments_size(segments);
		Call *call;

		if (run_worker(move->run, lfirst_int(worker))->is_plain)
		{
			move->inputs[lfirst_int(worker)].segments = segments;
			note_transport(move, TRANSPORT_TEXT, NULL);
			continue;
		}
		if (size <= inline_limit)
		{
			char *data = palloc(size);

			segments_read(segments, 0, data, size);
			move->inputs[lfirst_int(worker)].blocks = (Bytes){data, (int) size};
			continue;
		}
		call = control_new_call(run_worker(move->run, lfirst_int(worker)), REQUEST_OPEN,
								segments);
		call->request.extent.size = size;
		calls = lappend(calls, call);
		workers = lappend_int(workers, lfirst_int(worker));
	}
	channel_call(move->run, calls);

	forboth (cell, calls, worker, workers)
	{
		Call *call = lfirst(cell);
		StageInput *input = &move->inputs[lfirst_int(worker)];
		Transfer *transfer = transfer_upload(coordinator_link(move, lfirst_int(worker)),
											 call->reply.spool, call->owner);

		transfers = lappend(transfers, transfer);
		input->extents = list_concat(input->extents, transfer->extents);
	}
	run_transfers(move, transfers, workers);
}

/* The coordinator's link is spared: a large broadcast of its own leaves it only once. */
static void
seed_if_large(Move *move, List **outputs, List *workers)
{
	int worker = linitial_int(workers);
	Output *output = *outputs ? linitial(*outputs) : NULL;
	char *failure;

	if (move->route->kind != STEP_BROADCAST || output == NULL ||
		output->worker != COORDINATOR || run_worker(move->run, worker)->is_plain ||
		outputs_size(*outputs).stored_bytes <= (int64) INLINE_BYTES)
		return;
	*outputs = list_make1(seed_broadcast(move->run, output, worker, &failure));
	note_transport(move, failure ? TRANSPORT_RELAY : TRANSPORT_DIRECT, failure);
}

StageInput *
move_to_workers(Run *run, const Route *route, List **produced, List *workers,
				bool overlaps)
{
	Move move = {run, route, palloc0(run_nworkers(run) * sizeof(StageInput)), overlaps};
	List *outputs;
	ListCell *cell;

	seed_if_large(&move, produced, workers);
	outputs = *produced;

	/* A stage may also run where this input has no rows to give. */
	foreach (cell, workers)
		sort_shares(&move,
					list_member_int(route->workers, lfirst_int(cell)) ? outputs : NIL,
					lfirst_int(cell));
	pull_shares(&move, workers);
	download_shares(&move, outputs);
	upload_shares(&move, workers,
				  Min(list_length(outputs) * INLINE_BYTES, CONTROL_CHUNK_BYTES));
	return move.inputs;
}

List *
move_to_coordinator(Run *run, const Route *route, List *outputs)
{
	Move move = {run, route};
	ListCell *cell;

	foreach (cell, outputs)
	{
		Output *output = lfirst(cell);
		int64 *rows = &stats_of(&move)->worker_rows[output->worker];

		move.sent = lappend(move.sent, find_share(&move, output, COORDINATOR, rows));
	}
	download_shares(&move, outputs);
	return segments_for(&move, COORDINATOR);
}
