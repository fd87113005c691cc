/*
 * deliver.c
 *	  Gets all of a stage's inputs to its workers, and lets go of them afterwards.
 */
#include "postgres.h"

#include "executor/run.h"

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
	StepRun *shared = exchange->twin != 0 ? &run->steps[exchange->twin] : NULL;
	instr_time start;

	INSTR_TIME_SET_CURRENT(start);
	if (shared != NULL && shared->delivered != NULL && exchange->kind == STEP_BROADCAST)
		delivery->inputs = reuse_inputs(run, exchange, shared->delivered);
	else
		delivery->inputs = move_to_workers(
			run, exchange, &run_step(run, exchange)->outputs, delivery->workers,
			exchange->kind == STEP_SHUFFLE && exchange->twin == 0);
	if (shared != NULL && exchange->kind == STEP_BROADCAST &&
		list_difference_int(exchange->workers, delivery->workers) == NIL)
		shared->delivered = delivery->inputs;
	run_add_time(run, delivery->exchange, start);
}

List *
deliver_inputs(Run *run, List *members, List *workers)
{
	int64 broadcast_bytes = 0;
	List *deliveries = NIL;
	ListCell *cell;

	foreach (cell, members)
		if (step_is_read((Step *) lfirst(cell)) &&
			((Step *) lfirst(cell))->kind == STEP_BROADCAST)
			broadcast_bytes +=
				outputs_size(run_step(run, (Step *) lfirst(cell))->outputs).raw_bytes;
	limits_check_broadcast_size(broadcast_bytes);

	foreach (cell, members)
	{
		Step *step = lfirst(cell);
		Delivery *delivery = palloc(sizeof(Delivery));

		if (!step_is_read(step))
			continue;
		*delivery = (Delivery){run, step, workers};
		if (step->kind == STEP_BROADCAST)
			limits_run_broadcast(deliver, delivery, &run_step(run, step)->broadcast_ms);
		else
			deliver(delivery);
		deliveries = lappend(deliveries, delivery);
	}
	return deliveries;
}

/* What another stage may read as well stays until the end of the run. */
void
deliver_release_input(Run *run, const StageInput *input, int worker, bool is_needed_again)
{
	ListCell *cell;

	foreach (cell, input->extents)
	{
		Output *holder = output_create(worker, NIL);

		holder->spool.id = ((Extent *) lfirst(cell))->spool;
		if (is_needed_again)
			run->kept = lappend(run->kept, holder);
		else
			outputs_release(run, list_make1(holder));
	}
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
			deliver_release_input(run, input, lfirst_int(worker), true);
		}
		if (lacking == NIL)
			continue;
		inputs =
			move_to_workers(run, delivery->exchange,
							&run_step(run, delivery->exchange)->outputs, lacking, false);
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

		if (exchange->kind == STEP_SHARED)
			continue;
		if (exchange->twin != 0)
			run->kept = list_concat(run->kept, run_step(run, exchange)->outputs);
		else
			outputs_release(run, run_step(run, exchange)->outputs);
		foreach (worker, workers)
		{
			StageInput *input = &delivery->inputs[lfirst_int(worker)];

			deliver_release_input(run, input, lfirst_int(worker), exchange->twin != 0);
			count_pulled_bytes(run, input);
		}
	}
	foreach (cell, filters)
		foreach (worker, workers)
			deliver_release_input(run, (StageInput *) lfirst(cell) + lfirst_int(worker),
								  lfirst_int(worker), true);
}
