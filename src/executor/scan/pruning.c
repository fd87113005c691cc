/*
 * pruning.c
 *	  Drops the shards that parameters and stable expressions rule out, and their workers.
 *
 * For such a table the plan has an Append with an empty child for each shard.  It is
 * never run.  PostgreSQL prunes it as it would the stock plan's, and we see what is left.
 *
 * A worker that has no shard left may be down, so it must get no shuffled rows either.
 * Another takes over all of its buckets.  Rows that would have met on the one then meet
 * on the other, which is all that a plan relies on.
 */
#include "postgres.h"

#include "executor/scan/pruning.h"

static bool
was_kept(const AppendState *append, int position)
{
	const Plan *child =
		list_nth(((const Append *) append->ps.plan)->appendplans, position);

	for (int i = 0; i < append->as_nplans; i++)
		if (append->appendplans[i]->plan == child)
			return true;
	return false;
}

/* Adds to *needed the workers that have something to read. */
static void
prune_shards(JoinOptState *state, Step *step, Bitmapset **needed)
{
	const PlanState *append = state->locals[step->id].plan;
	List *kept = NIL;
	ListCell *cell;

	foreach (cell, step->inputs)
		prune_shards(state, lfirst(cell), needed);
	foreach (cell, step->kind == STEP_SHARED ? step->workers : NIL)
		*needed = bms_add_member(*needed, lfirst_int(cell));
	if (step->kind != STEP_SHARDS || OidIsValid(step->as.shards.master))
		return;

	foreach (cell, step->as.shards.selects)
		if (append == NULL || !IsA(append, AppendState) ||
			was_kept((const AppendState *) append, foreach_current_index(cell)))
		{
			kept = lappend(kept, lfirst(cell));
			*needed = bms_add_member(*needed, ((ShardSelect *) lfirst(cell))->worker);
		}
	state->stats[step->id].was_filtered = append != NULL;
	state->stats[step->id].removed =
		list_length(step->as.shards.selects) - list_length(kept);
	step->as.shards.selects = kept;
}

/* Each of the step's workers reads the replica that it has. */
static void
reassign_replicas(Step *step)
{
	const ShardSelect *model = linitial(step->as.shards.selects);
	ListCell *cell;

	step->as.shards.selects = NIL;
	foreach (cell, step->workers)
	{
		ShardSelect *select =
			memcpy(palloc(sizeof(ShardSelect)), model, sizeof(ShardSelect));

		select->worker = lfirst_int(cell);
		step->as.shards.selects = lappend(step->as.shards.selects, select);
	}
}

static void
reassign(Step *step, const int *successors)
{
	List *workers = NIL;
	ListCell *cell;

	foreach (cell, step->inputs)
		reassign(lfirst(cell), successors);
	foreach (cell, step->workers)
		workers = list_append_unique_int(workers, successors[lfirst_int(cell)]);
	step->workers = workers;
	if (step->kind == STEP_SHARDS && OidIsValid(step->as.shards.master))
		reassign_replicas(step);
	foreach (cell, step_is_exchange(step) ? step->as.exchange.bucket_workers : NIL)
		if (lfirst_int(cell) >= 0)
			lfirst_int(cell) = successors[lfirst_int(cell)];
}

void
pruning_apply(JoinOptState *state, StagePlan *plan)
{
	int *successors = palloc(plan->nreaders * sizeof(int));
	Bitmapset *needed = NULL;
	int next = -1;

	prune_shards(state, &plan->root, &needed);

	/* Others count on where the rows of a shared plan, or the changes of a write, lie. */
	if (plan->is_shared || state->write != NULL)
		return;

	/* Even with no shard left, an aggregate or an outer join needs a place to run. */
	if (needed == NULL)
		needed = bms_make_singleton(0);
	for (int worker = 0; worker < plan->nreaders; worker++)
	{
		successors[worker] = worker;
		if (bms_is_member(worker, needed))
			continue;
		next = bms_next_member(needed, bms_next_member(needed, next) < 0 ? -1 : next);
		successors[worker] = next;
		((Worker *) list_nth(plan->workers, worker))->is_spared = true;
	}
	reassign(&plan->root, successors);
}
