/*
 * expr_filter.c
 *	  Finds the rows of a batch that pass a list of conditions.
 *
 * Each condition sees only the rows that passed those before it, so an excluded row
 * raises no error.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "batch/expr_node.h"

/* One condition, or several in a row that make a range. */
typedef struct FilterStep
{
	BatchRange *range;
	List *conditions;
} FilterStep;

struct BatchFilter
{
	List *steps;
	MemoryContext scratch;
	uint16 positions[BATCH_ROWS];
};

BatchFilter *
batch_filter_create(List *quals, ScanState *node)
{
	BatchFilter *filter;
	FilterStep *step = NULL;
	ListCell *cell;

	if (quals == NIL)
		return NULL;

	filter = palloc(sizeof(BatchFilter));
	filter->steps = NIL;
	filter->scratch = AllocSetContextCreate(CurrentMemoryContext, "batch filter",
											ALLOCSET_DEFAULT_SIZES);
	foreach (cell, quals)
	{
		if (step == NULL || step->range == NULL ||
			!batch_range_extend(&step->range, lfirst(cell)))
		{
			step = palloc0(sizeof(FilterStep));
			(void) batch_range_extend(&step->range, lfirst(cell));
			filter->steps = lappend(filter->steps, step);
		}
		step->conditions =
			lappend(step->conditions, batch_expr_create(lfirst(cell), node));
	}
	return filter;
}

/* Keeps the rows for which the condition is true, with their positions in kept. */
static void
narrow_rows(BatchExpr *condition, BatchRows *rows, uint16 *kept)
{
	BatchRows rest = *rows;
	int nkept = 0;

	for (int done = 0; done < rows->count; done += rest.count)
	{
		const uint16 *positions = rows->positions + done;
		const Datum *values;

		rest.positions = positions;
		rest.count = rows->count - done;
		values = batch_expr_eval(condition, &rest)->values;

		/* NULL is stored as zero, which reads as false. */
		for (int i = 0, count = rest.count; i < count; i++)
		{
			kept[nkept] = positions[i];
			nkept += DatumGetBool(values[i]);
		}
		MemoryContextReset(CurrentMemoryContext);
	}
	if (nkept < rows->count)
		rows->positions = kept;
	rows->count = nkept;
}

BatchRows
batch_filter_apply(BatchFilter *filter, const Batch *batch)
{
	return batch_filter_narrow(filter, batch_all_rows(batch));
}

BatchRows
batch_filter_narrow(BatchFilter *filter, BatchRows rows)
{
	MemoryContext caller = MemoryContextSwitchTo(filter->scratch);
	ListCell *cell;

	foreach (cell, filter->steps)
	{
		const FilterStep *step = lfirst(cell);
		ListCell *condition;

		if (step->range != NULL &&
			batch_range_apply(step->range, &rows, filter->positions))
			continue;
		foreach (condition, step->conditions)
			narrow_rows(lfirst(condition), &rows, filter->positions);
	}
	MemoryContextSwitchTo(caller);
	return rows;
}
