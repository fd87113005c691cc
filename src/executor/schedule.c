/*
 * schedule.c
 *	  Runs a plan's stages, inputs first.
 *
 * To produce an exchange, we prepare the stage below it, which produces the exchanges
 * that this stage reads, and then run the stage.  Each exchange thus has its turn in a
 * walk of the tree, and whatever is decided in that turn knows the true sizes of all that
 * came before.  At a join, adapt.c chooses the order of the walk.  A stage may have run
 * before its turn (see early.c), but its rows are looked at only when that comes.
 *
 * Rows stay with their producers until the stage that reads them is about to run, or is
 * running.  run_state.h has the states of an exchange, and why nothing can deadlock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "executor/adapt.h"
#include "executor/early.h"
#include "executor/filters.h"
#include "executor/limits.h"
#include "executor/move.h"
#include "executor/parameters.h"
#include "executor/release.h"
#include "executor/run_stage.h"
#include "executor/schedule.h"
#include "executor/tally.h"
#include "stage/output.h"

typedef struct Production
{
	Run *run;
	StageJob job;
} Production;

static const Route *
route_of_result(const Run *run)
{
	return &run_exchange(run, &run->state->plan->root)->route;
}

/*
 * Keeps the result of a shared plan for its readers.  A cursor outlives a savepoint that
 * it is read in, and the workers' spools do not, so in that case the rows come here.
 */
static void
keep_outputs(Run *run, List *outputs)
{
	JoinOptState *state = run->state;
	ListCell *cell;

	if (IsSubTransaction() && GetCurrentSubTransactionId() != state->subtransaction)
	{
		(void) move_to_coordinator(run, route_of_result(run), outputs);
		release_outputs(run, outputs, RELEASE_SOON);
		foreach (cell, outputs)
			((Output *) lfirst(cell))->spool.id = 0;
	}
	state->kept_outputs = outputs;
}

List *
schedule_produce_result(Run *run)
{
	JoinOptState *state = run->state;
	const Step *root = &state->plan->root;

	/* A shared plan runs once, for its first reader. */
	if (state->kept_outputs != NIL)
		return state->kept_outputs;

	state->last_run = run;
	(void) schedule_produce(run, root);
	if (state->plan->is_shared)
	{
		keep_outputs(run, run_exchange(run, root)->outputs);
		tally_run(run);
	}
	return run_exchange(run, root)->outputs;
}

/* Returns the outputs of a CTE's plan, with its workers numbered as in ours. */
static List *
borrow_outputs(Run *run, const Step *step)
{
	JoinOptState *cte = list_nth(run->state->css.ss.ps.state->es_subplanstates,
								 step_exchange(step)->cte_plan - 1);
	MemoryContext caller = MemoryContextSwitchTo(cte->run_context);
	Run *cte_run = run_create(cte);
	List *outputs;
	List *borrowed = NIL;
	ListCell *cell;

	if (cte->kept_outputs == NIL)
		parameters_start(cte_run);
	outputs = schedule_produce_result(cte_run);
	release_finish(cte_run);
	MemoryContextSwitchTo(caller);
	foreach (cell, outputs)
	{
		Output *output = memcpy(palloc(sizeof(Output)), lfirst(cell), sizeof(Output));
		const Worker *producer = run_worker(cte_run, output->worker);

		output->worker = 0;
		while (run_worker(run, output->worker)->server != producer->server ||
			   run_worker(run, output->worker)->user != producer->user)
			output->worker++;
		borrowed = lappend(borrowed, output);
	}
	return borrowed;
}

/* Sets the job's outputs, and runs its stage only if the rows are not there yet. */
static void
obtain_outputs(void *argument)
{
	Run *run = ((Production *) argument)->run;
	StageJob *job = &((Production *) argument)->job;
	const Step *exchange = job->exchange;
	int reuse_id = step_exchange(exchange)->reuse_id;

	if (exchange->kind == STEP_SHARED)
		job->outputs = borrow_outputs(run, exchange);
	else if (reuse_id != 0 && run_exchange_by_id(run, reuse_id)->reusable_outputs != NIL)
		job->outputs = run_exchange_by_id(run, reuse_id)->reusable_outputs;
	else if (run_exchange(run, exchange)->early_outputs != NIL)
		job->outputs = run_exchange(run, exchange)->early_outputs;
	else if (step_input(exchange, 0)->kind == STEP_LOCAL)
		stage_run_local(run, job);
	else
	{
		schedule_prepare(run, step_input(exchange, 0));
		early_run_beside(run, job);
	}
	if (reuse_id != 0)
		run_exchange_by_id(run, reuse_id)->reusable_outputs = job->outputs;
}

/* Others may need the whole of a broadcast that is reused. */
static int64
size_to_stop_at(const Run *run, const Step *exchange)
{
	const ExchangePart *planned = step_exchange(exchange);

	return planned->may_stop && planned->reuse_id == 0 ? run->exchange_limit : 0;
}

static BucketSize
produce(Run *run, const Step *exchange, int64 limit)
{
	int64 stop = size_to_stop_at(run, exchange);
	Production production = {
		run, {exchange, stop > 0 && (limit == 0 || stop < limit) ? stop : limit}};
	ListCell *cell;
	StepStats *stats = run_stats(run, exchange);
	ExchangeRun *progress = run_exchange(run, exchange);
	BucketSize size;

	check_stack_depth();
	run_set_state(run, exchange, EXCHANGE_PRODUCING);
	if (run_kind(run, exchange) == STEP_BROADCAST)
		limits_run_broadcast(obtain_outputs, &production, &progress->broadcast_ms);
	else
		obtain_outputs(&production);
	progress->outputs = production.job.outputs;
	run_set_state(run, exchange, EXCHANGE_PRODUCED);

	foreach (cell, stop > 0 ? progress->outputs : NIL)
		run->was_cut_short |= outputs_size(list_make1(lfirst(cell))).raw_bytes > stop;
	size = outputs_size(progress->outputs);
	stats->ran = true;
	stats->rows += size.rows;
	stats->bytes += size.raw_bytes;
	filters_learn(run, exchange);
	return size;
}

BucketSize
schedule_produce(Run *run, const Step *exchange)
{
	return produce(run, exchange, 0);
}

BucketSize
schedule_produce_broadcast(Run *run, const Step *exchange)
{
	int64 others = run_other_broadcast_bytes(run, exchange);
	int64 room = join_opt_settings.max_broadcast_size * INT64CONST(1024) - others;
	BucketSize size = produce(run, exchange, Max(room, 0) + 1);

	/* A producer that stopped at the limit is past it, so its rows are never used. */
	limits_check_broadcast_size(others + size.raw_bytes);
	return size;
}

static void
prepare_exchange(Run *run, const Step *exchange)
{
	if (run_exchange(run, exchange)->state == EXCHANGE_BYPASSED)
	{
		const Step *input = step_input(exchange, 0);

		schedule_prepare(run, input);

		/* A join that had to leave its place sends its rows back there. */
		if (step_exchange(exchange)->role != EXCHANGE_ROLE_RESTORING ||
			run_join(run, input)->strategy != STRATEGY_SHUFFLE)
			return;
		run_set_state(run, exchange, EXCHANGE_WAITING);
	}
	if (run_kind(run, exchange) == STEP_BROADCAST)
		(void) schedule_produce_broadcast(run, exchange);
	else
		(void) schedule_produce(run, exchange);
}

void
schedule_prepare(Run *run, const Step *step)
{
	ListCell *cell;

	/* We come here again if an exchange above was bypassed, and is needed after all. */
	if (run_step(run, step)->is_prepared)
		return;
	run_step(run, step)->is_prepared = true;

	/* Nothing runs below a false gate, just as below PostgreSQL's one-time filter. */
	if (!parameters_open_gates(run, step))
		run_set_empty(run, step);
	else if (step->kind == STEP_JOIN)
		adapt_join(run, step);
	else if (step_is_exchange(step))
		prepare_exchange(run, step);
	else
		foreach (cell, step->inputs)
			schedule_prepare(run, lfirst(cell));
}

void
schedule_release(JoinOptState *state)
{
	Run *run;

	if (state->kept_outputs == NIL)
		return;
	run = run_create(state);
	release_outputs(run, state->kept_outputs, RELEASE_SOON);
	release_finish(run);
}
