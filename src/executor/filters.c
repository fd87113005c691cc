/*
 * filters.c
 *	  Passes what an exchange learnt of its keys on to the other side of its join: a key
 *	  filter, the shards that cannot match, and for a lookup the keys themselves.
 */
#include "postgres.h"

#include "exchange/slices.h"
#include "executor/channel.h"
#include "executor/early.h"
#include "executor/filters.h"
#include "executor/move.h"
#include "executor/parameters.h"
#include "executor/release.h"
#include "stage/output.h"

static bool
was_hit(List *summaries, int index)
{
	ListCell *cell;

	foreach (cell, summaries)
	{
		List *hits = ((KeySummary *) lfirst(cell))->hits;

		wire_require(index < list_length(hits));
		if (list_nth_int(hits, index))
			return true;
	}
	return false;
}

static void
prune_shards(Run *run, const Step *step, int source, List *summaries)
{
	ListCell *cell;

	foreach (cell, step->inputs)
		prune_shards(run, lfirst(cell), source, summaries);
	if (step->kind != STEP_SHARDS || step_shards(step)->pruned_by != source ||
		early_has_run(run, step))
		return;
	run_stats(run, step)->was_filtered = true;
	foreach (cell, run_step(run, step)->as.shards)
		if (!was_hit(summaries, ((ShardSelect *) lfirst(cell))->hit_index))
		{
			run_step(run, step)->as.shards =
				foreach_delete_current(run_step(run, step)->as.shards, cell);
			run_stats(run, step)->removed++;
		}
}

/* So many slices, each counted as one row. */
static Output *
slices_output(int worker, SpoolHandle spool, int count, int64 filter_size)
{
	BucketSize *slice = palloc(sizeof(BucketSize));
	int64 size = slices_size(filter_size, count);
	List *buckets = NIL;
	Output *output;

	*slice = (BucketSize){1, size, size};
	for (int i = 0; i < count; i++)
		buckets = lappend(buckets, slice);
	output = output_create(worker, buckets);
	output->spool = spool;
	output->large_filter_size = filter_size;
	return output;
}

/* A writer's part of a large filter; NULL if it has none. */
static Output *
large_part(const Output *output, int nslices)
{
	Bytes bits = output->keys.filter;
	Output *part;
	Spool *spool;

	if (output->large_filter.id != 0)
		return slices_output(output->worker, output->large_filter, nslices,
							 output->large_filter_size);
	if (bits.size <= INLINE_FILTER_BYTES)
		return NULL;
	part = slices_output(output->worker, (SpoolHandle){0}, nslices, bits.size);
	spool = spool_create(nslices, PG_INT64_MAX);
	slices_write(spool, bits);
	for (int i = 0; i < nslices; i++)
		part->segments[i] = list_make1(spool_segment(spool, i));
	return part;
}

static void
learn_filter(Run *run, ExchangeRun *progress)
{
	List *small = NIL;
	List *large = NIL;
	int64 nkeys = 0;
	ListCell *cell;

	foreach (cell, progress->outputs)
	{
		Output *output = lfirst(cell);
		Output *part = large_part(output, slices_count(list_length(progress->outputs)));

		nkeys += output->keys.nkeys;
		if (part != NULL)
			large = lappend(large, part);
		else
			small = lappend(small, &output->keys.filter);
	}
	release_outputs(run, large, RELEASE_AT_END);
	if (large == NIL)
		progress->filter = keys_merge_filters(small);
	if (small != NIL)
		return;
	foreach (cell, large)
	{
		int64 size = ((Output *) lfirst(cell))->large_filter_size;

		if (size != ((Output *) linitial(large))->large_filter_size ||
			!keys_fit_filter(nkeys, size))
			return;
	}

	/* The coordinator filters the rows of a plain worker, and does not have the parts. */
	if (run_has_plain_worker(run))
		return;
	progress->filter_parts = large;
	progress->filter_slices = NIL;
}

static const Step *
other_side(const Run *run, const Step *side)
{
	const Step *join = run_step(run, side)->parent;

	Assert(join->kind == STEP_JOIN);
	return step_input(join, step_input(join, 0) == side);
}

void
filters_learn(Run *run, const Step *exchange)
{
	ExchangeRun *progress = run_exchange(run, exchange);
	List *summaries = NIL;
	ListCell *cell;

	foreach (cell, progress->outputs)
	{
		Output *output = lfirst(cell);

		summaries = lappend(summaries, &output->keys);
		run_stats(run, exchange)->removed += output->keys.rows_removed;
	}
	if (step_exchange(exchange)->output.keys.filter_bytes > 0)
		learn_filter(run, progress);
	if (step_exchange(exchange)->output.keys.probes != NIL)
		prune_shards(run, &run->state->plan->root, exchange->id, summaries);
	if (step_exchange(exchange)->key_parameter != 0 &&
		!early_has_run(run, other_side(run, exchange)))
		parameters_set_keys(run, exchange, progress->outputs);
	if (step_exchange(exchange)->range_parameter != 0)
	{
		KeyRange range = key_range_empty();

		foreach (cell, summaries)
			key_range_merge(&range, &((KeySummary *) lfirst(cell))->range);
		parameters_set_range(run, exchange, &range);
	}
}

/* Each of the first writers merges one slice of all the parts. */
static List *
merge_slices(Run *run, List *parts)
{
	const Output *first = linitial(parts);
	int nslices = list_length(first->buckets);
	Route spread = {.kind = STEP_SHUFFLE};
	StageInput *inputs;
	List *calls = NIL;
	List *merged = NIL;
	ListCell *cell;
	ListCell *worker;

	if (list_length(parts) == 1)
		return parts;
	for (int i = 0; i < nslices; i++)
		spread.workers =
			lappend_int(spread.workers, ((Output *) list_nth(parts, i))->worker);
	spread.bucket_workers = spread.workers;
	inputs = move_to_workers(run, &spread, &parts, spread.workers, PULL_BEFORE_STAGE);
	foreach (worker, spread.workers)
	{
		Call *call =
			control_new_call(run_worker(run, lfirst_int(worker)), REQUEST_MERGE, NULL);

		call->request.slices = inputs[lfirst_int(worker)];
		release_input(run, &call->request.slices, lfirst_int(worker), RELEASE_AT_END);
		calls = lappend(calls, call);
	}
	channel_call(run, calls);

	forboth (cell, calls, worker, spread.workers)
		merged = lappend(merged, slices_output(lfirst_int(worker),
											   ((Call *) lfirst(cell))->reply.spool, 1,
											   first->large_filter_size / nslices));
	release_outputs(run, merged, RELEASE_AT_END);
	return merged;
}

List *
filters_deliver(Run *run, const Step *exchange, List *workers)
{
	List *inputs = NIL;
	ListCell *cell;

	foreach (cell, step_exchange(exchange)->output.keys.filters)
	{
		int source = ((KeyFilter *) lfirst(cell))->source;
		ExchangeRun *progress = run_exchange_by_id(run, source);
		ListCell *worker;

		Route copy = {.kind = STEP_SHUFFLE,
					  .workers = workers,
					  .bucket_workers = list_make1_int(BUCKET_EVERYWHERE)};

		if (progress->filter_parts == NIL)
			continue;
		if (progress->filter_slices == NIL)
			progress->filter_slices = merge_slices(run, progress->filter_parts);
		inputs = lappend(inputs, move_to_workers(run, &copy, &progress->filter_slices,
												 workers, PULL_BEFORE_STAGE));
		foreach (worker, workers)
			((StageInput *) llast(inputs))[lfirst_int(worker)].step = source;
		run_stats(run, exchange)->was_filtered = true;
	}
	return inputs;
}
