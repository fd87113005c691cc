/*
 * stock_pruning.c
 *	  Keeps the pruning of shards from raising an error that no row would have raised.
 *
 * For "key = 100 / $1", PostgreSQL chooses the partitions when the executor starts, even
 * in a subquery that never runs.  The unsharded table has no such step, and so no error.
 * Pruning at the start is worth keeping, as it spares the connections to other workers.
 * So the values are tried first.  Only if one fails does a copy of the plan prune when a
 * scan is first read.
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

/* One PartitionedRelPruneInfo for each partitioned table that is pruned at the start. */
static List *
pruned_at_start(const PlannedStmt *statement)
{
	List *appends = NIL;
	List *tables = NIL;
	ListCell *cell;
	ListCell *hierarchy;
	ListCell *table;

	foreach (cell,
			 plan_nodes(lappend(list_copy(statement->subplans), statement->planTree)))
		if (IsA(lfirst(cell), Append) || IsA(lfirst(cell), MergeAppend))
			appends = lappend(appends, lfirst(cell));
	foreach (cell, compat_prune_infos(statement, appends))
		foreach (hierarchy, lfirst_node(PartitionPruneInfo, cell)->prune_infos)
			foreach (table, (List *) lfirst(hierarchy))
				if (lfirst_node(PartitionedRelPruneInfo, table)->initial_pruning_steps)
					tables = lappend(tables, lfirst(table));
	return tables;
}

static List *
values_that_may_fail(List *tables)
{
	List *values = NIL;
	ListCell *table;
	ListCell *step;

	foreach (table, tables)
		foreach (step, lfirst_node(PartitionedRelPruneInfo, table)->initial_pruning_steps)
			if (IsA(lfirst(step), PartitionPruneStepOp) &&
				expr_may_fail((Node *) ((PartitionPruneStepOp *) lfirst(step))->exprs))
				values =
					list_concat(values, ((PartitionPruneStepOp *) lfirst(step))->exprs);
	return values;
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
stock_pruning_postpone_failures(QueryDesc *query)
{
	Trial trial = {values_that_may_fail(pruned_at_start(query->plannedstmt)),
				   query->params};
	ListCell *cell;

	/* A parallel query allows no subtransaction, so there the values count as failed. */
	if (trial.values == NIL ||
		(!IsInParallelMode() && subtransaction_try(try_values, &trial) == NULL))
		return;

	query->plannedstmt = copyObject(query->plannedstmt);
	compat_keep_all_tables(query->plannedstmt);
	foreach (cell, pruned_at_start(query->plannedstmt))
	{
		PartitionedRelPruneInfo *table = lfirst(cell);

		/* Where there are steps for later, they test the same conditions and more. */
		if (table->exec_pruning_steps == NIL)
			table->exec_pruning_steps = table->initial_pruning_steps;
		table->initial_pruning_steps = NIL;
	}
}
