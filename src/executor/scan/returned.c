/*
 * returned.c
 *	  Yields the rows that a write returns, and counts them for the command tag.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "miscadmin.h"
#include "utils/tuplesort.h"

#include "executor/scan/returned.h"

typedef struct ReturnedOrder
{
	Tuplesortstate *sort;
	TupleTableSlot *row;
} ReturnedOrder;

/* The rows come shard by shard, and each has its position in the source at its end. */
static ReturnedOrder *
sort_by_position(JoinOptState *state, GatheredRows gather, TupleTableSlot *slot)
{
	TupleDesc columns = slot->tts_tupleDescriptor;
	ReturnedOrder *order = palloc(sizeof(ReturnedOrder));

	order->row =
		ExecInitExtraTupleSlot(state->css.ss.ps.state, columns, &TTSOpsMinimalTuple);
	order->sort = tuplesort_begin_heap(
		columns, 1, &(AttrNumber){(AttrNumber) columns->natts}, &(Oid){Int8LessOperator},
		&(Oid){InvalidOid}, &(bool){false}, work_mem, NULL, TUPLESORT_NONE);
	while (!TTS_EMPTY(gather(state, slot)))
		tuplesort_puttupleslot(order->sort, slot);
	tuplesort_performsort(order->sort);
	return order;
}

static TupleTableSlot *
next_in_order(JoinOptState *state, GatheredRows gather, TupleTableSlot *slot)
{
	if (state->order == NULL)
		state->order = sort_by_position(state, gather, slot);
	if (!tuplesort_gettupleslot(state->order->sort, true, false, state->order->row, NULL))
		return ExecClearTuple(slot);
	return ExecCopySlot(slot, state->order->row);
}

TupleTableSlot *
returned_next(JoinOptState *state, GatheredRows gather)
{
	EState *estate = state->css.ss.ps.state;
	TupleTableSlot *row = state->css.ss.ss_ScanTupleSlot;

	row = state->write->keeps_order ? next_in_order(state, gather, row)
									: gather(state, row);
	if (!state->write->sets_tag)
		return row;

	/* A function that fetches only the first rows expects the count to be of those. */
	if (state->write->returns_rows)
		estate->es_processed += !TupIsNull(row);
	else
		estate->es_processed = state->rows_written;
	return row;
}

void
returned_end(JoinOptState *state)
{
	if (state->order != NULL)
		tuplesort_end(state->order->sort);
}
