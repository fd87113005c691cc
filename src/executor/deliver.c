/*
 * deliver.c
 *	  Gets all of a stage's inputs to its workers, and lets go of them afterwards.
 */
#include "postgres.h"

#include "executor/deliver.h"
#include "executor/limits.h"
#include "executor/move.h"
#include "executor/release.h"
#include "stage/output.h"

static StageInput *
reuse_inputs(Run *run, const Step *exchange, const StageInput *delivered)
{
	StageInput *inputs = palloc(run_nworkers(run) * sizeof(StageInput));

	for (int worker = 0; worker < run_nworkers(run); worker++)
	{
		inputs[worker] = delivered[worker];
		inputs[worker].step = exchange->id;
		run_stats(run, exchange)->worker_rows[worker] += inputs[worker].rows;
	}
	run_stats(run, exchange)->transport = TRANSPORT_REUSED;
	return inputs;
}

static void
deliver(void *argument)
{
	Delivery *delivery = argument;
	Run *run = delivery->run;
	const Step *exchange = delivery->exchange;
	ExchangeRun *progress = run_exchange(run, exchange);
	int reuse_id = step_exchange(exchange)->reuse_id;
	ExchangeRun *shared = NULL;
	instr_time start;

	/* A skipped exchange delivers no rows, so another must not reuse its inputs. */
	if (reuse_id != 0 && progress->route.kind == STEP_BROADCAST &&
		progress->state == EXCHANGE_PRODUCED)
		shared = run_exchange_by_id(run, reuse_id);

	INSTR_TIME_SET_CURRENT(start);
	if (shared != NULL && shared->reusable_inputs != NULL)
		delivery->inputs = reuse_inputs(run, exchange, shared->reusable_inputs);
	else
		delivery->inputs = move_to_workers(run, &progress->route, &progress->outputs,
										   delivery->workers, PULL_BEFORE_STAGE);
	if (shared != NULL &&
		list_difference_int(exchange->workers, delivery->workers) == NIL)
		shared->reusable_inputs = delivery->inputs;
	run_add_time(run, delivery->exchange, start);
}

/* The shuffles of a stage go together, and the stage can run while it pulls them. */
static void
deliver_shuffles(Run *run, List *deliveries, List *workers)
{
	Move *moves = palloc(list_length(deliveries) * sizeof(Move));
	List *all = NIL;
	instr_time start;
	ListCell *cell;

	INSTR_TIME_SET_CURRENT(start);
	foreach (cell, deliveries)
	{
		ExchangeRun *progress = run_exchange(run, ((Delivery *) lfirst(cell))->exchange);
		Move *move = &moves[foreach_current_index(cell)];

		*move = (Move){&progress->route, &progress->outputs};
		all = lappend(all, move);
	}
	move_together(run, all, workers, PULL_DURING_STAGE);
	foreach (cell, deliveries)
	{
		Delivery *delivery = lfirst(cell);

		delivery->inputs = moves[foreach_current_index(cell)].inputs;
		run_add_time(run, delivery->exchange, start);
	}
}

List *
deliver_inputs(Run *run, List *members, List *workers)
{
	int64 broadcast_bytes = 0;
	List *deliveries = NIL;
	List *shuffles = NIL;
	ListCell *cell;

	foreach (cell, members)
		if (run_kind(run, lfirst(cell)) == STEP_BROADCAST)
			broadcast_bytes +=
				outputs_size(run_exchange(run, (const Step *) lfirst(cell))->outputs)
					.raw_bytes;
	limits_check_broadcast_size(broadcast_bytes);

	foreach (cell, members)
	{
		const Step *step = lfirst(cell);
		Delivery *delivery = palloc(sizeof(Delivery));

		if (!run_cuts_at(run, step))
			continue;
		*delivery = (Delivery){run, step, workers};
		if (run_kind(run, step) == STEP_BROADCAST)
			limits_run_broadcast(deliver, delivery,
								 &run_exchange(run, step)->broadcast_ms);
		else if (run_kind(run, step) == STEP_SHUFFLE &&
				 step_exchange(step)->reuse_id == 0)
			shuffles = lappend(shuffles, delivery);
		else
			deliver(delivery);
		deliveries = lappend(deliveries, delivery);
	}
	if (shuffles != NIL)
		deliver_shuffles(run, shuffles, workers);
	return deliveries;
}

bool
deliver_leaves_pulls(List *deliveries)
{
	ListCell *cell;
	ListCell *worker;

	foreach (cell, deliveries)
		foreach (worker, ((Delivery *) lfirst(cell))->workers)
			if (((Delivery *) lfirst(cell))->inputs[lfirst_int(worker)].pulls != NIL)
				return true;
	return false;
}

void
deliver_again(List *deliveries, List *workers)
{
	ListCell *cell;

	foreach (cell, deliveries)
	{
		Delivery *delivery = lfirst(cell);
		Run *run = delivery->run;
		ExchangeRun *progress = run_exchange(run, delivery->exchange);
		List *lacking = NIL;
		StageInput *inputs;
		ListCell *worker;

		foreach (worker, workers)
		{
			StageInput *input = &delivery->inputs[lfirst_int(worker)];

			if (input->pulls == NIL)
				continue;
			lacking = lappend_int(lacking, lfirst_int(worker));
			run_stats(run, delivery->exchange)->worker_rows[lfirst_int(worker)] -=
				input->rows;
			release_input(run, input, lfirst_int(worker), RELEASE_AT_END);
		}
		if (lacking == NIL)
			continue;
		inputs = move_to_workers(run, &progress->route, &progress->outputs, lacking,
								 PULL_AGAIN);
		foreach (worker, lacking)
			delivery->inputs[lfirst_int(worker)] = inputs[lfirst_int(worker)];
	}
}

static void
count_pulled_bytes(Run *run, const StageInput *input)
{
	ListCell *cell;

	foreach (cell, input->pulls)
		run->state->peer_bytes += extents_size(((Pull *) lfirst(cell))->extents);
}

void
deliver_release(Run *run, List *deliveries, List *filters, List *workers)
{
	ListCell *cell;
	ListCell *worker;

	foreach (cell, deliveries)
	{
		Delivery *delivery = lfirst(cell);
		const Step *exchange = delivery->exchange;
		ReleaseTime when =
			step_exchange(exchange)->reuse_id != 0 ? RELEASE_AT_END : RELEASE_SOON;

		if (exchange->kind == STEP_SHARED)
			continue;
		release_outputs(run, run_exchange(run, exchange)->outputs, when);
		foreach (worker, workers)
		{
			StageInput *input = &delivery->inputs[lfirst_int(worker)];

			release_input(run, input, lfirst_int(worker), when);
			count_pulled_bytes(run, input);
		}
	}
	foreach (cell, filters)
		foreach (worker, workers)
			release_input(run, (StageInput *) lfirst(cell) + lfirst_int(worker),
						  lfirst_int(worker), RELEASE_AT_END);
}
