/*
 * run_state.c
 *	  Starts a run from its plan, and answers questions about the plan as it now stands.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/run_state.h"
#include "stage/output.h"

static void
start_step(Run *run, const Step *step, const Step *parent)
{
	StepRun *progress = run_step(run, step);
	ListCell *cell;

	check_stack_depth();
	progress->step = step;
	progress->parent = parent;
	if (step->kind == STEP_SHARDS)
		progress->as.shards = list_copy(step_shards(step)->selects);
	else if (step->kind == STEP_JOIN)
		progress->as.join.strategy = step_join(step)->strategy;
	else if (step_is_exchange(step))
	{
		const ExchangePart *planned = step_exchange(step);

		progress->as.exchange.state = planned->role == EXCHANGE_ROLE_REQUIRED
										  ? EXCHANGE_WAITING
										  : EXCHANGE_BYPASSED;
		progress->as.exchange.route = (Route){step->id, step->kind, step->workers,
											  list_copy(planned->bucket_workers)};
	}
	foreach (cell, step->inputs)
		start_step(run, lfirst(cell), step);
}

Run *
run_create(JoinOptState *state)
{
	Run *run = palloc0(sizeof(Run));
	ListCell *cell;

	run->state = state;
	foreach (cell, state->plan->workers)
	{
		Worker *worker = palloc(sizeof(Worker));

		*worker = *(const Worker *) lfirst(cell);
		if (!OidIsValid(worker->user))
			worker->user = state->user;
		run->workers = lappend(run->workers, worker);
	}
	run->steps = palloc0((state->plan->nsteps + 1) * sizeof(StepRun));
	start_step(run, &state->plan->root, NULL);
	return run;
}

static bool
awaits_turn(ExchangeState state)
{
	return state == EXCHANGE_WAITING || state == EXCHANGE_EARLY;
}

static bool
may_change(ExchangeState from, ExchangeState to)
{
	switch (to)
	{
		case EXCHANGE_WAITING:
			return from == EXCHANGE_BYPASSED;
		case EXCHANGE_EARLY:
			return from == EXCHANGE_WAITING;
		case EXCHANGE_BYPASSED:
		case EXCHANGE_PRODUCING:
		case EXCHANGE_SKIPPED:
			return awaits_turn(from);
		case EXCHANGE_PRODUCED:
			return from == EXCHANGE_PRODUCING;
		case EXCHANGE_CONSUMED:
			return from == EXCHANGE_PRODUCED;
	}
	return false;
}

void
run_set_state(Run *run, const Step *exchange, ExchangeState state)
{
	ExchangeRun *progress = run_exchange(run, exchange);

	if (!may_change(progress->state, state))
		elog(ERROR, "exchange %d of a join_opt plan cannot go from state %d to %d",
			 exchange->id, progress->state, state);
	progress->state = state;
}

static void
skip_exchanges(Run *run, const Step *step)
{
	ListCell *cell;

	if (step_is_exchange(step) && awaits_turn(run_exchange(run, step)->state))
		run_set_state(run, step, EXCHANGE_SKIPPED);
	foreach (cell, step->inputs)
		skip_exchanges(run, lfirst(cell));
}

void
run_set_empty(Run *run, const Step *step)
{
	run_step(run, step)->is_empty = true;
	skip_exchanges(run, step);
}

List *
run_stage_members(const Run *run, const Step *top)
{
	List *members = list_make1(unconstify(Step *, top));
	ListCell *cell;

	if (!run_cuts_at(run, top))
		foreach (cell, top->inputs)
			members = list_concat(members, run_stage_members(run, lfirst(cell)));
	return members;
}

int64
run_other_broadcast_bytes(const Run *run, const Step *exchange)
{
	const Step *top = exchange;
	List *members;
	int64 bytes = 0;
	ListCell *cell;

	while (!run_cuts_at(run, run_step(run, top)->parent))
		top = run_step(run, top)->parent;
	members = run_stage_members(run, top);
	foreach (cell, members)
	{
		const Step *member = lfirst(cell);

		if (member != exchange && run_kind(run, member) == STEP_BROADCAST)
			bytes += outputs_size(run_exchange(run, member)->outputs).raw_bytes;
	}
	return bytes;
}

bool
run_may_have_rows(const Run *run, const Step *step, int worker)
{
	bool any = step_always_has_row(step) || run_cuts_at(run, step);
	ListCell *cell;

	if (run_step(run, step)->is_empty || !list_member_int(step->workers, worker))
		return false;
	foreach (cell, run_shards(run, step))
		any |= ((const ShardSelect *) lfirst(cell))->worker == worker;
	if (any)
		return true;

	foreach (cell, step->inputs)
	{
		if (run_may_have_rows(run, lfirst(cell), worker))
			any = true;
		else if (step->kind == STEP_JOIN &&
				 !join_preserves(step_join(step)->type, 1 - foreach_current_index(cell)))
			return false;
	}
	return any;
}

bool
run_has_plain_worker(const Run *run)
{
	ListCell *cell;

	foreach (cell, run->workers)
		if (((const Worker *) lfirst(cell))->is_plain)
			return true;
	return false;
}

void
run_add_time(Run *run, const Step *step, instr_time start)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	INSTR_TIME_SUBTRACT(now, start);
	run_stats(run, step)->milliseconds += INSTR_TIME_GET_MILLISEC(now);
}
