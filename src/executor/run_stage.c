/*
 * run_stage.c
 *	  Runs stages whose inputs have been produced, on the workers or the coordinator.
 *
 * A worker may give its stage up, because a pull failed or a row reached a pending
 * parameter.  It is then given what it lacked, and runs the stage again in another round.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/channel.h"
#include "executor/deliver.h"
#include "executor/filters.h"
#include "executor/parameters.h"
#include "executor/plain.h"
#include "executor/pulls.h"
#include "executor/run_stage.h"
#include "executor/stage_text.h"
#include "stage/output.h"
#include "write/as_of.h"

/* An estimate counts as wrong if it is off by this factor. */
#define FAR_OFF 8

/* A stage on the workers. */
typedef struct Stage
{
	Run *run;
	StageJob *job;
	const Step *top;
	List *members;
	List *workers;
	List *deliveries;
	List *filters; /* as filters_deliver() returns them */
	StageRequest common;
	bool may_repeat;  /* a worker might give it up */
	Output **outputs; /* by worker; NULL while that one has not finished */
	List *relayed;	  /* the workers whose pulls have ever failed */
	List *lacking;	  /* those whose pulls failed in this round */
} Stage;

/* One worker's part of a stage. */
typedef struct Task
{
	Stage *stage;
	int worker;
	Call *call;		   /* it has either this, */
	PlainStage *plain; /* or this */
} Task;

/* Completes the plan's spec with the settings, and the runtime filters known by now. */
static OutputSpec
output_spec(Run *run, const Step *exchange, int nproducers)
{
	OutputSpec spec = step_exchange(exchange)->output;
	ListCell *cell;

	spec.compression = join_opt_settings.compression;
	spec.keys.nwriters = nproducers;
	spec.keys.filters = list_copy(spec.keys.filters);
	foreach (cell, spec.keys.filters)
	{
		KeyFilter *filter = palloc(sizeof(KeyFilter));

		*filter = *(const KeyFilter *) lfirst(cell);
		filter->bits = run_exchange_by_id(run, filter->source)->filter;
		run_stats(run, exchange)->was_filtered |= filter->bits.size > 0;
		lfirst(cell) = filter;
	}
	return spec;
}

void
stage_run_local(Run *run, StageJob *job)
{
	LocalInput *input = &run->state->locals[step_input(job->exchange, 0)->id];
	OutputSpec spec = output_spec(run, job->exchange, 1);
	Spool *spool = spool_create(spec.routing.nbuckets, work_mem * INT64CONST(1024));
	BlockWriter *writer = writer_create(&spec, ExecGetResultType(input->plan), spool);
	StageReport report = {0};
	MemoryContext caller;
	instr_time start;

	INSTR_TIME_SET_CURRENT(start);

	/* A plan's nodes keep what they allocate across rescans, which reset our context. */
	caller = MemoryContextSwitchTo(input->plan->state->es_query_cxt);
	if (input->source == NULL)
		input->source = batch_source_create(input->plan);
	batch_source_reset(input->source);
	writer_drain(writer, input->source, job->limit);
	MemoryContextSwitchTo(caller);

	report.buckets = writer_finish(writer, &report.keys);
	job->outputs = list_make1(output_of_spool(COORDINATOR, spool, &report));
	run_add_time(run, job->exchange, start);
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
	request.as_of =
		as_of_command(stage->run->state->css.ss.ps.state, run_worker(stage->run, worker));
	request.sql = stage_text(stage->run, stage->top, worker);
	request.parameters = parameters_of_stage(stage->run, request.sql);
	return request;
}

static bool
feeds_any(const Run *run, const Step *side, List *steps)
{
	List *members = run_stage_members(run, side);
	ListCell *cell;

	foreach (cell, members)
		if (list_member_int(steps, ((Step *) lfirst(cell))->id))
			return true;
	return false;
}

/* Our join is the lowest of the worker's that has a part of each of its sides. */
static void
record_join_method(Run *run, const Step *join, List *reports)
{
	ListCell *cell;

	foreach (cell, reports)
	{
		JoinReport *report = lfirst(cell);

		for (int side = 0; side < 2; side++)
			if (feeds_any(run, step_input(join, side), report->outer_steps) &&
				feeds_any(run, step_input(join, 1 - side), report->inner_steps))
			{
				run_stats(run, join)->methods |= 1 << report->method;
				return;
			}
	}
}

/* Returns the workers that can have rows, and always at least one. */
static List *
choose_workers(const Run *run, const Step *top)
{
	List *workers = NIL;
	ListCell *cell;

	foreach (cell, top->workers)
		if (run_may_have_rows(run, top, lfirst_int(cell)))
			workers = lappend_int(workers, lfirst_int(cell));
	return workers ? workers : list_make1_int(linitial_int(top->workers));
}

static void
take_report(const Stage *stage, int worker, const StageReport *report)
{
	BatchUsage *usage = &stage->run->state->usage[worker];
	ListCell *cell;

	usage->peak_bytes = Max(usage->peak_bytes, report->peak_bytes);
	usage->cached_rows += report->cached_rows;
	usage->spilled_bytes += report->spilled_bytes;
	stage->run->may_not_repeat |= report->may_not_repeat;
	foreach (cell, stage->members)
		if (((Step *) lfirst(cell))->kind == STEP_JOIN)
			record_join_method(stage->run, lfirst(cell), report->joins);
}

/*
 * The planner ordered the joins by its estimates.  If an input is far from its own, the
 * worker, which knows the true sizes, is free to order them anew.
 */
static bool
deserves_new_order(const Run *run, List *members)
{
	bool is_far_off = false;
	int njoins = 0;
	ListCell *cell;

	foreach (cell, members)
	{
		const Step *step = lfirst(cell);
		double rows;

		njoins += step->kind == STEP_JOIN;
		if (!run_cuts_at(run, step))
			continue;
		rows = (double) outputs_size(run_exchange(run, step)->outputs).rows;
		is_far_off |= Max(rows, step->rows) > FAR_OFF * Max(Min(rows, step->rows), 1);
	}
	return is_far_off && njoins > 1 && join_opt_settings.adaptive;
}

/* Delivers a stage's inputs, and makes the part of its request that all workers share. */
static Stage *
start_stage(Run *run, StageJob *job)
{
	Stage *stage = palloc(sizeof(Stage));
	const Step *top = step_input(job->exchange, 0);
	ListCell *cell;

	*stage =
		(Stage){run, job, top, run_stage_members(run, top), choose_workers(run, top)};
	stage->deliveries = deliver_inputs(run, stage->members, stage->workers);
	stage->filters = filters_deliver(run, job->exchange, stage->workers);
	stage->outputs = palloc0(run_nworkers(run) * sizeof(Output *));
	stage->common = (StageRequest){
		.input_modes = run->modes,
		.traits = run->traits,
		.output = output_spec(run, job->exchange, list_length(stage->workers)),
		.output_limit = job->limit,
		.may_reorder = deserves_new_order(run, stage->members),
		.groups_may_repeat = top->kind == STEP_SELECT && top->as.select.is_partial,
		.join_method = join_opt_settings.join_method,
		.batch_execution = join_opt_settings.batch_execution,
		.column_cache = join_opt_settings.column_cache,
		.report_joins = run->state->css.ss.ps.instrument != NULL};
	foreach (cell, stage->members)
	{
		const Step *step = lfirst(cell);

		/* This fails for an input that has not been produced. */
		if (run_cuts_at(run, step) && run_exchange(run, step)->state != EXCHANGE_SKIPPED)
			run_set_state(run, step, EXCHANGE_CONSUMED);
		stage->common.estimates = list_concat(stage->common.estimates, step->estimates);
		if (step->kind == STEP_JOIN && step_join(step)->method != METHOD_AUTO)
			stage->common.join_method = step_join(step)->method;
	}
	stage->may_repeat =
		deliver_leaves_pulls(stage->deliveries) || parameters_any_pending(run);
	return stage;
}

static Task *
make_task(Stage *stage, int worker)
{
	Task *task = palloc(sizeof(Task));

	*task = (Task){stage, worker};
	if (run_worker(stage->run, worker)->is_plain)
	{
		task->plain = palloc(sizeof(PlainStage));
		*task->plain = (PlainStage){stage->run, stage->job->exchange, worker,
									make_request(stage, worker)};
	}
	else
	{
		task->call = channel_new_call(stage->run, worker, REQUEST_RUN, task);
		task->call->request.stage = make_request(stage, worker);
	}
	return task;
}

/* Makes a Task for each worker that has not finished the stage. */
static List *
make_tasks(Stage *stage)
{
	List *tasks = NIL;
	ListCell *cell;

	foreach (cell, stage->workers)
		if (stage->outputs[lfirst_int(cell)] == NULL)
			tasks = lappend(tasks, make_task(stage, lfirst_int(cell)));
	return tasks;
}

/* Each retry has one thing less to give up for, so there is an end to them. */
static void
take_reply(Stage *stage, int worker, const Call *call)
{
	const StageReport *report = &call->reply.stage;

	if (report->lacks_input)
	{
		wire_require(!list_member_int(stage->relayed, worker));
		stage->relayed = lappend_int(stage->relayed, worker);
		stage->lacking = lappend_int(stage->lacking, worker);
	}
	else if (report->reached_parameter != 0)
		parameters_supply(stage->run, &call->request.stage, report);
	else
		stage->outputs[worker] =
			output_of_reply(worker, &call->reply, stage->common.output.routing.nbuckets);
	take_report(stage, worker, report);
}

static void
run_round(Run *run, List *tasks)
{
	List *calls = NIL;
	List *plain = NIL;
	ListCell *cell;

	foreach (cell, tasks)
	{
		Task *task = lfirst(cell);

		if (task->plain != NULL)
			plain = lappend(plain, task->plain);
		else
			calls = lappend(calls, task->call);
	}
	plain_run(run, plain, calls);

	foreach (cell, tasks)
	{
		Task *task = lfirst(cell);

		if (task->plain != NULL)
		{
			task->stage->outputs[task->worker] = plain_finish(task->plain);
			take_report(task->stage, task->worker, &task->plain->report);
		}
		else
			take_reply(task->stage, task->worker, task->call);
	}
}

static void
release_inputs(const Stage *stage)
{
	deliver_release(stage->run, stage->deliveries, stage->filters, stage->workers);
}

static void
finish_stage(Stage *stage)
{
	ListCell *cell;

	if (stage->may_repeat)
		release_inputs(stage);
	foreach (cell, stage->workers)
		stage->job->outputs =
			lappend(stage->job->outputs, stage->outputs[lfirst_int(cell)]);
}

void
stage_run_on_workers(Run *run, List *jobs)
{
	List *stages = NIL;
	List *tasks = NIL;
	instr_time start;
	ListCell *cell;

	foreach (cell, jobs)
		stages = lappend(stages, start_stage(run, lfirst(cell)));

	/*
	 * If a stage is sure to run once, its own requests can release its inputs.  A worker
	 * serves a round's requests in order, so no earlier one may carry that release.
	 */
	INSTR_TIME_SET_CURRENT(start);
	foreach (cell, stages)
	{
		if (!((Stage *) lfirst(cell))->may_repeat)
			release_inputs(lfirst(cell));
		tasks = list_concat(tasks, make_tasks(lfirst(cell)));
	}
	while (tasks != NIL)
	{
		run_round(run, tasks);
		tasks = NIL;
		foreach (cell, stages)
		{
			Stage *stage = lfirst(cell);

			deliver_again(stage->deliveries, stage->lacking);
			stage->lacking = NIL;
			tasks = list_concat(tasks, make_tasks(stage));
		}
	}
	foreach (cell, stages)
	{
		run_add_time(run, ((Stage *) lfirst(cell))->job->exchange, start);
		finish_stage(lfirst(cell));
	}
	pulls_finish(run);
}
