/*
 * range_match.c
 *	  Pairs a batch of outer rows with the inner rows that are in memory.
 *
 * A nested loop computes the second bound's operands only for pairs that satisfy the
 * first, and they may fail for others.  So here too they are computed only for rows that
 * are in such a pair.
 */
#include "postgres.h"

#include "utils/datum.h"

#include "batch/order/range_join.h"

/* A batch for the keys' expressions, in which only one side's columns are set. */
static const Batch *
view_of(RangeJoin *join, const BatchColumn *columns, bool is_inner, int nrows)
{
	memcpy(join->view->columns + (is_inner ? join->nouter_columns : 0), columns,
		   (is_inner ? join->inner->layout.ncolumns : join->nouter_columns) *
			   sizeof(BatchColumn));
	join->view->nrows = nrows;
	return join->view;
}

static void
add_inner_keys(RangeJoin *join, int bound, const BatchColumn *columns, int count)
{
	MemoryContext caller = MemoryContextSwitchTo(join->scratch);
	BatchRows rows = batch_all_rows(view_of(join, columns, true, count));

	while (rows.count > 0)
	{
		BatchRows some = rows;
		BatchColumn column = *batch_expr_eval(join->inner_keys[bound], &some);
		Batch keys = {.nrows = some.count, .ncolumns = 1, .columns = &column};

		some = batch_all_rows(&keys);
		if (bound == 0)
			store_append(join->index.bounds[0].store, &some);
		else
			range_index_extend(&join->index, &some);
		batch_rows_skip(&rows, some.count);
		MemoryContextReset(join->scratch);
	}
	MemoryContextSwitchTo(caller);
}

void
range_load_inner(RangeJoin *join)
{
	RangeIndex *index = &join->index;
	Batch *batch;

	store_reset(join->inner);
	range_index_reset(index);
	while ((batch = batch_source_next(join->inner_source)) != NULL)
	{
		BatchRows rows = batch_all_rows(batch);

		store_append(join->inner, &rows);
		add_inner_keys(join, 0, batch->columns, batch->nrows);

		/* The second bound's keys, which come later, are taken to be like the first's. */
		if (store_is_full(join->inner,
						  index->nbounds * store_bytes(index->bounds[0].store),
						  &join->node.usage.peak_bytes))
			break;
	}
	join->is_last_part = batch == NULL;
	range_index_sort(index);
}

/* Sets the value of each of these rows' searches, and ends those for which it is NULL. */
static void
set_search_values(RangeJoin *join, int bound, BatchRows rows)
{
	while (rows.count > 0)
	{
		BatchRows some = rows;
		const BatchColumn *column = batch_expr_eval(join->outer_keys[bound], &some);
		int16 length = join->outer_key_types[bound].length;
		bool is_copied =
			!join->outer_key_types[bound].by_value && some.count < rows.count;

		for (int i = 0; i < some.count; i++)
		{
			RangeSearch *search = &join->searches[some.positions[i]];

			search->value = column->values[i];
			if (column->isnull[i])
				search->end = 0;
			else if (bound == 0)
				range_index_narrow(&join->index, search);
			else if (is_copied)
				search->value = datumCopy(search->value, false, length);
		}
		batch_rows_skip(&rows, some.count);
	}
}

/* Gives the index the second bound's keys for so many places. */
static void
extend_index(RangeJoin *join, int64 nplaces)
{
	const RowStore *keys = join->index.bounds[1].store;
	BatchColumn *columns = join->pairs->columns + join->nouter_columns;

	while (keys->nrows < nplaces)
	{
		int count = (int) Min(nplaces - keys->nrows, BATCH_ROWS);

		CHECK_FOR_INTERRUPTS();
		store_fetch(join->inner, join->index.sorted.rows + keys->nrows, count, columns);
		add_inner_keys(join, 1, columns, count);
	}
}

void
range_start_searches(RangeJoin *join)
{
	const Batch *outer = join->outer;
	uint16 positions[BATCH_ROWS];
	BatchRows rows = {view_of(join, outer->columns, false, outer->nrows), positions, 0};
	MemoryContext caller;
	int64 nplaces = 0;

	join->position = 0;
	memset(join->searches, 0, outer->nrows * sizeof(RangeSearch));
	for (int i = 0; join->inner->nrows > 0 && i < outer->nrows; i++)
	{
		if (join->matches_once && join->matched[i])
			continue;
		range_index_find_group(&join->index, outer, i, &join->searches[i]);
		positions[rows.count++] = i;
	}

	MemoryContextReset(join->outer_values);
	caller = MemoryContextSwitchTo(join->outer_values);
	set_search_values(join, 0, rows);
	if (join->index.nbounds > 1)
	{
		rows.count = 0;
		for (int i = 0; i < outer->nrows; i++)
		{
			positions[rows.count] = i;
			rows.count += join->searches[i].end > join->searches[i].next;
			nplaces = Max(nplaces, join->searches[i].end);
		}
		set_search_values(join, 1, rows);
		extend_index(join, nplaces);
	}
	MemoryContextSwitchTo(caller);
}

/* Makes a batch of these outer rows.  The inner columns are the caller's to fill. */
static Batch *
gather_outer(RangeJoin *join, const uint16 *positions, int count)
{
	BatchRows rows = {join->outer, positions, count};

	for (int i = 0; i < join->nouter_columns; i++)
		(void) batch_gather(&rows, i, &join->pairs->columns[i]);
	join->pairs->nrows = count;
	return join->pairs;
}

static Batch *
gather_pairs(RangeJoin *join, const uint16 *positions, const uint64 *rows, int count)
{
	if (count == 0)
		return NULL;
	store_fetch(join->inner, rows, count, join->pairs->columns + join->nouter_columns);
	return gather_outer(join, positions, count);
}

/*
 * Lists the next pairs that satisfy the bounds.  Where one match is enough, each outer
 * row gets only one pair at a time, so that no condition is computed for a pair after it.
 */
static int
find_pairs(RangeJoin *join, uint16 *positions, uint64 *rows)
{
	int count = 0;

	for (int i = join->position; i < join->outer->nrows && count < BATCH_ROWS;)
	{
		int64 place = join->matches_once && join->matched[i]
						  ? -1
						  : range_index_next(&join->index, &join->searches[i]);

		if (place >= 0)
		{
			positions[count] = i;
			rows[count++] = join->index.sorted.rows[place];
		}
		else if (i == join->position)
			join->position++;
		i += place < 0 || join->matches_once;
	}
	return count;
}

Batch *
range_match(RangeJoin *join)
{
	uint16 positions[BATCH_ROWS];
	uint64 rows[BATCH_ROWS];
	MemoryContext caller = MemoryContextSwitchTo(join->scratch);
	int count = find_pairs(join, positions, rows);
	Batch *pairs = gather_pairs(join, positions, rows, count);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(join->scratch);
	if (pairs != NULL && join->filter != NULL)
	{
		BatchRows passed = batch_filter_apply(join->filter, pairs);

		for (int i = 0; i < passed.count; i++)
		{
			positions[i] = positions[passed.positions[i]];
			rows[i] = rows[passed.positions[i]];
		}
		if (passed.count < count)
			pairs = gather_pairs(join, positions, rows, passed.count);
		count = passed.count;
	}
	for (int i = 0; i < count; i++)
		join->matched[positions[i]] = true;
	return join->type == JOIN_ANTI ? NULL : pairs;
}

Batch *
range_lone_rows(RangeJoin *join)
{
	uint16 positions[BATCH_ROWS];
	int count = 0;

	if (join->type != JOIN_LEFT && join->type != JOIN_ANTI)
		return NULL;
	for (int i = 0; i < join->outer->nrows; i++)
		if (!join->matched[i])
			positions[count++] = i;
	for (int i = join->nouter_columns; i < join->pairs->ncolumns; i++)
		batch_column_fill(&join->pairs->columns[i], (NullableDatum){0, true}, count);
	return count > 0 ? gather_outer(join, positions, count) : NULL;
}
