/*
 * schedule.c
 *	  Runs a plan's stages, inputs first.
 *
 * A stage starts only when its inputs lie complete on its workers, so no worker ever
 * waits for another, and nothing can deadlock.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "portability/instr_time.h"
#include "utils/memutils.h"
#include "utils/plancache.h"

#include "batch/node.h"
#include "compat.h"
#include "executor/run.h"
#include "remote/handshake.h"

/* One of a stage's exchanges, on its way to the stage's workers. */
typedef struct Feed
{
	Run *run;
	Step *exchange;
	List *consumers;
	int64 *broadcast_bytes; /* of the stage, so far */
	List *outputs;
	StageInput *inputs;
} Feed;

static List *produce(Run *run, Step *exchange, int64 limit);

static double
milliseconds_since(instr_time start)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	INSTR_TIME_SUBTRACT(now, start);
	return INSTR_TIME_GET_MILLISEC(now);
}

static OutputSpec
output_spec(const Step *exchange)
{
	OutputSpec spec = exchange->output;

	spec.compression = join_opt_settings.compression;
	return spec;
}

static Output *
new_output(int worker, List *buckets)
{
	Output *output = palloc0(sizeof(Output));

	output->worker = worker;
	output->buckets = buckets;
	output->segments = palloc0(list_length(buckets) * sizeof(Segment *));
	return output;
}

static List *
run_local_plan(Run *run, const Step *exchange, int64 limit)
{
	const Step *step = linitial(exchange->inputs);
	PlanState *plan = run->state->locals[step->id].plan;
	OutputSpec spec = output_spec(exchange);
	Spool *spool = spool_create(spec.routing.nbuckets, work_mem * INT64CONST(1024));
	BlockWriter *writer = writer_create(&spec, ExecGetResultType(plan), spool);
	BatchSource **source = &run->state->locals[step->id].source;
	MemoryContext caller = MemoryContextSwitchTo(plan->state->es_query_cxt);
	Output *output;

	/* A plan's nodes keep what they allocate across rescans, which reset our context. */
	if (*source == NULL)
		*source = batch_source_create(plan);
	batch_source_reset(*source);
	writer_drain(writer, *source, limit);
	MemoryContextSwitchTo(caller);

	output = new_output(COORDINATOR, writer_finish(writer));
	for (int bucket = 0; bucket < spool->nparts; bucket++)
		output->segments[bucket] = spool_segment(spool, bucket);
	return list_make1(output);
}

static Run
start_run(JoinOptState *state)
{
	return (Run){state, NIL, palloc0(list_length(state->plan->workers) * sizeof(List *))};
}

/* Runs all stages of a plan but the gather, unless it is shared and has run. */
static List *
produce_result(Run *run)
{
	JoinOptState *state = run->state;
	List *outputs = state->kept_outputs;

	if (outputs != NIL)
		return outputs;
	run->parameters = parameters_evaluate(state);
	outputs = produce(run, &state->plan->root, 0);
	if (state->plan->is_shared)
		state->kept_outputs = outputs;
	return outputs;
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
feed_stage(void *argument)
{
	Feed *feed = argument;
	Run *run = feed->run;
	StepStats *stats = run_stats(run, feed->exchange);
	int64 before = stats->bytes;
	int64 limit = 0;
	instr_time start;

	if (feed->exchange->kind == STEP_BROADCAST)
		limit = join_opt_settings.max_broadcast_size * INT64CONST(1024) -
				*feed->broadcast_bytes + 1;
	feed->outputs = produce(run, feed->exchange, limit);
	if (feed->exchange->key_parameter != 0)
		parameters_set_keys(run, feed->exchange, feed->outputs);
	if (feed->exchange->kind == STEP_BROADCAST)
	{
		/* A producer that stopped at the limit is past it, so its rows are never used. */
		*feed->broadcast_bytes += stats->bytes - before;
		limits_check_broadcast_size(*feed->broadcast_bytes);
	}

	INSTR_TIME_SET_CURRENT(start);
	feed->inputs = move_to_workers(run, feed->exchange, feed->outputs, feed->consumers);
	stats->milliseconds += milliseconds_since(start);
}

static void
release_outputs(Run *run, List *outputs)
{
	ListCell *cell;

	foreach (cell, outputs)
	{
		Output *output = lfirst(cell);

		channel_release_later(run, output->worker, output->spool.id);
	}
}

static int
compare_ids(const ListCell *a, const ListCell *b)
{
	return ((Step *) lfirst(a))->id - ((Step *) lfirst(b))->id;
}

/* Runs the stages below this one, and returns a Feed for each. */
static List *
run_inputs(Run *run, List *members, List *workers)
{
	int64 broadcast_bytes = 0;
	List *feeds = NIL;
	ListCell *cell;

	/* Steps are numbered as they are built, which puts a lookup's keys before its rows.
	 */
	list_sort(members, compare_ids);
	foreach (cell, members)
	{
		Step *step = lfirst(cell);
		Feed *feed;

		if (!step_is_exchange(step))
			continue;
		feed = palloc(sizeof(Feed));
		*feed = (Feed){run, step, workers, &broadcast_bytes};
		if (step->kind == STEP_BROADCAST)
			limits_run_broadcast(feed_stage, feed);
		else
			feed_stage(feed);
		feed->broadcast_bytes = NULL;
		feeds = lappend(feeds, feed);
	}
	return feeds;
}

static Call *
make_stage_call(Run *run, const StageRequest *common, List *feeds, int worker)
{
	List *inputs = NIL;
	Call *call;
	ListCell *cell;

	foreach (cell, feeds)
	{
		Feed *feed = lfirst(cell);
		StageInput *input = &feed->inputs[worker];
		ListCell *extent;

		inputs = lappend(inputs, input);
		if (feed->exchange->kind != STEP_SHARED)
			foreach (extent, input->extents)
				channel_release_later(run, worker, ((Extent *) lfirst(extent))->spool);
	}
	call = channel_new_call(run, worker, REQUEST_RUN, NULL);
	call->request.stage = *common;
	call->request.stage.inputs = inputs;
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
	StepStats *stats = run_stats(run, join);
	ListCell *cell;

	foreach (cell, reports)
	{
		JoinReport *report = lfirst(cell);

		for (int side = 0; side < 2; side++)
			if (feeds_any(list_nth(join->inputs, side), report->outer_steps) &&
				feeds_any(list_nth(join->inputs, 1 - side), report->inner_steps))
			{
				stats->methods |= 1 << report->method;
				return;
			}
	}
}

static Output *
take_reply(Run *run, const Step *exchange, int worker, const Reply *reply)
{
	Output *output = new_output(worker, reply->stage.buckets);
	int64 offset = 0;

	wire_require(list_length(output->buckets) == exchange->output.routing.nbuckets);
	run->state->spilled_bytes += reply->stage.spilled_bytes;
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
		output->segments[bucket] = segment;
	}
	return output;
}

static List *
run_stage(Run *run, const Step *exchange, List *feeds, int64 limit)
{
	Step *top = linitial(exchange->inputs);
	List *members = step_stage_members(top);
	StageRequest common = {.parameters = run->parameters,
						   .output = output_spec(exchange),
						   .output_limit = limit,
						   .join_method = join_opt_settings.join_method,
						   .batch_execution = join_opt_settings.batch_execution,
						   .report_joins = run->state->css.ss.ps.instrument != NULL};
	List *calls = NIL;
	List *outputs = NIL;
	ListCell *cell;
	ListCell *worker;

	foreach (cell, members)
		common.estimates =
			list_concat(common.estimates, ((Step *) lfirst(cell))->estimates);
	foreach (cell, feeds)
		if (((Feed *) lfirst(cell))->exchange->kind != STEP_SHARED)
			release_outputs(run, ((Feed *) lfirst(cell))->outputs);
	foreach (worker, top->workers)
	{
		common.sql = step_sql(top, lfirst_int(worker));
		calls = lappend(calls, make_stage_call(run, &common, feeds, lfirst_int(worker)));
	}
	channel_call(run, calls);

	forboth (cell, calls, worker, top->workers)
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

static void
count_outputs(Run *run, const Step *exchange, List *outputs)
{
	StepStats *stats = run_stats(run, exchange);
	ListCell *cell;

	if (!stats->ran)
		stats->worker_rows = MemoryContextAllocZero(GetMemoryChunkContext(run->state),
													run_nworkers(run) * sizeof(int64));
	stats->ran = true;
	foreach (cell, outputs)
	{
		ListCell *bucket;

		foreach (bucket, ((Output *) lfirst(cell))->buckets)
		{
			stats->rows += ((BucketSize *) lfirst(bucket))->rows;
			stats->bytes += ((BucketSize *) lfirst(bucket))->raw_bytes;
		}
	}
}

/* Fills an exchange, and returns an Output for each producer. */
static List *
produce(Run *run, Step *exchange, int64 limit)
{
	Step *top = exchange->inputs ? linitial(exchange->inputs) : NULL;
	List *feeds = NIL;
	List *outputs;
	instr_time start;

	check_stack_depth();
	if (top != NULL && top->kind != STEP_LOCAL)
		feeds = run_inputs(run, step_stage_members(top), top->workers);

	INSTR_TIME_SET_CURRENT(start);
	if (top == NULL)
		outputs = borrow_outputs(run, exchange);
	else if (top->kind == STEP_LOCAL)
		outputs = run_local_plan(run, exchange, limit);
	else
		outputs = run_stage(run, exchange, feeds, limit);
	run_stats(run, exchange)->milliseconds += milliseconds_since(start);
	count_outputs(run, exchange, outputs);
	return outputs;
}

static BlockReader *
gather(JoinOptState *state)
{
	Run run = start_run(state);
	Step *root = &state->plan->root;
	List *outputs = produce_result(&run);
	List *segments;
	int64 rows = 0;
	instr_time start;
	ListCell *cell;

	INSTR_TIME_SET_CURRENT(start);
	segments = move_to_coordinator(&run, root, outputs);
	if (!state->plan->is_shared)
		release_outputs(&run, outputs);
	channel_release_all(&run);
	run_stats(&run, root)->milliseconds += milliseconds_since(start);
	foreach (cell, outputs)
		rows += output_bucket((Output *) lfirst(cell), 0)->rows;
	return reader_create(segments, state->gathered_columns, rows);
}

void
schedule_release(JoinOptState *state)
{
	Run run = start_run(state);

	release_outputs(&run, state->kept_outputs);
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
