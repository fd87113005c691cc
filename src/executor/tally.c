/*
 * tally.c
 *	  Adds what a run did to join_opt.stat_joins.
 */
#include "postgres.h"

#include "base/counters.h"
#include "executor/tally.h"
#include "stage/output.h"

static void
count_step(const Run *run, const Step *step, int64 *count)
{
	static const Counter joins[] = {
		[STRATEGY_BROADCAST] = COUNTER_BROADCAST_JOINS,
		[STRATEGY_SHUFFLE] = COUNTER_SHUFFLE_JOINS,
		[STRATEGY_COLOCATED] = COUNTER_COLOCATED_JOINS,
	};
	ListCell *cell;

	if (step->kind == STEP_JOIN)
	{
		count[joins[run_join(run, step)->strategy]]++;
		count[COUNTER_SWITCHES] += run_join(run, step)->surprise != NULL;
	}
	else if (run_cuts_at(run, step) && step->kind != STEP_SHARED &&
			 step_exchange(step)->role != EXCHANGE_ROLE_IN_PLACE)
	{
		BucketSize size = outputs_size(run_exchange(run, step)->outputs);

		count[COUNTER_ROWS_MOVED] += size.rows;
		if (run_kind(run, step) == STEP_BROADCAST)
			count[COUNTER_LARGEST_BROADCAST] =
				Max(count[COUNTER_LARGEST_BROADCAST], size.raw_bytes);
	}
	foreach (cell, step->inputs)
		count_step(run, lfirst(cell), count);
}

void
tally_run(const Run *run)
{
	JoinOptState *state = run->state;
	Counts counts = {{[COUNTER_RUNS] = 1}};
	int64 *count = counts.of;

	/* These three are kept as sums over the scan's runs. */
	static const Counter sums[] = {COUNTER_BYTES_MOVED, COUNTER_COORDINATOR_BYTES,
								   COUNTER_SPILLED_BYTES};

	count_step(run, &state->plan->root, count);
	count[COUNTER_WRITES] = state->write != NULL;
	count[COUNTER_ROWS_WRITTEN] = state->rows_written;
	count[COUNTER_BYTES_MOVED] = state->coordinator_bytes + state->peer_bytes;
	count[COUNTER_COORDINATOR_BYTES] = state->coordinator_bytes;
	for (int i = 0; i < run_nworkers(run); i++)
	{
		count[COUNTER_SPILLED_BYTES] += state->usage[i].spilled_bytes;
		count[COUNTER_PEAK_MEMORY] =
			Max(count[COUNTER_PEAK_MEMORY], state->usage[i].peak_bytes);
	}
	for (size_t i = 0; i < lengthof(sums); i++)
	{
		count[sums[i]] -= state->tallied.of[sums[i]];
		state->tallied.of[sums[i]] += count[sums[i]];
	}
	count[COUNTER_SPILLS] = count[COUNTER_SPILLED_BYTES] > 0;
	counters_add(&counts);
}
