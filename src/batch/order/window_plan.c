/*
 * window_plan.c
 *	  Turns a WindowAgg into a batch window.
 *
 * The input computes the functions' arguments for every row, where PostgreSQL's node does
 * so only for the rows that a function asks for.  So unless that is all of them, the
 * arguments must be such as cannot fail.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "batch/order/partitions_plan.h"
#include "batch/order/window_function.h"

#define FRAME_WHOLE_PARTITION                                                            \
	(FRAMEOPTION_START_UNBOUNDED_PRECEDING | FRAMEOPTION_END_UNBOUNDED_FOLLOWING)

static bool
frame_is_whole_partition(const WindowAgg *window)
{
	return (window->frameOptions & FRAME_WHOLE_PARTITION) == FRAME_WHOLE_PARTITION ||
		   (window->ordNumCols == 0 && !(window->frameOptions & FRAMEOPTION_ROWS));
}

static bool
aggregate_is_covered(const WindowAgg *window, const WindowFunc *call)
{
	/* Past a run condition PostgreSQL adds no more rows, which might overflow. */
	if (window->runCondition != NIL && call->winfnoid != F_COUNT_ &&
		call->winfnoid != F_COUNT_ANY)
		return false;

	/* A batch could not hold a string or an array of many rows for each of its own. */
	if (get_typlen(call->wintype) < 0 && call->wintype != NUMERICOID &&
		!frame_is_whole_partition(window))
		return false;
	return sliding_supports(call->winfnoid, frame_drops_rows(window));
}

static bool
number_is_valid(const WindowFunc *call, const Const *number)
{
	WindowKind kind = window_kind(call);

	return IsA(number, Const) && !number->constisnull &&
		   (kind == WINDOW_LAG || kind == WINDOW_LEAD ||
			DatumGetInt32(number->constvalue) > 0);
}

/* Makes a call read columns of the input.  Fails if it is not covered. */
static bool
prepare_window_call(PartitionPlan *plan, const WindowAgg *window, WindowFunc *call)
{
	bool reads_every_row = call->winagg && window->runCondition == NIL &&
						   !(window->frameOptions & (FRAMEOPTION_START_OFFSET_FOLLOWING |
													 FRAMEOPTION_END_OFFSET_PRECEDING));
	ListCell *cell;

	if (window_kind(call) == WINDOW_UNSUPPORTED ||
		(call->winagg && !aggregate_is_covered(window, call)) ||
		(call->aggfilter != NULL && !reads_every_row))
		return false;

	foreach (cell, call->args)
	{
		if (foreach_current_index(cell) == window_number_argument(call))
		{
			if (!number_is_valid(call, lfirst(cell)))
				return false;
		}
		else if (reads_every_row || partition_plan_is_plain(lfirst(cell)))
			lfirst(cell) = partition_plan_input(plan, lfirst(cell), call->aggfilter);
		else
			return false;
	}
	call->aggfilter = partition_plan_input(plan, call->aggfilter, NULL);
	return true;
}

/* The Vars of a run condition are entries of the window's own target list. */
static Node *
expand_targets(Node *node, void *targetlist)
{
	if (node != NULL && IsA(node, Var))
		return (Node *) list_nth_node(TargetEntry, targetlist,
									  ((Var *) node)->varattno - 1)
			->expr;
	return expression_tree_mutator(node, expand_targets, targetlist);
}

Plan *
batch_plan_window(BatchRewrite *rewrite, WindowAgg *window)
{
	Plan *original = &window->plan;
	List *qual = original->qual;
	WindowAgg *native = makeNode(WindowAgg);
	PartitionPlan plan;
	ListCell *cell;

	/*
	 * A run condition that has failed stays false for the rest of the partition, so it is
	 * just a filter.  The topmost window's qual has those of the windows below it.  With
	 * only one partition, PostgreSQL's node is the faster, as it stops there and then.
	 */
	if (window->runCondition != NIL && window->topWindow)
	{
		if (window->partNumCols == 0)
			return original;
		qual = list_concat(
			(List *) expand_targets((Node *) window->runCondition, original->targetlist),
			qual);
	}
	if (!frame_is_supported(window) || !partition_plan_start(&plan, original, qual))
		return original;
	foreach (cell, plan.calls)
		if (!prepare_window_call(&plan, window, lfirst(cell)))
			return original;

	*native = *window;
	native->partColIdx =
		partition_plan_keys(&plan, window->partColIdx, window->partNumCols);
	native->ordColIdx = partition_plan_keys(&plan, window->ordColIdx, window->ordNumCols);
	native->runCondition = NIL;
	native->runConditionOrig = NIL;
	return partition_plan_finish(rewrite, &plan, &native->plan, &batch_window_methods);
}
