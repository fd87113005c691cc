/*
 * aggregate.c
 *	  Aggregate functions that take their input in batches.
 *
 * A sum of numerics is kept as a scaled integer.  What that cannot hold goes to a state
 * of PostgreSQL's own aggregate, and the two are put together at the end.  The same route
 * gives a partial aggregate the serialized state that its Finalize node expects.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "batch/group/aggregate.h"
#include "batch/decimal.h"

typedef enum AggregateKind
{
	AGGREGATE_UNSUPPORTED,
	AGGREGATE_COUNT,
	AGGREGATE_SUM_SMALL, /* of smallint or integer, as a bigint */
	AGGREGATE_SUM_BIGINT,
	AGGREGATE_SUM_NUMERIC,
	AGGREGATE_FOLD /* the first value, then a function of the state and each value */
} AggregateKind;

/* What the catalog says of an aggregate */
typedef struct Definition
{
	AggregateKind kind;
	Oid transition;
	Oid final;
	Oid serialize;
} Definition;

typedef struct ValueState
{
	Datum value;
	bool present;
} ValueState;

typedef struct SumState
{
	int128 mantissa;
	int scale;
	bool present;
	Datum native; /* PostgreSQL's transition state, or zero */
} SumState;

struct BatchAggregate
{
	AggregateKind kind;
	int column; /* -1 for count(*) */
	BatchType type;
	Size offset;
	MemoryContext states;
	MemoryContext scratch;

	Oid collation;
	FmgrInfo transition;
	FmgrInfo finish; /* a sum's final or serialization function */
	bool partial;
	WindowAggState *caller; /* the least that AggCheckCallContext accepts */
};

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
			return function < FirstGenbkiObjectId;
	return false;
}

static Definition
look_up(Oid function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
	Form_pg_aggregate form;
	Definition definition;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	definition = (Definition){AGGREGATE_UNSUPPORTED, form->aggtransfn, form->aggfinalfn,
							  form->aggserialfn};

	if (function == F_COUNT_ || function == F_COUNT_ANY)
		definition.kind = AGGREGATE_COUNT;
	else if (function == F_SUM_INT2 || function == F_SUM_INT4)
		definition.kind = AGGREGATE_SUM_SMALL;
	else if (function == F_SUM_INT8)
		definition.kind = AGGREGATE_SUM_BIGINT;
	else if (function == F_SUM_NUMERIC)
		definition.kind = AGGREGATE_SUM_NUMERIC;
	else if (is_known_fold(function) && !OidIsValid(form->aggfinalfn) &&
			 func_strict(form->aggtransfn) &&
			 heap_attisnull(tuple, Anum_pg_aggregate_agginitval, NULL))
		definition.kind = AGGREGATE_FOLD;
	ReleaseSysCache(tuple);
	return definition;
}

bool
batch_aggregate_supports(const Aggref *aggref)
{
	return aggref->aggkind == AGGKIND_NORMAL && aggref->aggdistinct == NIL &&
		   aggref->aggorder == NIL && list_length(aggref->args) <= 1 &&
		   !DO_AGGSPLIT_COMBINE(aggref->aggsplit) &&
		   look_up(aggref->aggfnoid).kind != AGGREGATE_UNSUPPORTED &&
		   batch_function_is_executable(aggref->aggfnoid);
}

static bool
is_decimal_sum(const BatchAggregate *aggregate)
{
	return aggregate->kind == AGGREGATE_SUM_BIGINT ||
		   aggregate->kind == AGGREGATE_SUM_NUMERIC;
}

BatchAggregate *
batch_aggregate_create(const Aggref *aggref, Size *group_size, MemoryContext states)
{
	BatchAggregate *aggregate = palloc0(sizeof(BatchAggregate));
	Definition definition = look_up(aggref->aggfnoid);

	aggregate->kind = definition.kind;
	aggregate->column = -1;
	if (aggref->args != NIL)
	{
		Var *argument = castNode(Var, linitial_node(TargetEntry, aggref->args)->expr);

		aggregate->column = argument->varattno - 1;
		get_typlenbyval(argument->vartype, &aggregate->type.length,
						&aggregate->type.by_value);
	}
	aggregate->states = states;
	aggregate->scratch = AllocSetContextCreate(CurrentMemoryContext, "batch aggregate",
											   ALLOCSET_DEFAULT_SIZES);
	aggregate->collation = aggref->inputcollid;
	fmgr_info(definition.transition, &aggregate->transition);

	aggregate->offset = *group_size;
	if (is_decimal_sum(aggregate))
	{
		aggregate->partial = DO_AGGSPLIT_SERIALIZE(aggref->aggsplit);
		aggregate->caller = makeNode(WindowAggState);
		fmgr_info(aggregate->partial ? definition.serialize : definition.final,
				  &aggregate->finish);
		*group_size += sizeof(SumState);
	}
	else
		*group_size +=
			aggregate->kind == AGGREGATE_COUNT ? sizeof(int64) : sizeof(ValueState);
	return aggregate;
}

/* Calls one of a sum's own functions, which makes any new state in that context. */
static Datum
call_native(BatchAggregate *aggregate, FmgrInfo *function, const Datum arguments[2],
			MemoryContext context)
{
	LOCAL_FCINFO(call, 2);

	CHECK_FOR_INTERRUPTS();
	aggregate->caller->curaggcontext = context;
	InitFunctionCallInfoData(*call, function, function->fn_nargs, InvalidOid,
							 (Node *) aggregate->caller, NULL);
	call->args[0] = (NullableDatum){arguments[0], arguments[0] == 0};
	call->args[1] = (NullableDatum){arguments[1], false};
	return FunctionCallInvoke(call);
}

static void
add_native(BatchAggregate *aggregate, SumState *sum, Datum value, MemoryContext context)
{
	sum->native = call_native(aggregate, &aggregate->transition,
							  (Datum[]){sum->native, value}, context);
}

/* Moves the scaled integer into the native state. */
static void
flush_sum(BatchAggregate *aggregate, SumState *sum, MemoryContext context)
{
	if (!sum->present)
		return;
	if (aggregate->kind == AGGREGATE_SUM_NUMERIC)
		add_native(aggregate, sum,
				   batch_decimal_write((Decimal){sum->mantissa, sum->scale},
									   palloc(DECIMAL_NUMERIC_SIZE)),
				   context);
	else
	{
		/* The aggregate takes bigints, so the total goes in pieces, at most one a row. */
		do
		{
			int64 piece = (int64) Max(Min(sum->mantissa, PG_INT64_MAX), PG_INT64_MIN);

			add_native(aggregate, sum, Int64GetDatum(piece), context);
			sum->mantissa -= piece;
		} while (sum->mantissa != 0);
	}
	sum->mantissa = 0;
	sum->present = false;
}

static pg_attribute_always_inline void
add_decimal(BatchAggregate *aggregate, SumState *sum, Decimal addend)
{
	Decimal total = {sum->mantissa, sum->scale};

	/* No number of rows could take a total from below 2^126 to an overflow. */
	if (likely(addend.scale == total.scale && sum->present))
	{
		sum->mantissa += addend.mantissa;
		return;
	}

	/* Below 2^63 the total can be rescaled, and below 2^126 it can take any addend. */
	if (unlikely(!batch_decimal_is_narrow(total)) &&
		(addend.scale > total.scale || total.mantissa >> 126 != total.mantissa >> 127))
	{
		flush_sum(aggregate, sum, aggregate->states);
		total.mantissa = 0;
	}
	batch_decimal_rescale(&total, addend.scale);
	batch_decimal_rescale(&addend, total.scale);
	sum->mantissa = total.mantissa + addend.mantissa;
	sum->scale = total.scale;
	sum->present = true;
}

static pg_attribute_always_inline void
add_numeric(BatchAggregate *aggregate, SumState *sum, Datum value)
{
	Decimal addend;

	if (likely(batch_decimal_read(value, &addend)))
		add_decimal(aggregate, sum, addend);
	else
	{
		add_native(aggregate, sum, value, aggregate->states);
		MemoryContextReset(aggregate->scratch);
	}
}

static inline void
fold_value(BatchAggregate *aggregate, ValueState *state, Datum value)
{
	if (state->present)
		value = FunctionCall2Coll(&aggregate->transition, aggregate->collation,
								  state->value, value);

	if (!aggregate->type.by_value && value != state->value)
	{
		Size size = batch_value_size(value, aggregate->type);
		void *copy = MemoryContextAlloc(aggregate->states, size);

		value = PointerGetDatum(memcpy(copy, DatumGetPointer(value), size));
		if (state->present)
			pfree(DatumGetPointer(state->value));
	}
	*state = (ValueState){value, true};
	batch_release_scratch();
}

/* The template of every aggregate's loop. */
static pg_attribute_always_inline void
update_as(BatchAggregate *aggregate, const BatchRows *rows, char *const *groups,
		  AggregateKind kind)
{
	const BatchColumn column = rows->batch->columns[aggregate->column];
	const uint16 *positions = rows->positions;
	Size offset = aggregate->offset;
	int length = aggregate->type.length;
	int count = rows->count;

	for (int i = 0; i < count; i++)
	{
		int position = positions[i];
		Datum value = column.values[position];
		void *state = groups[position] + offset;

		if (kind == AGGREGATE_COUNT)
			*(int64 *) state += !column.isnull[position];
		else if (column.isnull[position])
			continue;
		else if (kind == AGGREGATE_SUM_SMALL)
		{
			((ValueState *) state)->value += batch_value_word(value, length);
			((ValueState *) state)->present = true;
		}
		else if (kind == AGGREGATE_SUM_BIGINT)
		{
			((SumState *) state)->mantissa += DatumGetInt64(value);
			((SumState *) state)->present = true;
		}
		else if (kind == AGGREGATE_SUM_NUMERIC && column.is_scaled)
			add_decimal(aggregate, state, (Decimal){DatumGetInt64(value), column.scale});
		else if (kind == AGGREGATE_SUM_NUMERIC)
			add_numeric(aggregate, state, value);
		else if (column.is_scaled)
		{
			int64 space[DECIMAL_NUMERIC_SIZE / sizeof(int64)];

			fold_value(aggregate, state,
					   batch_decimal_write((Decimal){DatumGetInt64(value), column.scale},
										   (char *) space));
		}
		else
			fold_value(aggregate, state, value);
	}
}

void
batch_aggregate_update(BatchAggregate *aggregate, const BatchRows *rows,
					   char *const *groups)
{
	MemoryContext caller = MemoryContextSwitchTo(aggregate->scratch);

	if (aggregate->column < 0)
	{
		for (int i = 0; i < rows->count; i++)
			*(int64 *) (groups[rows->positions[i]] + aggregate->offset) += 1;
	}
	else if (aggregate->kind == AGGREGATE_COUNT)
		update_as(aggregate, rows, groups, AGGREGATE_COUNT);
	else if (aggregate->kind == AGGREGATE_SUM_SMALL)
		update_as(aggregate, rows, groups, AGGREGATE_SUM_SMALL);
	else if (aggregate->kind == AGGREGATE_SUM_BIGINT)
		update_as(aggregate, rows, groups, AGGREGATE_SUM_BIGINT);
	else if (aggregate->kind == AGGREGATE_SUM_NUMERIC)
		update_as(aggregate, rows, groups, AGGREGATE_SUM_NUMERIC);
	else
		update_as(aggregate, rows, groups, AGGREGATE_FOLD);
	batch_release_scratch();
	MemoryContextSwitchTo(caller);
}

static NullableDatum
sum_result(BatchAggregate *aggregate, SumState *sum)
{
	SumState copy = *sum;
	Datum result;

	if (sum->native != 0)
		flush_sum(aggregate, sum, aggregate->states);
	else if (!sum->present)
		return (NullableDatum){0, true};
	else if (aggregate->partial)
	{
		/* PostgreSQL's state is needed only to be serialized, so we make it in a copy. */
		sum = &copy;
		flush_sum(aggregate, sum, CurrentMemoryContext);
	}

	if (sum->native != 0)
		result = call_native(aggregate, &aggregate->finish, (Datum[]){sum->native, 0},
							 CurrentMemoryContext);
	else
		result = batch_decimal_write((Decimal){sum->mantissa, sum->scale},
									 palloc(DECIMAL_NUMERIC_SIZE));
	return (NullableDatum){result, false};
}

NullableDatum
batch_aggregate_result(BatchAggregate *aggregate, char *group)
{
	void *state = group + aggregate->offset;

	if (is_decimal_sum(aggregate))
		return sum_result(aggregate, state);
	if (aggregate->kind == AGGREGATE_COUNT)
		return (NullableDatum){Int64GetDatum(*(int64 *) state), false};
	return (NullableDatum){((ValueState *) state)->value,
						   !((ValueState *) state)->present};
}
