/*
 * ordered.c
 *	  Aggregation of sorted groups in batches, as an executor node, and its plan.
 *
 * It is for aggregates that need their group's rows in an order of their own.  Each group
 * is a partition, and the inner plan, an Agg, describes the work.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "batch/order/ordered_call.h"
#include "batch/order/partitions.h"
#include "batch/order/partitions_plan.h"
#include "batch/order/sort.h"
#include "batch/order/usage.h"

typedef struct BatchOrdered
{
	PartitionNode base;
	List *calls;
	RowList list;
	int64 next; /* the first row of the store's next group */
} BatchOrdered;

static bool
store_next_groups(BatchOrdered *ordered)
{
	PartitionNode *base = &ordered->base;
	ListCell *cell;

	ordered->next = 0;
	if (!partitions_fill(base))
	{
		/* PostgreSQL's node knows what to make of no rows at all. */
		if (base->last->nrows == 0)
			partitions_hand_over(base);
		return false;
	}
	foreach (cell, ordered->calls)
		ordered_call_start(lfirst(cell));
	return true;
}

static Batch *
ordered_produce(BatchNode *node)
{
	BatchOrdered *ordered = (BatchOrdered *) node;
	PartitionNode *base = &ordered->base;
	uint64 starts[BATCH_ROWS + 1];
	BatchColumn *column;
	MemoryContext caller;
	ListCell *cell;
	int count = 0;

	if (base->is_handed_over ||
		(ordered->next == base->store->nrows && !store_next_groups(ordered)))
		return partitions_rest(base);

	starts[0] = ordered->next;
	while (count < BATCH_ROWS && ordered->next < base->store->nrows)
		starts[++count] = ordered->next =
			partitions_next_mark(base, ordered->next, STARTS_PARTITION);
	store_fetch(base->store, starts, count, base->fetched->columns);
	base->fetched->nrows = count;

	column = partitions_start_result(base, base->fetched);
	caller = MemoryContextSwitchTo(base->results);
	foreach (cell, ordered->calls)
	{
		for (int i = 0; i < count; i++)
			column_set(column, i,
					   ordered_call_result(lfirst(cell), (int64) starts[i],
										   (int64) starts[i + 1]));
		column++;
	}
	MemoryContextSwitchTo(caller);
	return base->result;
}

static void
ordered_begin(CustomScanState *node, EState *estate, int eflags)
{
	BatchOrdered *ordered = (BatchOrdered *) node;
	PartitionNode *base = &ordered->base;
	const Agg *plan = castNode(Agg, innerPlan(node->ss.ps.plan));
	ListCell *cell;

	partitions_begin(base, eflags, ordered_produce);
	base->partition_keys = sort_keys_for_equality(
		plan->numCols, plan->grpColIdx, plan->grpOperators, plan->grpCollations);
	foreach (cell, base->calls)
		ordered->calls =
			lappend(ordered->calls,
					ordered_call_create(lfirst(cell), base->store, &ordered->list));
}

static void
ordered_rescan(CustomScanState *node)
{
	BatchOrdered *ordered = (BatchOrdered *) node;

	partitions_rescan(&ordered->base);
	ordered->next = 0;
}

static const CustomExecMethods ordered_exec_methods = {
	.CustomName = "BatchOrderedAggregate",
	.BeginCustomScan = ordered_begin,
	.ExecCustomScan = batch_node_exec,
	.EndCustomScan = partitions_end,
	.ReScanCustomScan = ordered_rescan,
	USAGE_METHODS,
};

static Node *
ordered_create(CustomScan *plan)
{
	return batch_node_create(sizeof(BatchOrdered), &ordered_exec_methods);
}

const CustomScanMethods batch_ordered_methods = {"BatchOrderedAggregate", ordered_create};

/*
 * Whether the input is a batch sort that had better carry the computed arguments than
 * their operands: a percentile's double, for instance, rather than a numeric.
 */
static bool
arguments_are_narrow(const PartitionPlan *plan)
{
	const Plan *child = outerPlan(plan->original);
	ListCell *cell;

	if (!IsA(child, CustomScan) || ((CustomScan *) child)->methods != &batch_sort_methods)
		return false;
	foreach (cell, plan->inputs)
		if (!IsA(lfirst(cell), Var) && !get_typbyval(exprType(lfirst(cell))))
			return false;
	return list_length(plan->inputs) <= list_length(child->targetlist);
}

Plan *
batch_plan_ordered(BatchRewrite *rewrite, Agg *agg)
{
	Agg *native = makeNode(Agg);
	bool has_order = false;
	PartitionPlan plan;
	ListCell *cell;

	if ((agg->aggstrategy != AGG_SORTED && agg->aggstrategy != AGG_PLAIN) ||
		agg->groupingSets != NIL || agg->aggsplit != AGGSPLIT_SIMPLE ||
		!partition_plan_start(&plan, &agg->plan, agg->plan.qual))
		return &agg->plan;

	foreach (cell, plan.calls)
	{
		Aggref *aggref = lfirst(cell);
		ListCell *argument;

		if (!ordered_call_supports(aggref))
			return &agg->plan;
		has_order |= aggref->aggorder != NIL || aggref->aggdistinct != NIL;
		foreach (argument, aggref->args)
		{
			TargetEntry *target = lfirst(argument);

			target->expr = partition_plan_input(&plan, target->expr, aggref->aggfilter);
		}
		aggref->aggfilter = partition_plan_input(&plan, aggref->aggfilter, NULL);
	}
	if (!has_order)
		return &agg->plan;

	*native = *agg;
	native->grpColIdx = partition_plan_keys(&plan, agg->grpColIdx, agg->numCols);
	if (arguments_are_narrow(&plan))
		plan.inputs = sort_compute_first(rewrite, &agg->plan, plan.inputs);
	return partition_plan_finish(rewrite, &plan, &native->plan, &batch_ordered_methods);
}
