/*
 * filters.c
 *	  Passes what an exchange learnt of its keys on to the other side of its join: a key
 *	  filter, the shards that cannot match, and for a lookup the keys themselves.
 */
#include "postgres.h"

#include "executor/run.h"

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
prune_shards(Run *run, Step *step, int source, List *summaries)
{
	ListCell *cell;

	foreach (cell, step->inputs)
		prune_shards(run, lfirst(cell), source, summaries);
	if (step->pruned_by != source)
		return;
	run_stats(run, step)->was_filtered = true;
	foreach (cell, step->shards)
		if (!was_hit(summaries, ((ShardSelect *) lfirst(cell))->hit_index))
		{
			step->shards = foreach_delete_current(step->shards, cell);
			run_stats(run, step)->removed++;
		}
}

static Output *
as_output(int worker, SpoolHandle spool, int64 size)
{
	BucketSize *whole = palloc(sizeof(BucketSize));
	Output *part = output_create(worker, list_make1(whole));

	*whole = (BucketSize){1, size, size};
	part->spool = spool;
	return part;
}

/* A writer's part of a large filter, as an output with one row; NULL if it has none. */
static Output *
large_part(const Output *output)
{
	Bytes bits = output->keys.filter;
	Output *part;
	Segment *segment;

	if (output->large_filter.id != 0)
		return as_output(output->worker, output->large_filter, output->large_filter_size);
	if (bits.size <= INLINE_FILTER_BYTES)
		return NULL;
	part = as_output(output->worker, (SpoolHandle){0}, bits.size);
	segment = palloc(sizeof(Segment));
	*segment = (Segment){.data = bits.data, .size = bits.size};
	part->segments[0] = list_make1(segment);
	return part;
}

static void
learn_filter(Run *run, StepRun *progress)
{
	List *small = NIL;
	List *large = NIL;
	int64 nkeys = 0;
	ListCell *cell;

	foreach (cell, progress->outputs)
	{
		Output *output = lfirst(cell);
		Output *part = large_part(output);

		nkeys += output->keys.nkeys;
		if (part != NULL)
			large = lappend(large, part);
		else
			small = lappend(small, &output->keys.filter);
	}
	run->kept = list_concat(run->kept, large);
	if (large == NIL)
		progress->filter = keys_merge_filters(small);
	if (small != NIL)
		return;
	foreach (cell, large)
		if (outputs_size(list_make1(lfirst(cell))).stored_bytes * list_length(large) !=
				outputs_size(large).stored_bytes ||
			!keys_fit_filter(nkeys,
							 outputs_size(large).stored_bytes / list_length(large)))
			return;

	/* The coordinator filters the rows of a plain worker, and does not have the parts. */
	foreach (cell, run->state->plan->workers)
		if (((Worker *) lfirst(cell))->is_plain)
			return;
	progress->filter_parts = large;
}

void
filters_learn(Run *run, const Step *exchange)
{
	StepRun *progress = run_step(run, exchange);
	List *summaries = NIL;
	ListCell *cell;

	foreach (cell, progress->outputs)
	{
		Output *output = lfirst(cell);

		summaries = lappend(summaries, &output->keys);
		run_stats(run, exchange)->removed += output->keys.rows_removed;
	}
	if (exchange->output.keys.filter_bytes > 0)
		learn_filter(run, progress);
	if (exchange->output.keys.probes != NIL)
		prune_shards(run, &run->state->plan->root, exchange->id, summaries);
	if (exchange->key_parameter != 0)
		parameters_set_keys(run, exchange, progress->outputs);
	if (exchange->range_parameter != 0)
	{
		KeyRange range = key_range_empty();

		foreach (cell, summaries)
			key_range_merge(&range, &((KeySummary *) lfirst(cell))->range);
		parameters_set_range(run, exchange, &range);
	}
}

List *
filters_deliver(Run *run, const Step *exchange, List *workers)
{
	List *inputs = NIL;
	ListCell *cell;

	foreach (cell, exchange->output.keys.filters)
	{
		int source = ((KeyFilter *) lfirst(cell))->source;
		ListCell *worker;

		/* Step 0 is none of the plan's, so EXPLAIN does not take these for its rows. */
		Step copy = {.kind = STEP_SHUFFLE,
					 .workers = workers,
					 .bucket_workers = list_make1_int(BUCKET_EVERYWHERE)};

		if (run->steps[source].filter_parts == NIL)
			continue;
		inputs =
			lappend(inputs, move_to_workers(run, &copy, &run->steps[source].filter_parts,
											workers, false));
		foreach (worker, workers)
			((StageInput *) llast(inputs))[lfirst_int(worker)].step = source;
		run_stats(run, exchange)->was_filtered = true;
	}
	return inputs;
}
