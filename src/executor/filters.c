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
		progress->filter = keys_merge_filters(summaries);
	if (exchange->output.keys.probes != NIL)
		prune_shards(run, &run->state->plan->root, exchange->id, summaries);
	if (exchange->key_parameter != 0)
		parameters_set_keys(run, exchange, progress->outputs);
}
