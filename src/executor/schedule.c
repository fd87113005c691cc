/*
 * schedule.c
 *	  Runs a plan's stages, inputs first.
 *
 * A stage starts only when its inputs lie complete on its workers, so no worker ever
 * waits for another, and nothing can deadlock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/plancache.h"

#include "executor/run.h"
#include "remote/handshake.h"

typedef struct Filling
{
	Run *run;
	Step *exchange;
	int64 limit;
} Filling;

void
run_add_time(Run *run, const Step *step, instr_time start)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	INSTR_TIME_SUBTRACT(now, start);
	run_stats(run, step)->milliseconds += INSTR_TIME_GET_MILLISEC(now);
}

static Run
start_run(JoinOptState *state)
{
	return (Run){.state = state,
				 .steps = palloc0((state->plan->nsteps + 1) * sizeof(StepRun)),
				 .to_release =
					 palloc0(list_length(state->plan->workers) * sizeof(List *))};
}

StagePlan *
schedule_unpack_plan(const JoinOptState *state)
{
	CustomScan *scan = (CustomScan *) state->css.ss.ps.plan;
	StagePlan *plan =
		stage_plan_unpack(list_nth(scan->custom_private, SCAN_PRIVATE_PLAN));
	ListCell *cell;

	foreach (cell, plan->workers)
		if (!OidIsValid(((Worker *) lfirst(cell))->user))
			((Worker *) lfirst(cell))->user = state->user;
	return plan;
}

/* A cursor outlives a savepoint that it is read in, and the workers' spools do not. */
static void
keep_outputs(Run *run, List *outputs)
{
	JoinOptState *state = run->state;
	ListCell *cell;

	if (IsSubTransaction() && GetCurrentSubTransactionId() != state->subtransaction)
	{
		(void) move_to_coordinator(run, &state->plan->root, outputs);
		outputs_release(run, outputs);
		foreach (cell, outputs)
			((Output *) lfirst(cell))->spool.id = 0;
	}
	state->kept_outputs = outputs;
}

/* Runs all stages of a plan but the gather, unless it is shared and has run. */
static List *
produce_result(Run *run)
{
	JoinOptState *state = run->state;

	if (state->kept_outputs != NIL)
		return state->kept_outputs;

	/* Adapting changes the plan, so each run has its own. */
	state->plan = schedule_unpack_plan(state);
	parameters_start(run);
	schedule_fill(run, &state->plan->root, 0);
	if (state->plan->is_shared)
	{
		keep_outputs(run, run_step(run, &state->plan->root)->outputs);
		tally_run(run);
	}
	return run_step(run, &state->plan->root)->outputs;
}

/* The outputs of a CTE's plan, with its workers numbered as in ours. */
static List *
borrow_outputs(Run *run, const Step *step)
{
	JoinOptState *cte =
		list_nth(run->state->css.ss.ps.state->es_subplanstates, step->cte_plan - 1);
	MemoryContext caller = MemoryContextSwitchTo(cte->run_context);
	Run cte_run = start_run(cte);
	List *outputs = produce_result(&cte_run);
	List *borrowed = NIL;
	ListCell *cell;

	channel_release_all(&cte_run);
	MemoryContextSwitchTo(caller);
	foreach (cell, outputs)
	{
		Output *output = memcpy(palloc(sizeof(Output)), lfirst(cell), sizeof(Output));
		const Worker *holder = run_worker(&cte_run, output->worker);

		output->worker = 0;
		while (run_worker(run, output->worker)->server != holder->server ||
			   run_worker(run, output->worker)->user != holder->user)
			output->worker++;
		borrowed = lappend(borrowed, output);
	}
	return borrowed;
}

static void
produce(void *argument)
{
	Filling *filling = argument;
	Run *run = filling->run;
	Step *exchange = filling->exchange;
	List **outputs = &run_step(run, exchange)->outputs;
	int64 broadcast_bytes = run->broadcast_bytes;
	instr_time start;

	INSTR_TIME_SET_CURRENT(start);
	if (exchange->kind == STEP_SHARED)
		*outputs = borrow_outputs(run, exchange);
	else if (exchange->twin != 0 && run->steps[exchange->twin].twin_outputs != NIL)
		*outputs = run->steps[exchange->twin].twin_outputs;
	else if (((Step *) linitial(exchange->inputs))->kind == STEP_LOCAL)
	{
		*outputs = stage_run_local(run, exchange, filling->limit);
		run_add_time(run, exchange, start);
	}
	else
	{
		run->broadcast_bytes = 0;
		schedule_prepare(run, linitial(exchange->inputs));
		run->broadcast_bytes = broadcast_bytes;
		*outputs = stage_run_on_workers(run, exchange, filling->limit);
	}
}

BucketSize
schedule_fill(Run *run, Step *exchange, int64 limit)
{
	Filling filling = {run, exchange, limit};
	StepStats *stats = run_stats(run, exchange);
	StepRun *progress = run_step(run, exchange);
	BucketSize size;

	check_stack_depth();
	exchange->is_dormant = false;
	progress->is_prepared = true;
	if (exchange->kind == STEP_BROADCAST)
		limits_run_broadcast(produce, &filling, &progress->broadcast_ms);
	else
		produce(&filling);

	if (exchange->twin != 0)
		run->steps[exchange->twin].twin_outputs = progress->outputs;
	size = outputs_size(progress->outputs);
	stats->ran = true;
	stats->rows += size.rows;
	stats->bytes += size.raw_bytes;
	filters_learn(run, exchange);
	return size;
}

BucketSize
schedule_fill_broadcast(Run *run, Step *exchange)
{
	int64 room =
		join_opt_settings.max_broadcast_size * INT64CONST(1024) - run->broadcast_bytes;
	BucketSize size = schedule_fill(run, exchange, Max(room, 0) + 1);

	/* A producer that stopped at the limit is past it, so its rows are never used. */
	run->broadcast_bytes += size.raw_bytes;
	limits_check_broadcast_size(run->broadcast_bytes);
	return size;
}

void
schedule_prepare(Run *run, Step *step)
{
	ListCell *cell;

	if (run_step(run, step)->is_prepared)
		return;

	/* As below PostgreSQL's one-time filter, nothing runs; the inputs read as empty. */
	if (!parameters_open_gates(run, step))
	{
		run_step(run, step)->is_prepared = true;
		step->is_empty = true;
		return;
	}
	if (step->kind == STEP_JOIN)
	{
		run_step(run, step)->is_prepared = true;
		adapt_join(run, step);
		return;
	}

	if (!step_is_read(step))
		foreach (cell, step->inputs)
			schedule_prepare(run, lfirst(cell));

	/* A join that had to leave its place sends its rows back there. */
	if (step->restores && ((Step *) linitial(step->inputs))->strategy == STRATEGY_SHUFFLE)
		step->is_dormant = false;
	if (step_is_read(step) && step->kind == STEP_BROADCAST)
		schedule_fill_broadcast(run, step);
	else if (step_is_read(step))
		schedule_fill(run, step, 0);
}

static BlockReader *
gather(JoinOptState *state)
{
	Run run = start_run(state);
	List *outputs = produce_result(&run);
	List *segments;
	instr_time start;

	INSTR_TIME_SET_CURRENT(start);
	segments = move_to_coordinator(&run, &state->plan->root, outputs);
	if (!state->plan->is_shared)
		outputs_release(&run, outputs);
	channel_release_all(&run);
	run_add_time(&run, &state->plan->root, start);
	if (!state->plan->is_shared)
		tally_run(&run);
	return reader_create(segments, state->gathered_columns, outputs_size(outputs).rows);
}

void
schedule_release(JoinOptState *state)
{
	Run run = start_run(state);

	outputs_release(&run, state->kept_outputs);
	channel_release_all(&run);
}

BlockReader *
schedule_run(JoinOptState *state)
{
	BlockReader *volatile reader = NULL;

	PG_TRY();
	{
		reader = gather(state);
	}
	PG_CATCH();
	{
		int category = ERRCODE_TO_CATEGORY(geterrcode());

		/* The worker may have changed under a cached plan, so plan afresh next time. */
		if (category != ERRCODE_DATA_EXCEPTION &&
			category != ERRCODE_OPERATOR_INTERVENTION)
		{
			handshake_forget();
			ResetPlanCache();
		}
		PG_RE_THROW();
	}
	PG_END_TRY();
	return reader;
}
