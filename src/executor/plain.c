/*
 * plain.c
 *	  Runs a stage on a plain worker, which is one used without the extension.
 *
 * Its inputs go there as arrays, and its rows come back as text and are spooled here, so
 * the rest of the executor sees an ordinary output.  If the inputs turn out too large, or
 * a shard's columns are not as declared, the coordinator runs the stage in the worker's
 * stead, and postgres_fdw reads the shards for it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "base/compat.h"
#include "base/subtransaction.h"
#include "exchange/column.h"
#include "exchange/text_rows.h"
#include "executor/parameters.h"
#include "executor/plain.h"
#include "executor/plain_settings.h"
#include "executor/stage_text.h"
#include "remote/question.h"
#include "stage/stage.h"

/* Twice what is planned, so that a near miss of the estimate changes nothing. */
#define MAX_INPUT_BYTES (2 * PLAIN_INPUT_BYTES)

/* The parameters of the worker's statement. */
typedef struct Arguments
{
	const PlainStage *stage;
	List *values;
} Arguments;

static const Step *
top_of(const PlainStage *stage)
{
	return linitial(stage->exchange->inputs);
}

static const Worker *
worker_of(const PlainStage *stage)
{
	return run_worker(stage->run, stage->worker);
}

static bool
has_small_inputs(const PlainStage *stage)
{
	double bytes = 0;
	ListCell *cell;

	foreach (cell, stage->request.inputs)
	{
		const StageInput *input = lfirst(cell);
		BucketSize all =
			outputs_size(run_exchange_by_id(stage->run, input->step)->outputs);

		bytes +=
			(double) all.raw_bytes * (double) input->rows / (double) Max(all.rows, 1);
	}
	return bytes <= MAX_INPUT_BYTES;
}

/* It has a row, with the worker's settings, if the columns are as declared. */
static Statement *
make_check(const PlainStage *stage)
{
	Statement *check = palloc0(sizeof(Statement));
	List *members = run_stage_members(stage->run, top_of(stage));
	StringInfoData sql;
	ListCell *cell;
	ListCell *shard;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT %s WHERE true", plain_settings_question());
	foreach (cell, members)
		foreach (shard, run_shards(stage->run, lfirst(cell)))
			if (((ShardSelect *) lfirst(shard))->worker == stage->worker)
				appendStringInfoString(&sql,
									   ((ShardSelect *) lfirst(shard))->type_checks);
	check->worker = worker_of(stage);
	check->sql = sql.data;
	return check;
}

/* OFFSET keeps the casts from being done again for each row that is compared. */
static char *
read_arrays(const Step *exchange, void *owner)
{
	Arguments *arguments = owner;
	TupleDesc columns = step_columns(exchange, step_exchange(exchange)->output.ncolumns);
	StringInfoData casts;
	StringInfoData arrays;
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&casts);
	initStringInfo(&arrays);
	initStringInfo(&names);
	for (int i = 1; i <= columns->natts; i++)
	{
		const char *comma = i > 1 ? ", " : "";

		appendStringInfo(
			&casts, "%sc%d::%s AS c%d", comma, i,
			format_type_with_typemod(TupleDescAttr(columns, i - 1)->atttypid, -1), i);
		appendStringInfo(&arrays, "%s$%d::text[]", comma,
						 list_length(arguments->values) + i);
		appendStringInfo(&names, "%sc%d", comma, i);
	}
	foreach (cell, arguments->stage->request.inputs)
	{
		const StageInput *input = lfirst(cell);

		if (input->step == exchange->id)
			arguments->values = list_concat(
				arguments->values,
				text_rows_as_arrays(reader_create(input->segments, columns, input->rows),
									columns));
	}
	return psprintf("(SELECT %s FROM unnest(%s) x(%s) OFFSET 0)", casts.data, arrays.data,
					names.data);
}

/* The CTE gives each parameter its type, even one that the stage does not use. */
static Statement *
make_statement(PlainStage *stage)
{
	Statement *statement = palloc0(sizeof(Statement));
	TupleDesc columns = step_columns(
		stage->exchange, list_length(step_exchange(stage->exchange)->column_types));
	Arguments arguments = {stage};
	int modes = column_set_text_modes();
	char *select;
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "WITH parameters AS (SELECT NULL");
	foreach (cell, stage->request.parameters)
	{
		StageParameter *parameter = lfirst(cell);

		arguments.values =
			lappend(arguments.values,
					parameter->value ? cstring_to_text(parameter->value) : NULL);
		appendStringInfo(&sql, ", $%d::%s", list_length(arguments.values),
						 parameter->type);
	}
	select = stage_text_as(stage->run, top_of(stage),
						   &(SqlVariant){stage->worker, false, read_arrays, &arguments});
	appendStringInfo(&sql, ") SELECT * FROM (%s) stage",
					 stage_text_for_plain_worker(select, stage->request.parameters));
	AtEOXact_GUC(true, modes);

	stage->rows = text_rows_create(
		writer_create(&stage->request.output, columns, stage->spool), columns);
	*statement = (Statement){worker_of(stage),
							 sql.data,
							 .arguments = arguments.values,
							 .receive = text_rows_receive,
							 .owner = stage->rows,
							 .ncolumns = columns->natts};
	stage->run->state->coordinator_bytes += sql.len;
	foreach (cell, arguments.values)
		stage->run->state->coordinator_bytes += lfirst(cell) ? VARSIZE(lfirst(cell)) : 0;
	return statement;
}

static void
note_stand_in(const PlainStage *stage, const char *why)
{
	run_stats(stage->run, stage->exchange)->relay_reason = MemoryContextStrdup(
		GetMemoryChunkContext(stage->run->state),
		psprintf(
			"the coordinator ran the stage of server \"%s\", which is used without the extension: %s",
			worker_name(worker_of(stage)), why));
}

static void
start_output(PlainStage *stage)
{
	int nworkers = list_length(top_of(stage)->workers);

	stage->spool = spool_create(stage->request.output.routing.nbuckets,
								work_mem * INT64CONST(1024) / nworkers);
}

/* Returns why the coordinator must run the stage, or NULL. */
static const char *
find_obstacle(const PlainStage *stage, const Statement *check)
{
	if (check->was_denied)
		return "the mapped user may not look up the types of its columns";
	if (check->result == NULL)
		return "a column has another type there";
	if (!has_small_inputs(stage))
		return psprintf("its inputs are above %s", settings_format_size(MAX_INPUT_BYTES));
	if (IsInParallelMode() && stage_has_pending_parameter(&stage->request))
		return "it could not be undone within a parallel query";
	return NULL;
}

/* Returns the stages that the workers can run. */
static List *
check_stages(List *stages)
{
	List *checks = NIL;
	List *runnable = NIL;
	ListCell *cell;
	ListCell *check;

	foreach (cell, stages)
		checks = lappend(checks, make_check(lfirst(cell)));
	question_ask(checks);

	forboth (cell, stages, check, checks)
	{
		PlainStage *stage = lfirst(cell);
		StepStats *stats = run_stats(stage->run, stage->exchange);
		const char *obstacle = find_obstacle(stage, lfirst(check));

		stats->transport = Max(stats->transport, TRANSPORT_TEXT);
		if (obstacle != NULL)
			note_stand_in(stage, obstacle);
		else
		{
			plain_settings_note(stage,
								text_to_cstring(((Statement *) lfirst(check))->result));
			runnable = lappend(runnable, stage);
		}
	}
	return runnable;
}

static void
run_together(Run *run, List *stages, List *calls)
{
	List *statements = NIL;
	ListCell *cell;

	foreach (cell, stages)
	{
		start_output(lfirst(cell));
		statements = lappend(statements, make_statement(lfirst(cell)));
		plain_settings_choose(lfirst(cell), llast(statements));
	}
	plain_settings_switch(stages, false);
	run->state->coordinator_bytes += control_call_beside(calls, statements);
	plain_settings_switch(stages, true);
}

static void
run_alone(void *stage)
{
	run_together(((PlainStage *) stage)->run, list_make1(stage), NIL);
}

/*
 * A row that reaches a pending parameter raises an error, which a subtransaction takes
 * back.  Its abort would cancel the other workers, so they do not run meanwhile.  Returns
 * true if the stage ran to its end, and false once none of its parameters is pending.
 */
static bool
run_while_pending(PlainStage *stage)
{
	for (;;)
	{
		List *parameters = parameters_of_stage(stage->run, stage->request.sql);
		ErrorData *error;
		int reached;

		stage->request.parameters = parameters;
		if (!stage_has_pending_parameter(&stage->request))
			return false;
		error = subtransaction_try(run_alone, stage);
		if (error == NULL)
			return true;
		reached = stage_text_reached_parameter(error);
		if (reached < 1 || reached > list_length(parameters) ||
			((StageParameter *) list_nth(parameters, reached - 1))->use !=
				PARAMETER_PENDING)
			ReThrowError(error);
		spool_free(stage->spool);
		(void) parameters_require(stage->run, reached);
	}
}

void
plain_run(Run *run, List *stages, List *calls)
{
	List *runnable = check_stages(stages);
	ListCell *cell;

	foreach (cell, runnable)
		if (run_while_pending(lfirst(cell)))
			runnable = foreach_delete_current(runnable, cell);
	run_together(run, runnable, calls);
}

static StageParameter *
evaluate_parameter(void *run, int number)
{
	return parameters_require(run, number);
}

Output *
plain_finish(PlainStage *stage)
{
	StageReport *report = &stage->report;

	if (stage->rows != NULL)
		stage->run->state->coordinator_bytes +=
			text_rows_finish(stage->rows, &report->buckets, &report->keys);
	else
	{
		stage->request.sql =
			stage_text_as(stage->run, top_of(stage), &(SqlVariant){stage->worker, true});
		stage->request.reader = worker_user(worker_of(stage));
		stage->request.evaluate_parameter = evaluate_parameter;
		stage->request.owner = stage->run;
		start_output(stage);
		stage_execute(&stage->request, stage->spool, report);
	}
	return output_of_spool(stage->worker, stage->spool, report);
}
