/*
 * aggregate_fold.c
 *	  Aggregates whose state is a value of their input's type, such as min and bit_or.
 *
 * The common operations on words and on scaled numerics are done in line.  Any other
 * goes through the aggregate's transition function.
 */
#include "postgres.h"

#include "utils/float.h"
#include "utils/fmgroids.h"

#include "batch/decimal.h"
#include "batch/group/aggregate_kind.h"

typedef enum Operation
{
	FOLD_CALL,
	FOLD_MIN,
	FOLD_MAX,
	FOLD_AND,
	FOLD_OR,
	FOLD_XOR,
	FOLD_FLOAT_SUM
} Operation;

static Operation
operation_of(const BatchAggregate *aggregate, const BatchColumn *column)
{
	switch (aggregate->transition.fn_oid)
	{
		case F_INT2SMALLER:
		case F_INT4SMALLER:
		case F_INT8SMALLER:
		case F_DATE_SMALLER:
		case F_TIME_SMALLER:
		case F_TIMESTAMP_SMALLER:
		case F_TIMESTAMPTZ_SMALLER:
			return FOLD_MIN;
		case F_INT2LARGER:
		case F_INT4LARGER:
		case F_INT8LARGER:
		case F_DATE_LARGER:
		case F_TIME_LARGER:
		case F_TIMESTAMP_LARGER:
		case F_TIMESTAMPTZ_LARGER:
			return FOLD_MAX;
		case F_NUMERIC_SMALLER:
			return column->is_scaled ? FOLD_MIN : FOLD_CALL;
		case F_NUMERIC_LARGER:
			return column->is_scaled ? FOLD_MAX : FOLD_CALL;
		case F_BOOLAND_STATEFUNC:
		case F_INT2AND:
		case F_INT4AND:
		case F_INT8AND:
			return FOLD_AND;
		case F_BOOLOR_STATEFUNC:
		case F_INT2OR:
		case F_INT4OR:
		case F_INT8OR:
			return FOLD_OR;
		case F_INT2XOR:
		case F_INT4XOR:
		case F_INT8XOR:
			return FOLD_XOR;
		case F_FLOAT8PL:
			return FOLD_FLOAT_SUM;
		default:
			return FOLD_CALL;
	}
}

static pg_attribute_always_inline int64
apply(Operation operation, int64 state, int64 value)
{
	switch (operation)
	{
		case FOLD_MIN:
			return Min(state, value);
		case FOLD_MAX:
			return Max(state, value);
		case FOLD_AND:
			return state & value;
		case FOLD_OR:
			return state | value;
		case FOLD_XOR:
			return state ^ value;
		default:
			Assert(operation == FOLD_FLOAT_SUM);
			return DatumGetInt64(
				Float8GetDatum(float8_pl(DatumGetFloat8(Int64GetDatum(state)),
										 DatumGetFloat8(Int64GetDatum(value)))));
	}
}

/* The state's value in its own type, perhaps in the current memory context. */
static Datum
plain_value(const ValueState *state)
{
	if (!state->is_scaled)
		return state->value;
	return batch_decimal_write((Decimal){DatumGetInt64(state->value), state->scale},
							   palloc(DECIMAL_NUMERIC_SIZE));
}

static void
fold_by_call(BatchAggregate *aggregate, ValueState *state, const ValueState *input)
{
	bool owns_value = state->present && !state->is_scaled && !aggregate->type.by_value;
	Datum value = plain_value(input);
	Decimal decimal;

	if (state->present)
		value = FunctionCall2Coll(&aggregate->transition, aggregate->collation,
								  plain_value(state), value);

	/* A numeric goes back to being scaled, so that the rows after it need no call. */
	if (input->is_scaled && batch_decimal_read(value, &decimal))
	{
		if (owns_value)
			pfree(DatumGetPointer(state->value));
		*state = (ValueState){Int64GetDatum((int64) decimal.mantissa), true, true,
							  decimal.scale};
		batch_release_scratch();
		return;
	}
	if (!aggregate->type.by_value && !(owns_value && value == state->value))
	{
		Size size = batch_value_size(value, aggregate->type);
		void *copy = MemoryContextAlloc(aggregate->states, size);

		value = PointerGetDatum(memcpy(copy, DatumGetPointer(value), size));
		if (owns_value)
			pfree(DatumGetPointer(state->value));
	}
	*state = (ValueState){value, true};
	batch_release_scratch();
}

/* The template of the loops.  With is_one_group, all rows go to groups[0]. */
static pg_attribute_always_inline void
fold_rows(BatchAggregate *aggregate, const BatchRows *rows, char *const *groups,
		  bool is_one_group, Operation operation)
{
	const BatchColumn column = *aggregate_input(aggregate, rows);
	const uint16 *positions = rows->positions;
	int length = aggregate->type.by_value ? aggregate->type.length : (int) sizeof(Datum);
	int scale = column.is_scaled ? column.scale : 0;
	Size offset = aggregate->offset;
	int count = rows->count;

	for (int i = 0; i < count; i++)
	{
		int position = positions[i];
		ValueState *state = (ValueState *) (groups[is_one_group ? 0 : position] + offset);
		Datum value = column.values[position];
		int64 word = batch_value_word(value, length);

		if (column.isnull[position])
			continue;
		if (operation != FOLD_CALL && !state->present)
			*state = (ValueState){Int64GetDatum(word), true, column.is_scaled, scale};
		else if (operation != FOLD_CALL &&
				 likely(state->is_scaled == column.is_scaled && state->scale == scale))
			state->value =
				Int64GetDatum(apply(operation, DatumGetInt64(state->value), word));
		else
			fold_by_call(aggregate, state,
						 &(ValueState){value, true, column.is_scaled, scale});
	}
}

static void
update_fold(BatchAggregate *aggregate, const BatchRows *rows, char *const *groups)
{
	Operation operation = operation_of(aggregate, aggregate_input(aggregate, rows));

	if (operation == FOLD_MIN)
		fold_rows(aggregate, rows, groups, false, FOLD_MIN);
	else if (operation == FOLD_MAX)
		fold_rows(aggregate, rows, groups, false, FOLD_MAX);
	else if (operation == FOLD_FLOAT_SUM)
		fold_rows(aggregate, rows, groups, false, FOLD_FLOAT_SUM);
	else
		fold_rows(aggregate, rows, groups, false, operation);
}

/* Finds the least or greatest of the rows in a register, and folds only that one. */
static bool
update_one_fold(BatchAggregate *aggregate, const BatchRows *rows, void *state)
{
	const BatchColumn *column = aggregate_input(aggregate, rows);
	Operation operation = operation_of(aggregate, column);
	int length = aggregate->type.by_value ? aggregate->type.length : (int) sizeof(Datum);
	BatchRows folded = *rows;
	char *group = (char *) state - aggregate->offset;
	uint16 best = 0;

	if ((operation == FOLD_MIN || operation == FOLD_MAX) && !column->has_nulls &&
		rows->count > 0)
	{
		/* Inverting all bits reverses the order. */
		int64 inversion = operation == FOLD_MAX ? -1 : 0;
		int64 least = PG_INT64_MAX;

		for (int i = 0; i < rows->count; i++)
		{
			uint16 position = rows->positions[i];
			int64 word = batch_value_word(column->values[position], length) ^ inversion;

			best = word <= least ? position : best;
			least = Min(least, word);
		}
		folded = (BatchRows){rows->batch, &best, 1};
	}
	fold_rows(aggregate, &folded, &group, true, operation);
	return true;
}

static NullableDatum
fold_result(BatchAggregate *aggregate, void *state)
{
	return (NullableDatum){plain_value(state), !((ValueState *) state)->present};
}

const AggregateKind aggregate_fold = {sizeof(ValueState), update_fold, fold_result,
									  update_one_fold};
