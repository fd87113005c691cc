/*
 * sliding.c
 *	  An aggregate over a range of a store's rows that moves forwards.
 *
 * Counts, and exact sums and averages, are kept as integers, from which a row can be
 * taken out again.  Numerics must all have one scale for that, since the scale of their
 * sum is the largest in the range.  Anything else is a fold, which starts again whenever
 * the start of the range moves.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "batch/decimal.h"
#include "batch/order/sliding.h"

typedef enum Total
{
	TOTAL_NONE,
	TOTAL_COUNT,
	TOTAL_SUM,
	TOTAL_AVERAGE
} Total;

struct Sliding
{
	const RowStore *store;
	AggregateCall call;
	Total total;
	int column; /* -1 for count(*) */
	Fold *fold;
	bool is_folding; /* for the rows that are in the store now */

	int64 start; /* the rows that have been added */
	int64 end;
	int64 count;
	Decimal sum; /* a store has too few rows for an overflow */
};

static Total
total_of(Oid function)
{
	switch (function)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
			return TOTAL_COUNT;
		case F_SUM_INT2:
		case F_SUM_INT4:
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
			return TOTAL_SUM;
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
		case F_AVG_NUMERIC:
			return TOTAL_AVERAGE;
		default:
			return TOTAL_NONE;
	}
}

bool
sliding_supports(Oid function, bool drops_rows)
{
	return fold_supports(function) && (!drops_rows || total_of(function) != TOTAL_NONE ||
									   !fold_has_inverse(function));
}

Sliding *
sliding_create(const AggregateCall *call, const RowStore *store)
{
	Sliding *sliding = palloc0(sizeof(Sliding));

	sliding->store = store;
	sliding->call = *call;
	sliding->total = total_of(call->function);
	sliding->column =
		call->arguments ? linitial_node(Var, call->arguments)->varattno - 1 : -1;
	sliding->fold = fold_create(call, store);
	return sliding;
}

static bool
find_common_scale(Sliding *sliding)
{
	bool is_first = true;

	for (int64 row = 0; row < sliding->store->nrows; row++)
	{
		NullableDatum datum = store_value(sliding->store, row, sliding->column);
		Decimal decimal;

		if (datum.isnull)
			continue;
		if (!batch_decimal_read(datum.value, &decimal) ||
			(!is_first && decimal.scale != sliding->sum.scale))
			return false;
		sliding->sum.scale = decimal.scale;
		is_first = false;
	}
	return true;
}

static void
restart(Sliding *sliding, int64 row)
{
	sliding->start = row;
	sliding->end = row;
	sliding->count = 0;
	sliding->sum.mantissa = 0;
	if (sliding->is_folding)
		fold_restart(sliding->fold);
}

bool
sliding_start(Sliding *sliding, bool drops_rows)
{
	sliding->is_folding = sliding->total == TOTAL_NONE;
	if ((sliding->total == TOTAL_SUM || sliding->total == TOTAL_AVERAGE) &&
		!sliding->store->layout.types[sliding->column].by_value &&
		!find_common_scale(sliding))
	{
		if (drops_rows)
			return false;
		sliding->is_folding = true;
	}
	restart(sliding, 0);
	return true;
}

/* The sign is 1 to add a row, and -1 to take it out. */
static inline void
change_total(Sliding *sliding, int64 row, int sign)
{
	NullableDatum datum = {0, false};
	Decimal addend = {0};
	BatchType type;

	if (sliding->column >= 0)
		datum = store_value(sliding->store, row, sliding->column);
	if (datum.isnull || !filter_passes(sliding->call.filter, sliding->store, row))
		return;
	sliding->count += sign;
	if (sliding->total == TOTAL_COUNT)
		return;

	type = sliding->store->layout.types[sliding->column];
	if (type.by_value)
		addend.mantissa = batch_value_word(datum.value, type.length);
	else
		(void) batch_decimal_read(datum.value, &addend);
	sliding->sum.mantissa += sign * addend.mantissa;
}

static NullableDatum
total_result(const Sliding *sliding)
{
	Datum result;

	if (sliding->total == TOTAL_COUNT)
		return (NullableDatum){Int64GetDatum(sliding->count), false};
	if (sliding->count == 0)
		return (NullableDatum){0, true};
	if (sliding->call.result_type == INT8OID)
		return (NullableDatum){Int64GetDatum((int64) sliding->sum.mantissa), false};

	result = batch_decimal_write(sliding->sum, palloc(DECIMAL_NUMERIC_SIZE));
	if (sliding->total == TOTAL_AVERAGE)
		result = DirectFunctionCall2(numeric_div, result,
									 NumericGetDatum(int64_to_numeric(sliding->count)));
	return (NullableDatum){result, false};
}

NullableDatum
sliding_result(Sliding *sliding, int64 start, int64 end)
{
	Assert(start <= end && start >= sliding->start && end >= sliding->end);
	if (start > sliding->start && (sliding->is_folding || start >= sliding->end))
		restart(sliding, start);

	if (sliding->is_folding)
	{
		for (; sliding->end < end; sliding->end++)
			if (filter_passes(sliding->call.filter, sliding->store, sliding->end))
				fold_add(sliding->fold, sliding->end);
		return fold_result(sliding->fold);
	}
	for (; sliding->start < start; sliding->start++)
		change_total(sliding, sliding->start, -1);
	for (; sliding->end < end; sliding->end++)
		change_total(sliding, sliding->end, 1);
	return total_result(sliding);
}
