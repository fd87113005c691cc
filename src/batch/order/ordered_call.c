/*
 * ordered_call.c
 *	  One aggregate, with or without an order of its own, over a group of stored rows.
 *
 * A percentile has only the one or two places sorted that it reads.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_aggregate.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"

#include "batch/order/ordered_call.h"
#include "batch/order/sliding.h"

struct OrderedCall
{
	const Aggref *aggref;
	RowStore *store;
	RowList *list;
	SortKeys keys;
	Sliding *unordered;
	Fold *fold; /* for an ordinary aggregate with ORDER BY or DISTINCT */
};

static const Const *
fraction_of(const Aggref *aggref)
{
	return linitial(aggref->aggdirectargs);
}

bool
ordered_call_supports(const Aggref *aggref)
{
	const Const *fraction;

	switch (aggref->aggfnoid)
	{
		case F_MODE:
			return true;
		case F_PERCENTILE_CONT_FLOAT8_FLOAT8:
		case F_PERCENTILE_DISC_FLOAT8_ANYELEMENT:
			fraction = fraction_of(aggref);
			return IsA(fraction, Const) && !fraction->constisnull &&
				   DatumGetFloat8(fraction->constvalue) >= 0 &&
				   DatumGetFloat8(fraction->constvalue) <= 1;
		default:
			return fold_supports(aggref->aggfnoid);
	}
}

OrderedCall *
ordered_call_create(const Aggref *aggref, RowStore *store, RowList *list)
{
	OrderedCall *call = palloc(sizeof(OrderedCall));
	AggregateCall plain = {aggref->aggfnoid, aggref->aggtype, aggref->inputcollid, NIL,
						   (Var *) aggref->aggfilter};
	ListCell *cell;

	*call = (OrderedCall){aggref, store, list};

	/* The clauses of DISTINCT start with those of ORDER BY. */
	foreach (cell, aggref->aggdistinct ? aggref->aggdistinct : aggref->aggorder)
	{
		SortGroupClause *clause = lfirst(cell);
		Var *key = castNode(Var, get_sortgroupclause_expr(clause, aggref->args));

		sort_keys_add(&call->keys, key->varattno - 1, clause->sortop, key->varcollid,
					  clause->nulls_first);
	}
	if (aggref->aggkind != AGGKIND_NORMAL)
		return call;

	plain.arguments = get_tlist_exprs(aggref->args, false);
	if (call->keys.count == 0)
		call->unordered = sliding_create(&plain, store);
	else
		call->fold = fold_create(&plain, store);
	return call;
}

void
ordered_call_start(OrderedCall *call)
{
	if (call->unordered != NULL)
		(void) sliding_start(call->unordered, false);
}

/* An ordered-set aggregate ignores NULLs. */
static void
list_rows(OrderedCall *call, int64 start, int64 end)
{
	const Var *filter = (Var *) call->aggref->aggfilter;
	const RowStore *store = call->store;
	int column = call->keys.keys[0].column;
	bool takes_nulls = call->fold != NULL;
	uint64 *rows;
	int64 count = 0;

	row_list_prepare(call->list, call->store, end - start);
	rows = call->list->rows;
	for (int64 row = start; row < end; row++)
	{
		rows[count] = row;
		count += filter_passes(filter, store, row) &&
				 (takes_nulls || !store_value(store, row, column).isnull);
	}
	call->list->count = count;
}

static void
sort_places(OrderedCall *call, int64 from, int64 to)
{
	radix_sort(call->list, call->store, &call->keys, from, to);
}

static Datum
key_at(const OrderedCall *call, int64 place)
{
	return store_value(call->store, call->list->rows[place], call->keys.keys[0].column)
		.value;
}

static bool
repeats_last(const OrderedCall *call, int64 place)
{
	const uint64 *rows = call->list->rows;

	CHECK_FOR_INTERRUPTS();
	return place > 0 && sort_keys_compare_stored(&call->keys, 0, call->store,
												 rows[place - 1], rows[place]) == 0;
}

static NullableDatum
fold_in_order(OrderedCall *call)
{
	sort_places(call, 0, call->list->count);
	fold_restart(call->fold);
	for (int64 i = 0; i < call->list->count; i++)
		if (call->aggref->aggdistinct == NIL || !repeats_last(call, i))
			fold_add(call->fold, call->list->rows[i]);
	return fold_result(call->fold);
}

/* Of values that are equally frequent, the first wins. */
static Datum
most_frequent(OrderedCall *call)
{
	int64 best = 0;
	int64 best_count = 0;
	int64 first = 0;

	sort_places(call, 0, call->list->count);
	for (int64 i = 0; i < call->list->count; i++)
	{
		if (!repeats_last(call, i))
			first = i;
		if (i - first >= best_count)
		{
			best = first;
			best_count = i - first + 1;
		}
	}
	return key_at(call, best);
}

static Datum
discrete_percentile(OrderedCall *call, double fraction)
{
	int64 place = Max((int64) ceil(fraction * (double) call->list->count) - 1, 0);

	sort_places(call, place, place + 1);
	return key_at(call, place);
}

/* The arithmetic is in the same order as PostgreSQL's, so that it rounds alike. */
static Datum
continuous_percentile(OrderedCall *call, double fraction)
{
	double place = fraction * (double) (call->list->count - 1);
	int64 below = (int64) floor(place);
	int64 above = (int64) ceil(place);
	double low;

	sort_places(call, below, above + 1);
	if (below == above)
		return key_at(call, below);
	low = DatumGetFloat8(key_at(call, below));
	return Float8GetDatum(low + (place - (double) below) *
									(DatumGetFloat8(key_at(call, above)) - low));
}

NullableDatum
ordered_call_result(OrderedCall *call, int64 start, int64 end)
{
	Oid function = call->aggref->aggfnoid;
	double fraction;

	if (call->unordered != NULL)
		return sliding_result(call->unordered, start, end);
	list_rows(call, start, end);
	if (call->fold != NULL)
		return fold_in_order(call);
	if (call->list->count == 0)
		return (NullableDatum){0, true};
	if (function == F_MODE)
		return (NullableDatum){most_frequent(call), false};

	fraction = DatumGetFloat8(fraction_of(call->aggref)->constvalue);
	return (NullableDatum){function == F_PERCENTILE_CONT_FLOAT8_FLOAT8
							   ? continuous_percentile(call, fraction)
							   : discrete_percentile(call, fraction),
						   false};
}
