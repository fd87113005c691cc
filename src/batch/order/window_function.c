/*
 * window_function.c
 *	  The functions of a window, for a batch of rows whose places are known.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "batch/order/window_function.h"

WindowKind
window_kind(const WindowFunc *call)
{
	switch (call->winfnoid)
	{
		case F_ROW_NUMBER:
			return WINDOW_ROW_NUMBER;
		case F_RANK_:
			return WINDOW_RANK;
		case F_DENSE_RANK_:
			return WINDOW_DENSE_RANK;
		case F_PERCENT_RANK_:
			return WINDOW_PERCENT_RANK;
		case F_CUME_DIST_:
			return WINDOW_CUME_DIST;
		case F_NTILE:
			return WINDOW_NTILE;
		case F_LAG_ANYELEMENT:
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return WINDOW_LAG;
		case F_LEAD_ANYELEMENT:
		case F_LEAD_ANYELEMENT_INT4:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return WINDOW_LEAD;
		case F_FIRST_VALUE:
		case F_NTH_VALUE:
			return WINDOW_NTH_VALUE;
		case F_LAST_VALUE:
			return WINDOW_LAST_VALUE;
		default:
			return call->winagg ? WINDOW_AGGREGATE : WINDOW_UNSUPPORTED;
	}
}

int
window_number_argument(const WindowFunc *call)
{
	if (call->winfnoid == F_NTILE)
		return 0;
	return !call->winagg && list_length(call->args) > 1 ? 1 : -1;
}

WindowFunction *
window_function_create(const WindowFunc *call, const RowStore *store)
{
	WindowFunction *function = palloc(sizeof(WindowFunction));
	int number = window_number_argument(call);

	*function = (WindowFunction){window_kind(call), .number = 1, .default_column = -1};
	if (function->kind == WINDOW_AGGREGATE)
	{
		AggregateCall aggregate = {call->winfnoid, call->wintype, call->inputcollid,
								   call->args, (Var *) call->aggfilter};

		function->aggregate = sliding_create(&aggregate, store);
		return function;
	}
	if (number >= 0)
		function->number =
			DatumGetInt32(list_nth_node(Const, call->args, number)->constvalue);
	if (call->args != NIL && number != 0)
		function->column = linitial_node(Var, call->args)->varattno - 1;
	if (list_length(call->args) > 2)
		function->default_column = lthird_node(Var, call->args)->varattno - 1;
	return function;
}

/* The rows that are left over make the first tiles one larger. */
static inline int32
tile_of(int64 row, int64 nrows, int64 ntiles)
{
	int64 size = nrows / ntiles;
	int64 nlarger = nrows % ntiles;

	if (row < nlarger * (size + 1))
		return (int32) (row / (size + 1) + 1);
	return (int32) ((row - nlarger) / size + 1);
}

static inline NullableDatum
value_within(const WindowFunction *function, const RowStore *store, const RowPlace *place,
			 int64 row, RowRange range)
{
	if (row >= range.start && row < range.end)
		return store_value(store, row, function->column);
	if (function->default_column >= 0)
		return store_value(store, place->row, function->default_column);
	return (NullableDatum){0, true};
}

static inline NullableDatum
value_of_row(const WindowFunction *function, const RowStore *store, const RowPlace *place)
{
	int64 first = place->partition.start;
	int64 nrows = place->partition.end - first;
	int64 number = function->number;
	Datum value = 0;

	switch (function->kind)
	{
		case WINDOW_ROW_NUMBER:
			value = Int64GetDatum(place->row - first + 1);
			break;
		case WINDOW_RANK:
			value = Int64GetDatum(place->peers.start - first + 1);
			break;
		case WINDOW_DENSE_RANK:
			value = Int64GetDatum(place->dense_rank);
			break;
		case WINDOW_PERCENT_RANK:
			value = Float8GetDatum((double) (place->peers.start - first) /
								   (double) Max(nrows - 1, 1));
			break;
		case WINDOW_CUME_DIST:
			value = Float8GetDatum((double) (place->peers.end - first) / (double) nrows);
			break;
		case WINDOW_NTILE:
			value = Int32GetDatum(tile_of(place->row - first, nrows, number));
			break;
		case WINDOW_LAG:
			return value_within(function, store, place, place->row - number,
								place->partition);
		case WINDOW_LEAD:
			return value_within(function, store, place, place->row + number,
								place->partition);
		case WINDOW_NTH_VALUE:
			return value_within(function, store, place, place->frame.start + number - 1,
								place->frame);
		case WINDOW_LAST_VALUE:
			return value_within(function, store, place, place->frame.end - 1,
								place->frame);
		case WINDOW_AGGREGATE:
			return sliding_result(function->aggregate, place->frame.start,
								  place->frame.end);
		case WINDOW_UNSUPPORTED:
			Assert(false);
	}
	return (NullableDatum){value, false};
}

void
window_function_compute(WindowFunction *function, const RowStore *store,
						const RowPlace *places, int count, BatchColumn *result)
{
	const WindowFunction own = *function;
	BatchColumn column = *result;
	NullableDatum datum = {0, true};

	for (int i = 0; i < count; i++)
	{
		/* Rows with one frame share an aggregate's result, which may be large. */
		if (own.kind != WINDOW_AGGREGATE || i == 0 ||
			places[i].frame.start != places[i - 1].frame.start ||
			places[i].frame.end != places[i - 1].frame.end)
			datum = value_of_row(&own, store, &places[i]);
		column_set(&column, i, datum);
	}
	*result = column;
}
