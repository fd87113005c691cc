/*
 * parameters.c
 *	  The values of a run's parameters, as text.
 *
 * A parameter is an expression that reads no row.  PostgreSQL evaluates it only when a
 * row reaches it, so until then it must raise no error and have no side effect.  Most
 * are tried at the start, in a subtransaction.  One that fails there stays pending, and
 * so does one that holds a subquery, whose plan could not be undone after a failure.
 *
 * A worker that reaches a pending parameter gives up its stage and says so.  Only then is
 * the parameter evaluated in earnest; that raises its error, or the stage is sent again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "base/subtransaction.h"
#include "base/text_modes.h"
#include "base/traits.h"
#include "deparse/shippable.h"
#include "exchange/column.h"
#include "executor/parameters.h"
#include "executor/stage_text.h"
#include "stage/output.h"
#include "stage/session_modes.h"

/* Past this, a list of keys costs more to send and search than it saves. */
#define MAX_LOOKUP_KEYS 10000

typedef struct Attempt
{
	JoinOptState *state;
	ExprState *expr;
	StageParameter *parameter;
} Attempt;

static char *
as_text(Datum value, Oid type)
{
	int modes = column_set_text_modes();
	Oid output;
	bool is_varlena;
	char *text;

	getTypeOutputInfo(type, &output, &is_varlena);
	text = OidOutputFunctionCall(output, value);
	AtEOXact_GUC(true, modes);
	return text;
}

/*
 * Does it read the output of a subquery or a column of an outer row?  Given an EState,
 * this looks only for the output of a subquery that has not run.
 */
static bool
reads_plan_value(Node *node, void *estate)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
		return estate == NULL || ((EState *) estate)
										 ->es_param_exec_vals[((Param *) node)->paramid]
										 .execPlan != NULL;
	return expression_tree_walker(node, reads_plan_value, estate);
}

static void
evaluate(JoinOptState *state, ExprState *expr, StageParameter *parameter)
{
	bool isnull;
	Datum value =
		ExecEvalExprSwitchContext(expr, state->css.ss.ps.ps_ExprContext, &isnull);

	parameter->value = isnull ? NULL : as_text(value, exprType((Node *) expr->expr));
	parameter->use = reads_plan_value((Node *) expr->expr, NULL) ? PARAMETER_OPAQUE
																 : PARAMETER_ESTIMATED;
}

/* This makes its own ExprState, as an error may leave a function's cache unusable. */
static void
attempt_evaluation(void *argument)
{
	Attempt *attempt = argument;
	ParamListInfo outer = attempt->state->css.ss.ps.state->es_param_list_info;

	evaluate(attempt->state, ExecInitExprWithParams(attempt->expr->expr, outer),
			 attempt->parameter);
}

static void
describe_session(Run *run)
{
	ListCell *cell;

	run->modes = session_modes_describe();
	foreach (cell, run->state->plan->traits)
	{
		StageTrait *trait = palloc(sizeof(StageTrait));

		trait->name = pstrdup(trait_resolve(strVal(lfirst(cell))));
		trait->description = trait_describe(trait->name);
		run->traits = lappend(run->traits, trait);
	}
}

void
parameters_start(Run *run)
{
	JoinOptState *state = run->state;

	describe_session(run);
	for (int i = 0; i < state->plan->nparameters; i++)
	{
		ExprState *expr = state->parameters[i];
		Node *source = (Node *) expr->expr;
		StageParameter *parameter = palloc(sizeof(StageParameter));

		*parameter = (StageParameter){
			format_type_with_typemod(type_on_worker(exprType(source)), -1), NULL,
			PARAMETER_PENDING};
		run->parameters = lappend(run->parameters, parameter);
		if (reads_plan_value(source, state->css.ss.ps.state))
			continue;
		if (IsA(source, Const) || IsA(source, Param))
			evaluate(state, expr, parameter);
		else if (!IsInParallelMode()) /* which rules subtransactions out */
			(void) subtransaction_try(attempt_evaluation,
									  &(Attempt){state, expr, parameter});
	}
	if (parameters_any_pending(run))
		run->own_modes = text_modes_remember();
}

/* The keys that a run passes between its stages start as NULL constants. */
void
parameters_inherit(Run *run, const Run *earlier)
{
	ListCell *cell;

	run->modes = earlier->modes;
	run->traits = earlier->traits;
	run->own_modes = earlier->own_modes;
	foreach (cell, earlier->parameters)
	{
		StageParameter *parameter = palloc(sizeof(StageParameter));

		*parameter = *(const StageParameter *) lfirst(cell);
		if (parameter->use == PARAMETER_CONSTANT)
			*parameter = (StageParameter){parameter->type, NULL, PARAMETER_ESTIMATED};
		run->parameters = lappend(run->parameters, parameter);
	}
}

int64
parameters_get_count(const Run *run, int number)
{
	return pg_strtoint64(
		((StageParameter *) list_nth(run->parameters, number - 1))->value);
}

void
parameters_set_count(Run *run, int number, int64 count)
{
	((StageParameter *) list_nth(run->parameters, number - 1))->value =
		psprintf(INT64_FORMAT, count);
}

bool
parameters_any_pending(const Run *run)
{
	return parameters_are_pending(run,
								  bms_add_range(NULL, 1, list_length(run->parameters)));
}

bool
parameters_are_pending(const Run *run, const Bitmapset *numbers)
{
	ListCell *cell;

	foreach (cell, run->parameters)
		if (((const StageParameter *) lfirst(cell))->use == PARAMETER_PENDING &&
			bms_is_member(foreach_current_index(cell) + 1, numbers))
			return true;
	return false;
}

StageParameter *
parameters_require(Run *run, int number)
{
	StageParameter *parameter;

	wire_require(number >= 1 && number <= list_length(run->parameters));
	parameter = list_nth(run->parameters, number - 1);
	if (parameter->use == PARAMETER_PENDING)
	{
		/* The caller may be a stage that runs here, under the settings for transit. */
		int modes = text_modes_recall(run->own_modes);

		evaluate(run->state, run->state->parameters[number - 1], parameter);
		AtEOXact_GUC(true, modes);
	}
	return parameter;
}

void
parameters_supply(Run *run, const StageRequest *stage, const StageReport *report)
{
	int number = report->reached_parameter;

	wire_require(number <= list_length(stage->parameters) &&
				 ((StageParameter *) list_nth(stage->parameters, number - 1))->use ==
					 PARAMETER_PENDING);
	(void) parameters_require(run, number);
}

/*
 * A stage with a pending parameter cannot use parallel processes, so the pending ones
 * that the statement does not mention are sent as NULL.
 */
List *
parameters_of_stage(const Run *run, const char *sql)
{
	Bitmapset *used;
	List *parameters = NIL;
	ListCell *cell;

	if (!parameters_any_pending(run))
		return run->parameters;
	used = stage_text_parameters(sql);
	foreach (cell, run->parameters)
	{
		StageParameter *copy = palloc(sizeof(StageParameter));

		*copy = *(StageParameter *) lfirst(cell);
		if (copy->use == PARAMETER_PENDING &&
			!bms_is_member(foreach_current_index(cell) + 1, used))
			copy->use = PARAMETER_OPAQUE;
		parameters = lappend(parameters, copy);
	}
	return parameters;
}

static bool
is_true(const StageParameter *parameter)
{
	return parameter->value != NULL && strcmp(parameter->value, "t") == 0;
}

bool
parameters_open_gates(Run *run, const Step *step)
{
	ListCell *cell;

	foreach (cell, step->gates)
		if (!is_true(parameters_require(run, lfirst_int(cell))))
			return false;
	return true;
}

bool
parameters_gates_are_open(const Run *run, const Step *step)
{
	ListCell *cell;

	/* A pending parameter has no value. */
	foreach (cell, step->gates)
		if (!is_true(list_nth(run->parameters, lfirst_int(cell) - 1)))
			return false;
	return true;
}

void
parameters_set_keys(Run *run, const Step *exchange, List *outputs)
{
	StageParameter *parameter =
		list_nth(run->parameters, step_exchange(exchange)->key_parameter - 1);
	int column =
		((RoutingKey *) linitial(step_exchange(exchange)->output.routing.keys))->column;
	Oid type = list_nth_int(step_exchange(exchange)->column_types, column);
	ArrayBuildState *keys = initArrayResult(type, CurrentMemoryContext, false);
	BucketSize total = outputs_size(outputs);
	List *segments = NIL;
	BlockReader *reader;
	ListCell *cell;

	/* If we return early, the parameter is NULL, and the lookup keeps every row. */
	parameter->use = PARAMETER_CONSTANT;
	foreach (cell, outputs)
	{
		Output *output = lfirst(cell);

		if (output->spool.id != 0)
			return;
		for (int bucket = 0; bucket < list_length(output->buckets); bucket++)
			segments = list_concat(segments, output->segments[bucket]);
	}
	if (total.rows > MAX_LOOKUP_KEYS || total.raw_bytes > (int64) CONTROL_CHUNK_BYTES)
		return;

	reader = reader_create(
		segments, step_columns(exchange, step_exchange(exchange)->output.ncolumns),
		total.rows);
	for (Batch *batch; (batch = reader_next(reader)) != NULL;)
		for (int row = 0; row < batch->nrows; row++)
			if (!batch->columns[column].isnull[row])
				accumArrayResult(keys, batch->columns[column].values[row], false, type,
								 CurrentMemoryContext);
	parameter->value =
		as_text(makeArrayResult(keys, CurrentMemoryContext), get_array_type(type));
	run_stats(run, exchange)->lookup_keys += keys->nelems;
}

void
parameters_set_range(Run *run, const Step *exchange, const KeyRange *range)
{
	StageParameter *parameter =
		list_nth(run->parameters, step_exchange(exchange)->range_parameter - 1);
	StringInfoData array;

	if (range->least > range->greatest)
		return;
	initStringInfo(&array);
	appendStringInfo(&array, "{" INT64_FORMAT "," INT64_FORMAT, range->least,
					 range->greatest);
	for (int i = 0; i < range->nkeys; i++)
		appendStringInfo(&array, "," INT64_FORMAT, range->keys[i]);
	appendStringInfoChar(&array, '}');
	parameter->value = array.data;
	parameter->use = PARAMETER_CONSTANT;
}
