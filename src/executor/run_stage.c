/*
 * run_stage.c
 *	  Runs one stage, whose inputs have been produced: on the workers, or the coordinator.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/run.h"
#include "stage/stage.h"

/* A stage on the workers. */
typedef struct Stage
{
	Run *run;
	const Step *exchange;
	List *members;
	List *deliveries;
	List *filters; /* as filters_deliver() returns them */
	StageRequest common;
	Output **outputs; /* by worker */
	List *relayed;	  /* the workers whose pulls failed */
} Stage;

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
	StageReport report = {0};

	/* A plan's nodes keep what they allocate across rescans, which reset our context. */
	if (input->source == NULL)
		input->source = batch_source_create(input->plan);
	batch_source_reset(input->source);
	writer_drain(writer, input->source, limit);
	MemoryContextSwitchTo(caller);

	report.buckets = writer_finish(writer, &report.keys);
	return list_make1(output_of_spool(COORDINATOR, spool, &report));
}

static StageRequest
make_request(const Stage *stage, int worker)
{
	StageRequest request = stage->common;
	ListCell *cell;

	foreach (cell, stage->deliveries)
		request.inputs =
			lappend(request.inputs, &((Delivery *) lfirst(cell))->inputs[worker]);
	foreach (cell, stage->filters)
		request.filter_inputs =
			lappend(request.filter_inputs, (StageInput *) lfirst(cell) + worker);
	request.sql = step_sql(linitial(stage->exchange->inputs), worker);
	request.parameters = parameters_of_stage(stage->run, request.sql);
	return request;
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

static void
take_report(const Stage *stage, int worker, const StageReport *report)
{
	BatchUsage *usage = &stage->run->state->usage[worker];
	ListCell *cell;

	usage->peak_bytes = Max(usage->peak_bytes, report->peak_bytes);
	usage->spilled_bytes += report->spilled_bytes;
	foreach (cell, stage->members)
		if (((Step *) lfirst(cell))->kind == STEP_JOIN)
			record_join_method(stage->run, lfirst(cell), report->joins);
}

/* Returns the workers that gave up, once what they lacked has been provided. */
static List *
run_round(Stage *stage, List *workers)
{
	Run *run = stage->run;
	List *calls = NIL;
	List *plain = NIL;
	List *lacking = NIL;
	List *again = NIL;
	ListCell *cell;

	foreach (cell, workers)
	{
		int worker = lfirst_int(cell);
		PlainStage *part = palloc(sizeof(PlainStage));

		*part = (PlainStage){run, stage->exchange, worker, make_request(stage, worker)};
		if (run_worker(run, worker)->is_plain)
			plain = lappend(plain, part);
		else
		{
			calls =
				lappend(calls, channel_new_call(run, worker, REQUEST_RUN, &part->worker));
			((Call *) llast(calls))->request.stage = part->request;
		}
	}
	plain_run(run, plain, calls);

	foreach (cell, plain)
	{
		PlainStage *part = lfirst(cell);

		stage->outputs[part->worker] = plain_finish(part);
		take_report(stage, part->worker, &part->report);
	}
	foreach (cell, calls)
	{
		Call *call = lfirst(cell);
		int worker = *(int *) call->owner;
		const StageReport *report = &call->reply.stage;

		/* Each retry has one thing less to give up for, so there is an end to them. */
		if (report->lacks_input)
		{
			wire_require(!list_member_int(stage->relayed, worker));
			lacking = lappend_int(lacking, worker);
		}
		else if (report->reached_parameter != 0)
		{
			List *sent = call->request.stage.parameters;

			wire_require(
				report->reached_parameter <= list_length(sent) &&
				((StageParameter *) list_nth(sent, report->reached_parameter - 1))->use ==
					PARAMETER_PENDING);
			(void) parameters_require(run, report->reached_parameter);
			again = lappend_int(again, worker);
		}
		else
			stage->outputs[worker] =
				take_reply(run, stage->exchange, worker, &call->reply);
		take_report(stage, worker, report);
	}
	deliver_again(stage->deliveries, lacking);
	stage->relayed = list_concat(stage->relayed, lacking);
	return list_concat(again, lacking);
}

List *
stage_run_on_workers(Run *run, const Step *exchange, int64 limit)
{
	List *workers = choose_workers(linitial(exchange->inputs));
	Stage stage = {run, exchange, step_stage_members(linitial(exchange->inputs))};
	List *outputs = NIL;
	bool may_repeat;
	instr_time start;
	ListCell *cell;

	stage.deliveries = deliver_inputs(run, stage.members, workers);
	stage.filters = filters_deliver(run, exchange, workers);
	stage.outputs = palloc(run_nworkers(run) * sizeof(Output *));
	stage.common =
		(StageRequest){.input_modes = declared_describe_modes(),
					   .output = output_spec(run, exchange, list_length(workers)),
					   .output_limit = limit,
					   .join_method = join_opt_settings.join_method,
					   .batch_execution = join_opt_settings.batch_execution,
					   .report_joins = run->state->css.ss.ps.instrument != NULL};
	foreach (cell, stage.members)
	{
		Step *step = lfirst(cell);

		stage.common.estimates = list_concat(stage.common.estimates, step->estimates);
		if (step->method != METHOD_AUTO)
			stage.common.join_method = step->method;
	}

	/* If the stage is sure to run once, its request can carry the release of the inputs.
	 */
	may_repeat = deliver_leaves_pulls(stage.deliveries) || parameters_any_pending(run);
	if (!may_repeat)
		deliver_release(run, stage.deliveries, stage.filters, workers);
	INSTR_TIME_SET_CURRENT(start);
	for (List *unfinished = workers; unfinished != NIL;)
		unfinished = run_round(&stage, unfinished);
	run_add_time(run, exchange, start);
	if (may_repeat)
		deliver_release(run, stage.deliveries, stage.filters, workers);

	foreach (cell, workers)
		outputs = lappend(outputs, stage.outputs[lfirst_int(cell)]);
	return outputs;
}
