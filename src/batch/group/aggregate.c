/*
 * aggregate.c
 *	  Chooses the kind of each aggregate function, and hands it its input.
 *
 * The most general kind is here too.  It keeps PostgreSQL's own state, and runs its
 * transition function for each row that aggregate_moments.h does not take.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "batch/decimal.h"
#include "batch/group/aggregate_kind.h"
#include "batch/group/aggregate_moments.h"

static HeapTuple
look_up(Oid function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	return tuple;
}

/*
 * Other aggregates have the shape of a fold too, but their transition function may ask
 * for an executor's state or for the call's expression, as range_intersect_agg()'s does.
 */
static bool
is_known_fold(Oid function)
{
	static const char *const names[] = {"min",	   "max",	   "sum",	  "bool_and",
										"bool_or", "every",	   "bit_and", "bit_or",
										"bit_xor", "any_value"};
	char *name = get_func_name(function);

	for (size_t i = 0; i < lengthof(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

/* These ignore NULLs, change their state in place, and ask only for a memory context. */
static bool
is_known_transition(Oid function)
{
	switch (function)
	{
		case F_INT2_AVG_ACCUM:
		case F_INT4_AVG_ACCUM:
		case F_INT8_AVG_ACCUM:
		case F_NUMERIC_AVG_ACCUM:
		case F_INT2_ACCUM:
		case F_INT4_ACCUM:
		case F_INT8_ACCUM:
		case F_NUMERIC_ACCUM:
		case F_FLOAT4_ACCUM:
		case F_FLOAT8_ACCUM:
		case F_FLOAT8_REGR_ACCUM:
		case F_INT8INC_FLOAT8_FLOAT8:
			return true;
		default:
			return false;
	}
}

/* Returns NULL for an aggregate that is not covered. */
static const AggregateKind *
kind_of(Oid function)
{
	const AggregateKind *kind = NULL;
	HeapTuple tuple;
	Form_pg_aggregate form;

	if (function >= FirstGenbkiObjectId)
		return NULL;
	tuple = look_up(function);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	if (function == F_COUNT_ || function == F_COUNT_ANY)
		kind = &aggregate_count;
	else if (function == F_SUM_INT2 || function == F_SUM_INT4)
		kind = &aggregate_small_sum;
	else if (function == F_SUM_INT8 || function == F_SUM_NUMERIC)
		kind = &aggregate_decimal_sum;
	else if (is_known_transition(form->aggtransfn))
		kind = &aggregate_native;
	else if (is_known_fold(function) && !OidIsValid(form->aggfinalfn) &&
			 func_strict(form->aggtransfn) &&
			 heap_attisnull(tuple, Anum_pg_aggregate_agginitval, NULL))
		kind = &aggregate_fold;
	ReleaseSysCache(tuple);
	return kind;
}

bool
batch_aggregate_knows(const Aggref *aggref)
{
	return aggref->aggkind == AGGKIND_NORMAL && aggref->aggorder == NIL &&
		   !DO_AGGSPLIT_COMBINE(aggref->aggsplit) && kind_of(aggref->aggfnoid) != NULL &&
		   batch_function_is_executable(aggref->aggfnoid);
}

bool
batch_aggregate_supports(const Aggref *aggref)
{
	return aggref->aggdistinct == NIL && list_length(aggref->args) <= 1 &&
		   batch_aggregate_knows(aggref);
}

static void
read_definition(BatchAggregate *aggregate, const Aggref *aggref)
{
	HeapTuple tuple = look_up(aggref->aggfnoid);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	Oid finish = aggregate->is_partial ? form->aggserialfn : form->aggfinalfn;
	Datum initial = SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval,
									&aggregate->initial.isnull);

	fmgr_info(form->aggtransfn, &aggregate->transition);
	if (OidIsValid(finish))
		fmgr_info(finish, &aggregate->finish);
	if (aggregate->kind == &aggregate_native && !aggregate->initial.isnull)
	{
		Oid input;
		Oid parameter;

		get_typlenbyval(form->aggtranstype, &aggregate->state_type.length,
						&aggregate->state_type.by_value);
		getTypeInputInfo(form->aggtranstype, &input, &parameter);
		aggregate->initial.value =
			OidInputFunctionCall(input, TextDatumGetCString(initial), parameter, -1);
	}
	ReleaseSysCache(tuple);
}

BatchAggregate *
batch_aggregate_create(const Aggref *aggref, Size *group_size, MemoryContext states)
{
	BatchAggregate *aggregate = palloc0(sizeof(BatchAggregate));
	ListCell *cell;

	Assert(list_length(aggref->args) <= AGGREGATE_MAX_ARGUMENTS);
	aggregate->kind = kind_of(aggref->aggfnoid);
	foreach (cell, aggref->args)
	{
		Var *argument = castNode(Var, lfirst_node(TargetEntry, cell)->expr);

		if (aggregate->narguments == 0)
			get_typlenbyval(argument->vartype, &aggregate->type.length,
							&aggregate->type.by_value);
		aggregate->columns[aggregate->narguments++] = argument->varattno - 1;
	}
	aggregate->states = states;
	aggregate->scratch = AllocSetContextCreate(CurrentMemoryContext, "batch aggregate",
											   ALLOCSET_DEFAULT_SIZES);
	aggregate->collation = aggref->inputcollid;
	aggregate->is_partial = DO_AGGSPLIT_SERIALIZE(aggref->aggsplit);
	aggregate->caller = makeNode(WindowAggState);
	read_definition(aggregate, aggref);

	aggregate->offset = *group_size;
	*group_size += aggregate->kind->state_size;
	return aggregate;
}

void
batch_aggregate_update(BatchAggregate *aggregate, const BatchRows *rows,
					   char *const *groups)
{
	MemoryContext caller = MemoryContextSwitchTo(aggregate->scratch);

	aggregate->kind->update(aggregate, rows, groups);
	batch_release_scratch();
	MemoryContextSwitchTo(caller);
}

void
batch_aggregate_update_group(BatchAggregate *aggregate, const BatchRows *rows,
							 char *group)
{
	MemoryContext caller = MemoryContextSwitchTo(aggregate->scratch);
	const AggregateKind *kind = aggregate->kind;

	if (kind->update_state == NULL ||
		!kind->update_state(aggregate, rows, group + aggregate->offset))
	{
		char *groups[BATCH_ROWS];

		for (int i = 0; i < rows->count; i++)
			groups[rows->positions[i]] = group;
		kind->update(aggregate, rows, groups);
	}
	batch_release_scratch();
	MemoryContextSwitchTo(caller);
}

NullableDatum
batch_aggregate_result(BatchAggregate *aggregate, char *group)
{
	return aggregate->kind->result(aggregate, group + aggregate->offset);
}

void
batch_aggregate_results(BatchAggregate *aggregate, char *const *groups, int count,
						BatchColumn *column)
{
	const AggregateKind *kind = aggregate->kind;

	column->is_scaled = false;
	if (kind->results != NULL && kind->results(aggregate, groups, count, column))
		return;
	column->has_nulls = false;
	for (int i = 0; i < count; i++)
	{
		NullableDatum datum = batch_aggregate_result(aggregate, groups[i]);

		column->values[i] = datum.isnull ? 0 : datum.value;
		column->isnull[i] = datum.isnull;
		column->has_nulls |= datum.isnull;
	}
}

NullableDatum
aggregate_call(BatchAggregate *aggregate, FmgrInfo *function,
			   const NullableDatum *arguments, MemoryContext context)
{
	LOCAL_FCINFO(call, 1 + AGGREGATE_MAX_ARGUMENTS);
	NullableDatum result;

	CHECK_FOR_INTERRUPTS();
	aggregate->caller->curaggcontext = context;
	InitFunctionCallInfoData(*call, function, function->fn_nargs, InvalidOid,
							 (Node *) aggregate->caller, NULL);
	for (int i = 0; i < function->fn_nargs; i++)
		call->args[i] = arguments[i];
	result.value = FunctionCallInvoke(call);
	result.isnull = call->isnull;
	return result;
}

/* Reads a row's arguments, and returns false if one of them is NULL. */
static bool
read_arguments(const BatchAggregate *aggregate, const Batch *batch, int position,
			   NullableDatum *arguments)
{
	for (int i = 0; i < aggregate->narguments; i++)
	{
		const BatchColumn *column = &batch->columns[aggregate->columns[i]];
		Datum value = column->values[position];

		if (column->isnull[position])
			return false;
		if (column->is_scaled)
			value = batch_decimal_write((Decimal){DatumGetInt64(value), column->scale},
										palloc(DECIMAL_NUMERIC_SIZE));
		arguments[i] = (NullableDatum){value, false};
	}
	return true;
}

/* The state is an array without NULLs, which the transition changes in place too. */
static inline bool
add_in_line(Oid transition, Datum state, const NullableDatum *arguments)
{
	void *moments = DatumGetPointer(state) + ARR_OVERHEAD_NONULLS(1);

	switch (transition)
	{
		case F_FLOAT4_ACCUM:
			return moments_add(moments, DatumGetFloat4(arguments[0].value));
		case F_FLOAT8_ACCUM:
			return moments_add(moments, DatumGetFloat8(arguments[0].value));
		case F_FLOAT8_REGR_ACCUM:
			return VARSIZE(DatumGetPointer(state)) ==
					   ARR_OVERHEAD_NONULLS(1) + sizeof(PairMoments) &&
				   moments_add_pair(moments, DatumGetFloat8(arguments[0].value),
									DatumGetFloat8(arguments[1].value));
		default:
			return false;
	}
}

static void
update_native(BatchAggregate *aggregate, const BatchRows *rows, char *const *groups)
{
	for (int i = 0; i < rows->count; i++)
	{
		int position = rows->positions[i];
		ValueState *state = (ValueState *) (groups[position] + aggregate->offset);
		NullableDatum arguments[1 + AGGREGATE_MAX_ARGUMENTS] = {0};

		if (!read_arguments(aggregate, rows->batch, position, arguments + 1) ||
			(state->present &&
			 add_in_line(aggregate->transition.fn_oid, state->value, arguments + 1)))
			continue;
		if (!state->present && !aggregate->initial.isnull)
		{
			MemoryContext caller = MemoryContextSwitchTo(aggregate->states);

			state->value =
				datumCopy(aggregate->initial.value, aggregate->state_type.by_value,
						  aggregate->state_type.length);
			state->present = true;
			MemoryContextSwitchTo(caller);
		}
		arguments[0] = (NullableDatum){state->value, !state->present};
		state->value = aggregate_call(aggregate, &aggregate->transition, arguments,
									  aggregate->states)
						   .value;
		state->present = true;
		batch_release_scratch();
	}
}

static NullableDatum
native_result(BatchAggregate *aggregate, void *pointer)
{
	ValueState *state = pointer;
	NullableDatum value =
		state->present ? (NullableDatum){state->value, false} : aggregate->initial;

	/* Every one of these aggregates is NULL if its state is. */
	if (value.isnull || !OidIsValid(aggregate->finish.fn_oid))
		return value;
	return aggregate_call(aggregate, &aggregate->finish, &value, CurrentMemoryContext);
}

const AggregateKind aggregate_native = {sizeof(ValueState), update_native, native_result};
