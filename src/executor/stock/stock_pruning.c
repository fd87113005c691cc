/*
 * stock_pruning.c
 *	  Keeps the pruning of shards from raising an error that no row would have raised.
 *
 * For "key = 100 / $1", PostgreSQL computes the value in order to choose the partitions.
 * It does so when the executor starts, even in a subquery that never runs, and for each
 * arm of an OR.  The unsharded table has no such step, and so no error.
 *
 * Pruning is worth keeping, as it spares the connections to other workers.  So the values
 * that are known at the start are tried first, and only if one fails does a copy of the
 * plan go without them.  The scans' own filters then raise the error if a row reaches it.
 * Values that are known only later cannot be tried, so those of an OR are never used.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"

#include "base/compat.h"
#include "base/plan_tree.h"
#include "base/subtransaction.h"
#include "deparse/failure.h"
#include "executor/stock/stock_pruning.h"

typedef struct Trial
{
	List *values;
	ParamListInfo parameters;
} Trial;

/* One PartitionedRelPruneInfo for each partitioned table that the executor prunes. */
static List *
pruned_tables(const PlannedStmt *statement)
{
	List *appends = NIL;
	List *tables = NIL;
	ListCell *cell;
	ListCell *hierarchy;

	foreach (cell,
			 plan_nodes(lappend(list_copy(statement->subplans), statement->planTree)))
		if (IsA(lfirst(cell), Append) || IsA(lfirst(cell), MergeAppend))
			appends = lappend(appends, lfirst(cell));
	foreach (cell, compat_prune_infos(statement, appends))
		foreach (hierarchy, lfirst_node(PartitionPruneInfo, cell)->prune_infos)
			tables = list_concat(tables, lfirst(hierarchy));
	return tables;
}

/* Reading a plan's value is what runs a subquery, which may fail in any way. */
static bool
may_fail(const Node *step)
{
	Node *values;

	if (!IsA(step, PartitionPruneStepOp))
		return false;
	values = (Node *) ((const PartitionPruneStepOp *) step)->exprs;
	return expr_may_fail(values) || plan_reads_plan_value(values);
}

static List *
values_that_may_fail(List *steps)
{
	List *values = NIL;
	ListCell *cell;

	foreach (cell, steps)
		if (may_fail(lfirst(cell)))
			values = list_concat(values, lfirst_node(PartitionPruneStepOp, cell)->exprs);
	return values;
}

static bool
may_fail_within_or(List *steps)
{
	ListCell *cell;

	foreach (cell, steps)
		if (IsA(lfirst(cell), PartitionPruneStepCombine) &&
			((PartitionPruneStepCombine *) lfirst(cell))->combineOp ==
				PARTPRUNE_COMBINE_UNION)
			return values_that_may_fail(steps) != NIL;
	return false;
}

/* A step that combines no others selects every partition. */
static void
disarm(List *steps)
{
	ListCell *cell;

	foreach (cell, steps)
		if (may_fail(lfirst(cell)))
		{
			PartitionPruneStepCombine *all = makeNode(PartitionPruneStepCombine);

			all->step.step_id = ((PartitionPruneStep *) lfirst(cell))->step_id;
			all->combineOp = PARTPRUNE_COMBINE_UNION;
			lfirst(cell) = all;
		}
}

static void
try_values(void *argument)
{
	const Trial *trial = argument;
	ExprContext *context = CreateStandaloneExprContext();
	ListCell *cell;
	bool isnull;

	context->ecxt_param_list_info = trial->parameters;
	foreach (cell, trial->values)
		(void) ExecEvalExprSwitchContext(
			ExecInitExprWithParams(lfirst(cell), trial->parameters), context, &isnull);
	FreeExprContext(context, true);
}

void
stock_pruning_avoid_failures(QueryDesc *query)
{
	Trial trial = {NIL, query->params};
	bool has_risky_or = false;
	bool has_failed;
	ListCell *cell;

	foreach (cell, pruned_tables(query->plannedstmt))
	{
		PartitionedRelPruneInfo *table = lfirst(cell);

		trial.values =
			list_concat(trial.values, values_that_may_fail(table->initial_pruning_steps));
		has_risky_or |= may_fail_within_or(table->exec_pruning_steps);
	}

	/* A parallel query allows no subtransaction, so there the values count as failed. */
	has_failed = trial.values != NIL &&
				 (IsInParallelMode() || subtransaction_try(try_values, &trial) != NULL);
	if (!has_failed && !has_risky_or)
		return;

	query->plannedstmt = copyObject(query->plannedstmt);
	foreach (cell, pruned_tables(query->plannedstmt))
	{
		PartitionedRelPruneInfo *table = lfirst(cell);

		if (has_failed)
			disarm(table->initial_pruning_steps);
		if (has_failed || may_fail_within_or(table->exec_pruning_steps))
			disarm(table->exec_pruning_steps);
	}
}
