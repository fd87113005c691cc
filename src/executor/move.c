/*
 * move.c
 *	  Gets an exchange's buckets from their producers to their consumers.
 *
 * A worker's own buckets stay where they are.  It pulls the others from its peers, if
 * they are large enough to be worth the connections; pulls.c sees to that.  All else goes
 * over the control channel: the coordinator downloads what is small or could not be
 * pulled, and uploads it along with its own rows and those that came in a stage's reply.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/compat.h"
#include "exchange/digest.h"
#include "executor/channel.h"
#include "executor/move.h"
#include "executor/pulls.h"
#include "remote/transfer.h"
#include "stage/output.h"

/* Some buckets of an output, on their way to the coordinator. */
typedef struct Download
{
	Output *output;
	Bitmapset *buckets;
	Transfer *transfer;
} Download;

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

/* Adds the share's rows to *rows. */
static Share *
find_share(Move *move, Output *output, int consumer, int64 *rows)
{
	Share *share = palloc(sizeof(Share));

	*share = (Share){move, consumer, output};
	for (int bucket = 0; bucket < list_length(output->buckets); bucket++)
	{
		BucketSize *size = output_bucket(output, bucket);

		if (size->rows == 0 || !goes_to(move->route, output, bucket, consumer))
			continue;
		share->buckets = lappend_int(share->buckets, bucket);
		share->extents = output_add_extent(output, bucket, share->extents);
		*rows += size->rows;
	}
	return share;
}

/*
 * Settles a consumer's shares that it has already, or that only the coordinator can send.
 * Returns the others, which it could pull.
 */
static List *
sort_shares(Move *move, int consumer)
{
	StageInput *input = &move->inputs[consumer];
	List *pullable = NIL;
	ListCell *cell;

	/* A stage may also run on a worker to which this input gives no rows. */
	input->step = move->route->step;
	if (!list_member_int(move->route->workers, consumer))
		return NIL;
	foreach (cell, *move->outputs)
	{
		Output *output = lfirst(cell);
		Share *share = find_share(move, output, consumer, &input->rows);

		if (share->extents == NIL)
			continue;
		if (output->spool.id == 0 || run_worker(move->run, consumer)->is_plain)
			move->sent = lappend(move->sent, share);
		else if (output->worker != consumer)
			pullable = lappend(pullable, share);
		else
			input->extents = list_concat(input->extents, share->extents);
	}
	stats_of(move)->worker_rows[consumer] += input->rows;
	return pullable;
}

static void
record_pull(Share *share)
{
	Move *move = share->move;
	StageInput *input = &move->inputs[share->consumer];
	int64 size = extents_size(share->extents);

	if (share->pull != NULL)
		input->pulls = lappend(input->pulls, share->pull);
	else if (share->spool != 0)
	{
		input->extents =
			extents_append(input->extents, (Extent){share->spool, .size = size});
		move->run->state->peer_bytes += size;
	}
	else
		move->sent = lappend(move->sent, share);

	if (share->failure != NULL)
		note_transport(move, TRANSPORT_RELAY, share->failure);
	else if (share->pull != NULL || share->spool != 0)
		note_transport(move, TRANSPORT_DIRECT, NULL);
}

/* Returns the buckets of an output that the coordinator must send on, but lacks. */
static Bitmapset *
buckets_to_download(Move *move, const Output *output)
{
	Bitmapset *buckets = NULL;
	ListCell *cell;
	ListCell *bucket;

	foreach (cell, move->sent)
	{
		Share *share = lfirst(cell);

		if (share->output != output || output->spool.id == 0)
			continue;
		foreach (bucket, share->buckets)
			if (output->segments[lfirst_int(bucket)] == NIL)
				buckets = bms_add_member(buckets, lfirst_int(bucket));
	}
	return buckets;
}

/* Returns NULL if the coordinator needs nothing more of this output. */
static Download *
plan_download(Move *move, Output *output)
{
	int64 memory = work_mem * INT64CONST(1024) / list_length(*move->outputs);
	Bitmapset *buckets = buckets_to_download(move, output);
	List *extents = NIL;
	Download *download;

	if (buckets == NULL)
		return NULL;
	foreach_member (bucket, buckets)
		extents = output_add_extent(output, bucket, extents);

	/* This much memory is no burden, since a round holds more of each output anyway. */
	memory = Max(memory, (int64) CONTROL_CHUNK_BYTES);
	download = palloc(sizeof(Download));
	*download =
		(Download){output, buckets, transfer_download(extents, spool_create(1, memory))};
	return download;
}

static void
finish_download(const Download *download)
{
	Segment *whole = spool_segment(download->transfer->target, 0);
	int64 offset = 0;

	foreach_member (bucket, download->buckets)
	{
		int64 size = output_bucket(download->output, bucket)->stored_bytes;

		download->output->segments[bucket] =
			list_make1(segment_slice(whole, offset, size));
		offset += size;
	}
}

static void
download_shares(Run *run, List *moves)
{
	List *downloads = NIL;
	List *transfers = NIL;
	List *workers = NIL;
	ListCell *cell;
	ListCell *output;

	foreach (cell, moves)
		foreach (output, *((Move *) lfirst(cell))->outputs)
		{
			Download *download = plan_download(lfirst(cell), lfirst(output));

			if (download == NULL)
				continue;
			downloads = lappend(downloads, download);
			transfers = lappend(transfers, download->transfer);
			workers = lappend_int(workers, download->output->worker);
		}
	channel_transfer(run, transfers, workers);
	foreach (cell, downloads)
		finish_download(lfirst(cell));
}

static List *
segments_for(Move *move, int consumer)
{
	List *segments = NIL;
	ListCell *cell;
	ListCell *bucket;
	ListCell *segment;

	foreach (cell, move->sent)
	{
		Share *share = lfirst(cell);

		if (share->consumer != consumer)
			continue;
		foreach (bucket, share->buckets)
			foreach (segment, share->output->segments[lfirst_int(bucket)])
				segments = segments_append(segments, lfirst(segment));
	}
	return segments;
}

/*
 * Puts few enough rows into the stage's request, or returns a call that opens an inbox.
 */
static Call *
prepare_upload(Move *move, int consumer)
{
	StageInput *input = &move->inputs[consumer];
	List *segments = segments_for(move, consumer);
	int64 size = segments_size(segments);
	Call *call;

	if (run_worker(move->run, consumer)->is_plain)
	{
		input->segments = segments;
		note_transport(move, TRANSPORT_TEXT, NULL);
		return NULL;
	}
	if (size <= (int64) CONTROL_CHUNK_BYTES)
	{
		char *data = palloc(size);

		segments_read(segments, 0, data, size);
		input->blocks = (Bytes){data, (int) size};
		return NULL;
	}
	call = control_new_call(run_worker(move->run, consumer), REQUEST_OPEN, move);
	call->request.extent.size = size;
	return call;
}

static void
upload_shares(Run *run, List *moves, List *consumers)
{
	List *calls = NIL;
	List *workers = NIL;
	List *transfers = NIL;
	ListCell *cell;
	ListCell *worker;

	foreach (cell, moves)
		foreach (worker, consumers)
		{
			Call *call = prepare_upload(lfirst(cell), lfirst_int(worker));

			if (call == NULL)
				continue;
			calls = lappend(calls, call);
			workers = lappend_int(workers, lfirst_int(worker));
		}
	channel_call(run, calls);

	forboth (cell, calls, worker, workers)
	{
		Call *call = lfirst(cell);
		Move *move = call->owner;
		StageInput *input = &move->inputs[lfirst_int(worker)];
		Transfer *transfer =
			transfer_upload(call->reply.spool.id, segments_for(move, lfirst_int(worker)));

		transfers = lappend(transfers, transfer);
		input->extents = list_concat(input->extents, transfer->extents);
	}
	channel_transfer(run, transfers, workers);
}

/* Returns the blocks that the worker lacks, and whatever lies past the last digest. */
static List *
missing_ranges(const Call *open)
{
	List *digests = open->request.digests;
	BlockDigest *last = llast(digests);
	int64 end = last->offset + last->size;
	int inbox = open->reply.spool.id;
	List *extents = NIL;
	ListCell *cell;

	foreach (cell, open->reply.missing)
	{
		BlockDigest *block;

		wire_require(lfirst_int(cell) < list_length(digests));
		block = list_nth(digests, lfirst_int(cell));
		extents = extents_append(extents, (Extent){inbox, 0, block->offset, block->size});
	}
	return extents_append(extents,
						  (Extent){inbox, 0, end, open->request.extent.size - end});
}

/*
 * Uploads a broadcast to one worker, and returns the copy there.  Blocks that this worker
 * still has from an earlier broadcast are not sent at all.
 */
static Output *
seed_broadcast(Run *run, const Output *output, int worker)
{
	Call *open = channel_new_call(run, worker, REQUEST_OPEN, NULL);
	BucketSize *total = palloc(sizeof(BucketSize));
	Output *seeded = output_create(worker, list_make1(total));
	Transfer *transfer;
	Call *cache;

	*total = outputs_size(list_make1(unconstify(Output *, output)));
	for (int bucket = 0; bucket < list_length(output->buckets); bucket++)
		seeded->segments[0] = list_concat(seeded->segments[0], output->segments[bucket]);

	open->request.extent.size = total->stored_bytes;
	open->request.digests = digest_blocks(seeded->segments[0]);
	channel_call(run, list_make1(open));

	transfer = transfer_upload(open->reply.spool.id, seeded->segments[0]);
	transfer->extents = missing_ranges(open);
	channel_transfer(run, list_make1(transfer), list_make1_int(worker));

	cache = channel_new_call(run, worker, REQUEST_CACHE, NULL);
	cache->request.extent.spool = open->reply.spool.id;
	channel_call(run, list_make1(cache));
	seeded->spool = open->reply.spool;
	return seeded;
}

/*
 * The coordinator sends a large broadcast of its own only once, for the others to pull.
 */
static void
seed_if_large(Move *move, int worker)
{
	Output *output = *move->outputs != NIL ? linitial(*move->outputs) : NULL;
	int64 small =
		Max(join_opt_settings.direct_threshold * INT64CONST(1024), (int64) INLINE_BYTES);

	if (move->route->kind == STEP_BROADCAST && output != NULL &&
		output->worker == COORDINATOR && !run_worker(move->run, worker)->is_plain &&
		outputs_size(*move->outputs).stored_bytes > small)
		*move->outputs = list_make1(seed_broadcast(move->run, output, worker));
}

/* Rows that all stay where they were spooled use no channel, which counts as direct. */
static void
note_if_unmoved(Move *move)
{
	for (int worker = 0; worker < run_nworkers(move->run); worker++)
		if (move->sent == NIL && move->inputs[worker].extents != NIL)
			note_transport(move, TRANSPORT_DIRECT, NULL);
}

void
move_together(Run *run, List *moves, List *workers, PullTime time)
{
	List *pullable = NIL;
	ListCell *cell;
	ListCell *worker;

	foreach (cell, moves)
	{
		Move *move = lfirst(cell);

		move->run = run;
		move->inputs = palloc0(run_nworkers(run) * sizeof(StageInput));
		seed_if_large(move, linitial_int(workers));
		foreach (worker, workers)
			pullable = list_concat(pullable, sort_shares(move, lfirst_int(worker)));
	}
	if (pullable != NIL && (time == PULL_AGAIN || pulls_are_worthwhile(run, pullable)))
		pulls_arrange(run, pullable, time == PULL_DURING_STAGE);
	foreach (cell, pullable)
		record_pull(lfirst(cell));
	foreach (cell, moves)
		note_if_unmoved(lfirst(cell));
	download_shares(run, moves);
	upload_shares(run, moves, workers);
}

StageInput *
move_to_workers(Run *run, const Route *route, List **outputs, List *workers,
				PullTime time)
{
	Move move = {route, outputs};

	move_together(run, list_make1(&move), workers, time);
	return move.inputs;
}

List *
move_to_coordinator(Run *run, const Route *route, List *outputs)
{
	Move move = {route, &outputs, .run = run};
	ListCell *cell;

	foreach (cell, outputs)
	{
		Output *output = lfirst(cell);
		int64 *rows = &stats_of(&move)->worker_rows[output->worker];

		move.sent = lappend(move.sent, find_share(&move, output, COORDINATOR, rows));
	}
	download_shares(run, list_make1(&move));
	return segments_for(&move, COORDINATOR);
}
