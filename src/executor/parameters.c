/*
 * parameters.c
 *	  The values of a run's parameters, as text.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "deparse/shippable.h"
#include "exchange/column.h"
#include "executor/run.h"

/* Past this, a list of keys costs more to send and search than it saves. */
#define MAX_LOOKUP_KEYS 10000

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

List *
parameters_evaluate(JoinOptState *state)
{
	List *parameters = NIL;

	for (int i = 0; i < state->plan->nparameters; i++)
	{
		ExprState *expr = state->parameters[i];
		Oid type = exprType((Node *) expr->expr);
		StageParameter *parameter = palloc0(sizeof(StageParameter));
		bool isnull;
		Datum value =
			ExecEvalExprSwitchContext(expr, state->css.ss.ps.ps_ExprContext, &isnull);

		parameter->type = format_type_with_typemod(type_on_worker(type), -1);
		parameter->value = isnull ? NULL : as_text(value, type);
		parameters = lappend(parameters, parameter);
	}
	return parameters;
}

void
parameters_set_keys(Run *run, const Step *exchange, List *outputs)
{
	StageParameter *parameter = list_nth(run->parameters, exchange->key_parameter - 1);
	int column = ((RoutingKey *) linitial(exchange->output.routing.keys))->column;
	Oid type = list_nth_int(exchange->column_types, column);
	ArrayBuildState *keys = initArrayResult(type, CurrentMemoryContext, false);
	BucketSize total = outputs_size(outputs);
	List *segments = NIL;
	BlockReader *reader;
	ListCell *cell;

	/* Left NULL, the parameter keeps every row. */
	parameter->is_constant = true;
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

	reader = reader_create(segments, step_columns(exchange, exchange->output.ncolumns),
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
	StageParameter *parameter = list_nth(run->parameters, exchange->range_parameter - 1);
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
	parameter->is_constant = true;
}
