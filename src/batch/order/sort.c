/*
 * sort.c
 *	  Sorting in batches, as an executor node, and its plan.
 *
 * The scan tuple is the child's row.  Like PostgreSQL's Sort, the node reads all of its
 * input before it returns a row and computes nothing, so it may stand under any parent
 * that reads forwards.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"

#include "batch/order/sort.h"
#include "batch/order/sorter.h"
#include "batch/order/usage.h"
#include "batch/plan.h"

/* The members of custom_private.  The first four are lists, with an item for each key. */
enum
{
	PRIVATE_COLUMNS,
	PRIVATE_OPERATORS,
	PRIVATE_COLLATIONS,
	PRIVATE_NULLS_FIRST,
	PRIVATE_BOUND
};

typedef struct BatchSort
{
	BatchNode node;
	BatchSource *source;
	BatchLayout layout;
	SortKeys keys;
	int64 bound;
	MemoryContext sorting;
	Sorter *sorter; /* NULL until the input is read */
} BatchSort;

static Batch *
sort_produce(BatchNode *node)
{
	BatchSort *sort = (BatchSort *) node;

	if (sort->sorter == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(sort->sorting);
		Batch *batch;

		sort->sorter =
			sorter_create(sort->layout, &sort->keys, sort->bound, &node->usage);
		while ((batch = batch_source_next(sort->source)) != NULL)
			sorter_add(sort->sorter, batch);
		sorter_finish(sort->sorter);
		MemoryContextSwitchTo(caller);
	}
	return sorter_next(sort->sorter);
}

static void
sort_begin(CustomScanState *node, EState *estate, int eflags)
{
	BatchSort *sort = (BatchSort *) node;
	List *private = ((CustomScan *) node->ss.ps.plan)->custom_private;
	ListCell *column;
	ListCell *ordering;
	ListCell *collation;
	ListCell *nulls_first;

	Assert(!(eflags & (EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK)));
	outerPlanState(node) =
		ExecInitNode(outerPlan(node->ss.ps.plan), estate, eflags & ~EXEC_FLAG_REWIND);
	sort->source = batch_source_create(outerPlanState(node));
	sort->layout = batch_layout(ExecGetResultType(outerPlanState(node)));
	forfour(column, list_nth(private, PRIVATE_COLUMNS), ordering,
			list_nth(private, PRIVATE_OPERATORS), collation,
			list_nth(private, PRIVATE_COLLATIONS), nulls_first,
			list_nth(private, PRIVATE_NULLS_FIRST))
		sort_keys_add(&sort->keys, lfirst_int(column), lfirst_oid(ordering),
					  lfirst_oid(collation), lfirst_int(nulls_first));
	sort_keys_allow_ranks(&sort->keys);
	sort->bound = intVal(list_nth(private, PRIVATE_BOUND));
	if (sort->bound == BATCH_NO_BOUND)
		sort->bound = PG_INT64_MAX;
	sort->sorting =
		AllocSetContextCreate(CurrentMemoryContext, "batch sort", ALLOCSET_DEFAULT_SIZES);
	batch_node_begin(&sort->node, sort_produce);
}

static void
discard_rows(BatchSort *sort)
{
	if (sort->sorter != NULL)
		sorter_close_files(sort->sorter);
	sort->sorter = NULL;
	MemoryContextReset(sort->sorting);
}

static void
sort_end(CustomScanState *node)
{
	discard_rows((BatchSort *) node);
	ExecEndNode(outerPlanState(node));
}

static void
sort_rescan(CustomScanState *node)
{
	BatchSort *sort = (BatchSort *) node;

	batch_node_rescan(&sort->node);
	if (sort->sorter != NULL && outerPlanState(node)->chgParam == NULL)
		sorter_rewind(sort->sorter);
	else
	{
		discard_rows(sort);
		batch_source_rescan(sort->source);
	}
}

static const CustomExecMethods sort_exec_methods = {
	.CustomName = "BatchSort",
	.BeginCustomScan = sort_begin,
	.ExecCustomScan = batch_node_exec,
	.EndCustomScan = sort_end,
	.ReScanCustomScan = sort_rescan,
	USAGE_METHODS,
};

static Node *
sort_create(CustomScan *plan)
{
	return batch_node_create(sizeof(BatchSort), &sort_exec_methods);
}

const CustomScanMethods batch_sort_methods = {"BatchSort", sort_create};

Plan *
batch_plan_sort(Sort *sort, int bound)
{
	List *lists[PRIVATE_BOUND] = {NIL};
	CustomScan *node;
	ListCell *cell;

	if (bound == BATCH_UNKNOWN_BOUND)
		return &sort->plan;

	for (int i = 0; i < sort->numCols; i++)
	{
		lists[PRIVATE_COLUMNS] =
			lappend_int(lists[PRIVATE_COLUMNS], sort->sortColIdx[i] - 1);
		lists[PRIVATE_OPERATORS] =
			lappend_oid(lists[PRIVATE_OPERATORS], sort->sortOperators[i]);
		lists[PRIVATE_COLLATIONS] =
			lappend_oid(lists[PRIVATE_COLLATIONS], sort->collations[i]);
		lists[PRIVATE_NULLS_FIRST] =
			lappend_int(lists[PRIVATE_NULLS_FIRST], sort->nullsFirst[i]);
	}

	node = batch_plan_create(&sort->plan, &batch_sort_methods);
	node->custom_private =
		list_make5(lists[0], lists[1], lists[2], lists[3], makeInteger(bound));
	batch_plan_add_columns(node, outerPlan(sort), OUTER_VAR);

	/* The entries keep their marks, such as resjunk, which the executor reads at the top.
	 */
	node->scan.plan.targetlist = NIL;
	foreach (cell, sort->plan.targetlist)
	{
		TargetEntry *target = flatCopyTargetEntry(lfirst(cell));

		target->expr = (Expr *) batch_plan_column(foreach_current_index(cell),
												  (Node *) target->expr);
		node->scan.plan.targetlist = lappend(node->scan.plan.targetlist, target);
	}
	return &node->scan.plan;
}

List *
sort_compute_first(BatchRewrite *rewrite, const Plan *parent, List *exprs)
{
	Plan *plan = outerPlan(parent);
	CustomScan *sort = castNode(CustomScan, plan);
	List *columns = list_copy(exprs);
	List *results = NIL;
	ListCell *cell;

	Assert(sort->methods == &batch_sort_methods);
	foreach (cell, (List *) list_nth(sort->custom_private, PRIVATE_COLUMNS))
	{
		Var *key = makeVarFromTargetEntry(OUTER_VAR,
										  list_nth(plan->targetlist, lfirst_int(cell)));

		lfirst_int(cell) = batch_plan_find_expr(&columns, batch_plan_child_column(key));
	}
	plan->extParam = bms_union(plan->extParam, parent->allParam);
	plan->allParam = bms_union(plan->allParam, parent->allParam);
	outerPlan(plan) = batch_plan_input(rewrite, plan, outerPlan(plan), columns);

	sort->custom_scan_tlist = NIL;
	batch_plan_add_columns(sort, outerPlan(plan), OUTER_VAR);
	plan->targetlist = NIL;
	foreach (cell, exprs)
	{
		Var *column = batch_plan_column(foreach_current_index(cell), lfirst(cell));

		plan->targetlist = batch_plan_append_target(plan->targetlist, (Expr *) column);
		results = lappend(results, batch_plan_child_column(column));
	}
	return results;
}
