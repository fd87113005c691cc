/*
 * run_stage.c
 *	  Runs one stage, whose inputs have been produced: on the workers, or the coordinator.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/run.h"
#include "worker/worker.h"

/* One of the stage's exchanges, on its way to the stage's workers. */
typedef struct Delivery
{
	Run *run;
	Step *exchange;
	List *workers;
	StageInput *inputs;
} Delivery;

static OutputSpec
output_spec(Run *run, const Step *exchange, int nproducers)
{
	OutputSpec spec = exchange->output;
	ListCell *cell;

	spec.compression = join_opt_settings.compression;
	spec.keys.nwriters = nproducers;
	foreach (cell, spec.keys.filters)
	{
		KeyFilter *filter = lfirst(cell);

		filter->bits = run->steps[filter->source].filter;
		run_stats(run, exchange)->was_filtered |= filter->bits.size > 0;
	}
	return spec;
}

List *
stage_run_local(Run *run, const Step *exchange, int64 limit)
{
	LocalInput *input = &run->state->locals[((Step *) linitial(exchange->inputs))->id];
	OutputSpec spec = output_spec(run, exchange, 1);
	Spool *spool = spool_create(spec.routing.nbuckets, work_mem * INT64CONST(1024));
	BlockWriter *writer = writer_create(&spec, ExecGetResultType(input->plan), spool);
	MemoryContext caller = MemoryContextSwitchTo(input->plan->state->es_query_cxt);
	KeySummary keys;
	Output *output;

	/* A plan's nodes keep what they allocate across rescans, which reset our context. */
	if (input->source == NULL)
		input->source = batch_source_create(input->plan);
	batch_source_reset(input->source);
	writer_drain(writer, input->source, limit);
	MemoryContextSwitchTo(caller);

	output = output_create(COORDINATOR, writer_finish(writer, &keys));
	output->keys = keys;
	for (int bucket = 0; bucket < spool->nparts; bucket++)
		output->segments[bucket] = list_make1(spool_segment(spool, bucket));
	return list_make1(output);
}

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
			run, exchange, &run_step(run, exchange)->outputs, delivery->workers);
	if (shared != NULL && exchange->kind == STEP_BROADCAST &&
		list_difference_int(exchange->workers, delivery->workers) == NIL)
		shared->delivered = delivery->inputs;
	run_add_time(run, delivery->exchange, start);
}

static List *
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
static void
release_input(Run *run, const StageInput *input, int worker, bool is_needed_again)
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

/* Only now that all is pulled may a request carry the release of the inputs. */
static Call *
make_call(Run *run, StageRequest stage, List *deliveries, List *filters, int worker)
{
	Call *call;
	ListCell *cell;

	foreach (cell, deliveries)
	{
		Delivery *delivery = lfirst(cell);

		stage.inputs = lappend(stage.inputs, &delivery->inputs[worker]);
		if (delivery->exchange->kind != STEP_SHARED)
			release_input(run, llast(stage.inputs), worker,
						  delivery->exchange->twin != 0);
	}
	foreach (cell, filters)
	{
		stage.filter_inputs =
			lappend(stage.filter_inputs, (StageInput *) lfirst(cell) + worker);
		release_input(run, llast(stage.filter_inputs), worker, true);
	}
	call = channel_new_call(run, worker, REQUEST_RUN, NULL);
	call->request.stage = stage;
	return call;
}

static bool
feeds_any(Step *side, List *steps)
{
	List *members = step_stage_members(side);
	ListCell *cell;

	foreach (cell, members)
		if (list_member_int(steps, ((Step *) lfirst(cell))->id))
			return true;
	return false;
}

/* Our join is the lowest of the worker's that has a part of each of its sides. */
static void
record_join_method(Run *run, Step *join, List *reports)
{
	ListCell *cell;

	foreach (cell, reports)
	{
		JoinReport *report = lfirst(cell);

		for (int side = 0; side < 2; side++)
			if (feeds_any(list_nth(join->inputs, side), report->outer_steps) &&
				feeds_any(list_nth(join->inputs, 1 - side), report->inner_steps))
			{
				run_stats(run, join)->methods |= 1 << report->method;
				return;
			}
	}
}

static Output *
take_reply(Run *run, const Step *exchange, int worker, const Reply *reply)
{
	Output *output = output_create(worker, reply->stage.buckets);
	int64 offset = 0;

	wire_require(list_length(output->buckets) == exchange->output.routing.nbuckets);
	run->state->spilled_bytes += reply->stage.spilled_bytes;
	output->keys = reply->stage.keys;
	output->large_filter = reply->stage.filter;
	output->large_filter_size = reply->stage.filter_size;
	output->spool = reply->spool;
	if (output->spool.id != 0)
		return output;

	for (int bucket = 0; bucket < list_length(output->buckets); bucket++)
	{
		Segment *segment = palloc0(sizeof(Segment));

		segment->size = output_bucket(output, bucket)->stored_bytes;
		wire_require(segment->size <= reply->stage.blocks.size - offset);
		segment->data = reply->stage.blocks.data + offset;
		offset += segment->size;
		output->segments[bucket] = list_make1(segment);
	}
	return output;
}

/* Those that can have rows, and always at least one. */
static List *
choose_workers(const Step *top)
{
	List *workers = NIL;
	ListCell *cell;

	foreach (cell, top->workers)
		if (step_may_have_rows(top, lfirst_int(cell)))
			workers = lappend_int(workers, lfirst_int(cell));
	return workers ? workers : list_make1_int(linitial_int(top->workers));
}

List *
stage_run_on_workers(Run *run, const Step *exchange, int64 limit)
{
	Step *top = linitial(exchange->inputs);
	List *members = step_stage_members(top);
	List *workers = choose_workers(top);
	List *deliveries = deliver_inputs(run, members, workers);
	List *filters = filters_deliver(run, exchange, workers);
	StageRequest common = {.input_modes = declared_describe_modes(),
						   .parameters = run->parameters,
						   .output = output_spec(run, exchange, list_length(workers)),
						   .output_limit = limit,
						   .join_method = join_opt_settings.join_method,
						   .batch_execution = join_opt_settings.batch_execution,
						   .report_joins = run->state->css.ss.ps.instrument != NULL};
	List *calls = NIL;
	List *outputs = NIL;
	instr_time start;
	ListCell *cell;
	ListCell *worker;

	foreach (cell, members)
	{
		Step *step = lfirst(cell);

		common.estimates = list_concat(common.estimates, step->estimates);
		if (step->method != METHOD_AUTO)
			common.join_method = step->method;
		if (step_is_read(step) && step->twin != 0)
			run->kept = list_concat(run->kept, run_step(run, step)->outputs);
		else if (step_is_read(step) && step->kind != STEP_SHARED)
			outputs_release(run, run_step(run, step)->outputs);
	}
	foreach (worker, workers)
	{
		common.sql = step_sql(top, lfirst_int(worker));
		calls = lappend(calls,
						make_call(run, common, deliveries, filters, lfirst_int(worker)));
	}
	INSTR_TIME_SET_CURRENT(start);
	channel_call(run, calls);
	run_add_time(run, exchange, start);

	forboth (cell, calls, worker, workers)
	{
		Reply *reply = &((Call *) lfirst(cell))->reply;
		ListCell *member;

		outputs = lappend(outputs, take_reply(run, exchange, lfirst_int(worker), reply));
		foreach (member, members)
			if (((Step *) lfirst(member))->kind == STEP_JOIN)
				record_join_method(run, lfirst(member), reply->stage.joins);
	}
	return outputs;
}
