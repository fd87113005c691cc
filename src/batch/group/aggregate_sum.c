/*
 * aggregate_sum.c
 *	  Counts, and sums of integers and numerics.
 *
 * A sum of bigints or numerics starts as a scaled 64-bit integer, and moves to a wide
 * state when it overflows or meets another scale.  That has 128 bits.  What they cannot
 * hold goes to a state of PostgreSQL's own aggregate, and the two are put together at the
 * end.  The same route gives a partial aggregate the state that its Finalize node
 * expects.
 *
 * The loops rely on a NULL being stored as zero.
 */
#include "postgres.h"

#include "batch/decimal.h"
#include "batch/group/aggregate_kind.h"

typedef struct WideSum
{
	int128 mantissa;
	int scale;
	bool present;
	Datum native; /* PostgreSQL's transition state, or zero */
} WideSum;

/* The form is 0 before the first value, then that of the scale, or FORM_WIDE. */
typedef struct SumState
{
	union
	{
		int64 mantissa;
		WideSum *wide;
	};
	int form;
} SumState;

#define FORM_OF_SCALE(scale) ((scale) + 1)
#define SCALE_OF_FORM(form) ((form) - (1))
#define FORM_WIDE (-1)

static int
count_present(const BatchColumn *column, const BatchRows *rows)
{
	int count = rows->count;

	for (int i = 0; column->has_nulls && i < rows->count; i++)
		count -= column->isnull[rows->positions[i]];
	return count;
}

static pg_attribute_always_inline int64
add_up(const BatchColumn *column, const BatchRows *rows, int length)
{
	int64 total = 0;

	for (int i = 0; i < rows->count; i++)
		total += batch_value_word(column->values[rows->positions[i]], length);
	return total;
}

static void
update_count(BatchAggregate *aggregate, const BatchRows *rows, char *const *groups)
{
	const uint16 *positions = rows->positions;
	Size offset = aggregate->offset;
	int count = rows->count;

	if (aggregate->narguments > 0 && aggregate_input(aggregate, rows)->has_nulls)
	{
		const bool *isnull = aggregate_input(aggregate, rows)->isnull;

		for (int i = 0; i < count; i++)
			*(int64 *) (groups[positions[i]] + offset) += !isnull[positions[i]];
		return;
	}
	for (int i = 0; i < count; i++)
		*(int64 *) (groups[positions[i]] + offset) += 1;
}

static bool
update_one_count(BatchAggregate *aggregate, const BatchRows *rows, void *state)
{
	*(int64 *) state += aggregate->narguments > 0
							? count_present(aggregate_input(aggregate, rows), rows)
							: rows->count;
	return true;
}

static NullableDatum
count_result(BatchAggregate *aggregate, void *state)
{
	return (NullableDatum){Int64GetDatum(*(int64 *) state), false};
}

const AggregateKind aggregate_count = {sizeof(int64), update_count, count_result,
									   update_one_count};

static void
update_small_sum(BatchAggregate *aggregate, const BatchRows *rows, char *const *groups)
{
	const BatchColumn column = *aggregate_input(aggregate, rows);
	const uint16 *positions = rows->positions;
	Size offset = aggregate->offset;
	int length = aggregate->type.length;
	int count = rows->count;

	for (int i = 0; i < count; i++)
	{
		int position = positions[i];
		ValueState *state = (ValueState *) (groups[position] + offset);

		state->value += batch_value_word(column.values[position], length);
		state->present |= !column.isnull[position];
	}
}

static bool
update_one_small_sum(BatchAggregate *aggregate, const BatchRows *rows, void *pointer)
{
	const BatchColumn *column = aggregate_input(aggregate, rows);
	ValueState *state = pointer;

	state->value += aggregate->type.length == sizeof(int32)
						? add_up(column, rows, sizeof(int32))
						: add_up(column, rows, sizeof(int16));
	state->present |= count_present(column, rows) > 0;
	return true;
}

static NullableDatum
small_sum_result(BatchAggregate *aggregate, void *state)
{
	return (NullableDatum){((ValueState *) state)->value,
						   !((ValueState *) state)->present};
}

const AggregateKind aggregate_small_sum = {sizeof(ValueState), update_small_sum,
										   small_sum_result, update_one_small_sum};

static void
add_native(BatchAggregate *aggregate, WideSum *sum, Datum value, MemoryContext context)
{
	NullableDatum arguments[] = {{sum->native, sum->native == 0}, {value, false}};

	sum->native =
		aggregate_call(aggregate, &aggregate->transition, arguments, context).value;
}

/* Moves the scaled integer into the native state. */
static void
flush_sum(BatchAggregate *aggregate, WideSum *sum, MemoryContext context)
{
	if (!sum->present)
		return;
	if (!aggregate->type.by_value)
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

static WideSum
as_wide(const SumState *state)
{
	Assert(state->form != FORM_WIDE);
	if (state->form == 0)
		return (WideSum){0};
	return (WideSum){state->mantissa, SCALE_OF_FORM(state->form), true};
}

static WideSum *
widen(BatchAggregate *aggregate, SumState *state)
{
	if (state->form != FORM_WIDE)
	{
		WideSum *wide = MemoryContextAlloc(aggregate->states, sizeof(WideSum));

		*wide = as_wide(state);
		*state = (SumState){.wide = wide, .form = FORM_WIDE};
	}
	return state->wide;
}

static pg_noinline void
add_wide(BatchAggregate *aggregate, SumState *state, int64 mantissa, int scale)
{
	WideSum *sum = widen(aggregate, state);
	Decimal total = {sum->mantissa, sum->scale};
	Decimal addend = {mantissa, scale};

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
add_scaled(BatchAggregate *aggregate, SumState *state, int64 mantissa, int scale)
{
	int form = FORM_OF_SCALE(scale);
	int64 total;

	/* This is one test without a branch, since first values may come at random. */
	if (likely(((state->form == form) | (state->form == 0)) &&
			   !pg_add_s64_overflow(state->mantissa, mantissa, &total)))
	{
		state->mantissa = total;
		state->form = form;
	}
	else
		add_wide(aggregate, state, mantissa, scale);
}

static pg_attribute_always_inline void
add_numeric(BatchAggregate *aggregate, SumState *state, Datum value)
{
	Decimal addend;

	if (likely(batch_decimal_read(value, &addend)))
		add_scaled(aggregate, state, (int64) addend.mantissa, addend.scale);
	else
	{
		add_native(aggregate, widen(aggregate, state), value, aggregate->states);
		MemoryContextReset(aggregate->scratch);
	}
}

/* Whether a column has 64-bit integers, and then their scale. */
static bool
has_integers(const BatchAggregate *aggregate, const BatchColumn *column, int *scale)
{
	*scale = column->is_scaled ? column->scale : 0;
	return column->is_scaled || aggregate->type.by_value;
}

static void
update_sum(BatchAggregate *aggregate, const BatchRows *rows, char *const *groups)
{
	const BatchColumn column = *aggregate_input(aggregate, rows);
	const uint16 *positions = rows->positions;
	Size offset = aggregate->offset;
	int count = rows->count;
	int scale;
	bool integers = has_integers(aggregate, &column, &scale);

	if (integers && !column.has_nulls)
	{
		for (int i = 0; i < count; i++)
			add_scaled(aggregate, (SumState *) (groups[positions[i]] + offset),
					   DatumGetInt64(column.values[positions[i]]), scale);
		return;
	}
	for (int i = 0; i < count; i++)
	{
		int position = positions[i];
		SumState *state = (SumState *) (groups[position] + offset);

		if (column.isnull[position])
			continue;
		if (integers)
			add_scaled(aggregate, state, DatumGetInt64(column.values[position]), scale);
		else
			add_numeric(aggregate, state, column.values[position]);
	}
}

static bool
update_one_sum(BatchAggregate *aggregate, const BatchRows *rows, void *state)
{
	const BatchColumn *column = aggregate_input(aggregate, rows);
	int64 total = 0;
	int scale;

	if (!has_integers(aggregate, column, &scale))
		return false;
	for (int i = 0; i < rows->count; i++)
		if (unlikely(pg_add_s64_overflow(
				total, DatumGetInt64(column->values[rows->positions[i]]), &total)))
			return false;
	if (count_present(column, rows) > 0)
		add_scaled(aggregate, state, total, scale);
	return true;
}

static NullableDatum
sum_result(BatchAggregate *aggregate, void *pointer)
{
	SumState *state = pointer;
	WideSum copy = state->form == FORM_WIDE ? *state->wide : as_wide(state);

	if (copy.native != 0)
		flush_sum(aggregate, state->wide, aggregate->states);
	else if (!copy.present)
		return (NullableDatum){0, true};
	else if (aggregate->is_partial)
	{
		/* PostgreSQL's state is needed only to be serialized, so we make it in a copy. */
		flush_sum(aggregate, &copy, CurrentMemoryContext);
	}
	else
		return (NullableDatum){batch_decimal_write((Decimal){copy.mantissa, copy.scale},
												   palloc(DECIMAL_NUMERIC_SIZE)),
							   false};
	return aggregate_call(aggregate, &aggregate->finish,
						  &(NullableDatum){copy.native, false}, CurrentMemoryContext);
}

/* Makes a scaled column, if all of the sums are narrow and have one scale. */
static bool
sum_results(BatchAggregate *aggregate, char *const *groups, int count,
			BatchColumn *column)
{
	int form = 0;

	if (aggregate->is_partial)
		return false;
	column->has_nulls = false;
	for (int i = 0; i < count; i++)
	{
		const SumState *state = (SumState *) (groups[i] + aggregate->offset);

		form = form == 0 ? state->form : form;
		if (form == FORM_WIDE || (state->form != form && state->form != 0) ||
			state->mantissa == PG_INT64_MIN)
			return false;
		column->values[i] = Int64GetDatum(state->mantissa);
		column->isnull[i] = state->form == 0;
		column->has_nulls |= state->form == 0;
	}
	column->is_scaled = true;
	column->scale = Max(SCALE_OF_FORM(form), 0);
	return true;
}

const AggregateKind aggregate_decimal_sum = {sizeof(SumState), update_sum, sum_result,
											 update_one_sum, sum_results};
