/*
 * early.c
 *	  Runs stages before their turn, so that they take no round of their own.
 *
 * A small stage takes less time than its round trip.  So when one is sent, the other
 * small stages that read no exchange go with it, and their rows wait on the coordinator.
 * A large stage leaves each worker idle until the slowest has finished.  So independent
 * stages of a like size go with it, and a worker that is done with one starts the next.
 * Nothing looks at such rows until their turn, so each decision is made as it would have
 * been.
 *
 * A stage that runs early is a guess, and a wrong guess must do no harm:
 *
 * - Its turn may never come, so it must be unable to raise an error or to need a pending
 *   parameter, and every gate above it must be open.
 * - The estimates may be wrong.  It stops once its rows outgrow a reply or, beside a
 *   large stage, far outgrow the estimate.  It then runs again in its turn.
 * - It does without the keys that a join's first side would have sent it.  That costs
 *   little in a small stage, but the stage's own keys may in turn filter a large one.  So
 *   it does without them only if the whole plan is small.
 */
#include "postgres.h"

#include "executor/early.h"
#include "executor/limits.h"
#include "executor/parameters.h"
#include "executor/release.h"
#include "executor/stage_text.h"
#include "stage/output.h"

/* A worker reads so many rows in about the time that an empty stage takes it. */
#define SMALL_ROWS_PER_WORKER 2000

/* This bounds what one worker sends back in a round. */
#define MAX_EARLY_STAGES 16

/* The guesses beside a large stage may read so many times its rows, all together. */
#define GUESS_RATIO 3

/* One of them is stopped at so many times its expected bytes. */
#define FAR_TOO_LARGE 8

typedef struct SharedRound
{
	Run *run;
	List *jobs;		   /* the first is the one whose turn it is */
	bool is_small;	   /* that one */
	double spare_rows; /* that further stages may read, if it is large */
} SharedRound;

static bool
yields_at_most(const Step *step, double rows)
{
	ListCell *cell;

	foreach (cell, step->inputs)
		if (!yields_at_most(lfirst(cell), rows))
			return false;
	return step->rows <= rows;
}

/* Is everything below this exchange expected to read and to yield few rows? */
static bool
is_small(const Run *run, const Step *exchange)
{
	double rows = (double) SMALL_ROWS_PER_WORKER * run_nworkers(run);

	return step_exchange(exchange)->scanned_rows <= rows &&
		   yields_at_most(exchange, rows);
}

static bool
fits_replies(const Step *exchange)
{
	const Step *top = step_input(exchange, 0);

	return top->bytes <= (double) INLINE_BYTES * list_length(top->workers);
}

static bool
reads_only_shards(const Run *run, List *members)
{
	ListCell *cell;

	foreach (cell, members)
	{
		const Step *step = lfirst(cell);

		if (step_is_exchange(step) || step->kind == STEP_LOCAL ||
			!parameters_gates_are_open(run, step))
			return false;
	}
	return true;
}

static bool
is_below_open_gates(const Run *run, const Step *step)
{
	for (; step != NULL; step = run_step(run, step)->parent)
		if (!parameters_gates_are_open(run, step))
			return false;
	return true;
}

static Bitmapset *
parameters_used(const Run *run, const Step *top)
{
	Bitmapset *used = NULL;
	ListCell *cell;

	foreach (cell, top->workers)
		used =
			bms_join(used, stage_text_parameters(stage_text(run, top, lfirst_int(cell))));
	return used;
}

/* Does the stage below an exchange use the source's keys, in any of the four ways? */
static bool
uses_keys(const Step *exchange, List *members, Bitmapset *parameters, const Step *source)
{
	const ExchangePart *keys = step_exchange(source);
	ListCell *cell;

	foreach (cell, step_exchange(exchange)->output.keys.filters)
		if (((const KeyFilter *) lfirst(cell))->source == source->id)
			return true;
	foreach (cell, members)
		if (((const Step *) lfirst(cell))->kind == STEP_SHARDS &&
			step_shards(lfirst(cell))->pruned_by == source->id)
			return true;
	return bms_is_member(keys->range_parameter, parameters) ||
		   bms_is_member(keys->key_parameter, parameters);
}

static bool
awaits_keys(const Run *run, const Step *exchange, List *members, Bitmapset *parameters)
{
	for (int id = 1; id <= run->state->plan->nsteps; id++)
	{
		const Step *source = run->steps[id].step;

		if (step_is_exchange(source) && run_exchange(run, source)->outputs == NIL &&
			uses_keys(exchange, members, parameters, source))
			return true;
	}
	return false;
}

/*
 * Does another broadcast of the same rows have them already, or get them in this round?
 */
static bool
can_reuse(const Run *run, const Step *exchange, List *jobs)
{
	int reuse_id = step_exchange(exchange)->reuse_id;
	ListCell *cell;

	if (reuse_id == 0)
		return false;
	foreach (cell, jobs)
		if (step_exchange(((StageJob *) lfirst(cell))->exchange)->reuse_id == reuse_id)
			return true;
	return run_exchange_by_id(run, reuse_id)->reusable_outputs != NIL;
}

static bool
feeds_broadcast(const Run *run, const Step *step)
{
	for (; step != NULL; step = run_step(run, step)->parent)
		if (run_cuts_at(run, step) && run_kind(run, step) == STEP_BROADCAST)
			return true;
	return false;
}

/* No large stage may use up the timeout of a broadcast that it has no part in. */
static bool
suits_round(const SharedRound *round, const Step *step)
{
	const Run *run = round->run;
	const Step *leader = ((StageJob *) linitial(round->jobs))->exchange;

	if (round->is_small)
		return is_small(run, step) && fits_replies(step);
	return step_exchange(step)->scanned_rows <= round->spare_rows &&
		   yields_at_most(step, round->spare_rows) &&
		   (run_kind(run, step) == STEP_BROADCAST) == feeds_broadcast(run, leader) &&
		   feeds_broadcast(run, step) == feeds_broadcast(run, leader);
}

static bool
may_run_early(const SharedRound *round, const Step *step)
{
	const Run *run = round->run;
	List *members;
	Bitmapset *parameters;

	if (!step_is_exchange(step) || step->kind == STEP_SHARED ||
		run_exchange(run, step)->state != EXCHANGE_WAITING ||
		run_exchange(run, step)->ran_in_vain || step_exchange(step)->may_fail ||
		!suits_round(round, step) || can_reuse(run, step, round->jobs))
		return false;

	members = run_stage_members(run, step_input(step, 0));
	if (!reads_only_shards(run, members) || !is_below_open_gates(run, step))
		return false;

	parameters = parameters_used(run, step_input(step, 0));
	return !parameters_are_pending(run, parameters) &&
		   (is_small(run, &run->state->plan->root) ||
			!awaits_keys(run, step, members, parameters));
}

static void
add_early_jobs(SharedRound *round)
{
	const Run *run = round->run;

	for (int id = 1; id <= run->state->plan->nsteps; id++)
	{
		const Step *step = run->steps[id].step;
		StageJob *job;

		if (list_length(round->jobs) > MAX_EARLY_STAGES)
			break;
		if (!may_run_early(round, step))
			continue;
		job = palloc(sizeof(StageJob));
		*job = (StageJob){step, (int64) INLINE_BYTES};
		if (!round->is_small)
			job->limit += (int64) (FAR_TOO_LARGE * step_input(step, 0)->bytes);
		round->jobs = lappend(round->jobs, job);
		round->spare_rows -= step_exchange(step)->scanned_rows;
	}
}

/* A small query leaves the workers nothing that would take a round to release. */
static bool
can_be_kept(const SharedRound *round, const StageJob *job)
{
	ListCell *cell;

	foreach (cell, job->outputs)
	{
		Output *output = lfirst(cell);

		if (outputs_size(list_make1(output)).raw_bytes > job->limit ||
			(round->is_small && (output->spool.id != 0 || output->large_filter.id != 0)))
			return false;
	}
	return true;
}

static void
discard(Run *run, const Step *exchange, List *outputs)
{
	ListCell *cell;

	run_exchange(run, exchange)->ran_in_vain = true;
	release_outputs(run, outputs, RELEASE_SOON);
	foreach (cell, outputs)
	{
		const Output *output = lfirst(cell);

		release_spool(run, output->worker, output->large_filter.id,
					  output->large_filter_size, RELEASE_SOON);
	}
}

static void
keep_for_its_turn(Run *run, const StageJob *job)
{
	int reuse_id = step_exchange(job->exchange)->reuse_id;

	run_set_state(run, job->exchange, EXCHANGE_EARLY);
	run_exchange(run, job->exchange)->early_outputs = job->outputs;
	if (reuse_id != 0)
		run_exchange_by_id(run, reuse_id)->reusable_outputs = job->outputs;
}

static void
run_jobs(void *argument)
{
	SharedRound *round = argument;

	stage_run_on_workers(round->run, round->jobs);
}

/* An early broadcast is as much under join_opt.broadcast_timeout as any other. */
static void
run_round(SharedRound *round)
{
	ListCell *cell;

	for_each_from (cell, round->jobs, 1)
	{
		const Step *exchange = ((StageJob *) lfirst(cell))->exchange;

		if (run_kind(round->run, exchange) == STEP_BROADCAST)
		{
			limits_run_broadcast(run_jobs, round,
								 &run_exchange(round->run, exchange)->broadcast_ms);
			return;
		}
	}
	run_jobs(round);
}

void
early_run_beside(Run *run, StageJob *job)
{
	SharedRound round = {run, list_make1(job), is_small(run, job->exchange),
						 GUESS_RATIO * step_exchange(job->exchange)->scanned_rows};
	ListCell *cell;

	/*
	 * A plain worker takes a round trip for each stage in any case.  A run for the first
	 * rows is meant to leave most of its work undone.
	 */
	if (!run_has_plain_worker(run) && (round.is_small || run->exchange_limit == 0))
		add_early_jobs(&round);
	run_round(&round);

	for_each_from (cell, round.jobs, 1)
	{
		const StageJob *early = lfirst(cell);

		if (can_be_kept(&round, early))
			keep_for_its_turn(run, early);
		else
			discard(run, early->exchange, early->outputs);
	}
}

void
early_release_unused(Run *run)
{
	for (int id = 1; id <= run->state->plan->nsteps; id++)
	{
		const Step *step = run->steps[id].step;

		if (step_is_exchange(step) && run_exchange(run, step)->outputs == NIL)
			discard(run, step, run_exchange(run, step)->early_outputs);
	}
}

bool
early_has_run(const Run *run, const Step *step)
{
	while (!run_cuts_at(run, step))
		step = run_step(run, step)->parent;
	return run_exchange(run, step)->state == EXCHANGE_EARLY;
}
