/*
 * rewrite.c
 *	  Walks a finished plan and puts batch nodes into it.
 *
 * A batch node works ahead of its parent.  Under a parent that may stop early, such as
 * LIMIT or EXISTS, that would waste time and could fail on a row that PostgreSQL never
 * reaches, so only nodes that will be read to the end are replaced.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "batch/batch.h"
#include "batch/group/group.h"
#include "batch/plan.h"
#include "batch/rewrite.h"
#include "batch/vector.h"
#include "base/plan_tree.h"

void
batch_init(void)
{
	vector_init();
	RegisterCustomScanMethods(&batch_scan_methods);
	RegisterCustomScanMethods(&batch_project_methods);
	RegisterCustomScanMethods(&batch_join_methods);
	RegisterCustomScanMethods(&batch_group_methods);
	RegisterCustomScanMethods(&batch_distinct_methods);
	RegisterCustomScanMethods(&batch_expand_methods);
	RegisterCustomScanMethods(&batch_regroup_methods);
}

static int
first_unused_node_id(const PlannedStmt *stmt)
{
	int id = 0;
	ListCell *cell;

	foreach (cell, plan_nodes(lappend(list_copy(stmt->subplans), stmt->planTree)))
		id = Max(id, ((Plan *) lfirst(cell))->plan_node_id + 1);
	return id;
}

/* Whether a plan reads a child to the end, given whether the plan itself is. */
static bool
drains_child(Plan *plan, Plan *child, bool drained)
{
	switch (nodeTag(plan))
	{
		case T_Hash:
		case T_Sort:
			return true;
		case T_Agg:
			return drained || ((Agg *) plan)->aggstrategy == AGG_PLAIN ||
				   ((Agg *) plan)->aggstrategy == AGG_HASHED;
		case T_Limit:
		case T_MergeJoin:
			return false;
		case T_WindowAgg:
			return drained && ((WindowAgg *) plan)->runCondition == NIL;
		case T_NestLoop:
		{
			Join *join = (Join *) plan;

			return drained && (child == outerPlan(plan) ||
							   (!join->inner_unique && join->jointype != JOIN_SEMI &&
								join->jointype != JOIN_ANTI));
		}
		default:
			return drained;
	}
}

/* Whether batches come out of a plan, so that a row-at-a-time step above would hurt. */
static bool
returns_batches(Plan *plan)
{
	return IsA(plan, CustomScan) || IsA(plan, Append);
}

static Plan *
replace_projection(Plan *plan, Plan *child)
{
	if (child == NULL || !returns_batches(child) || plan->async_capable ||
		!batch_plan_supports((Node *) list_make2(plan->targetlist, plan->qual)))
		return plan;
	return batch_plan_project(plan, child);
}

static Plan *
replace_node(BatchRewrite *rewrite, Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_SeqScan:
			return batch_plan_scan(rewrite, plan);
		case T_SubqueryScan:
			return replace_projection(plan, ((SubqueryScan *) plan)->subplan);
		case T_Result:
			if (((Result *) plan)->resconstantqual != NULL)
				return plan;
			return replace_projection(plan, outerPlan(plan));
		case T_HashJoin:
			return batch_plan_join(rewrite, (HashJoin *) plan);
		case T_Agg:
			/* Copying rows into batches pays only if there is much to look up. */
			if (!returns_batches(outerPlan(plan)) &&
				!batch_group_is_needed((Agg *) plan) &&
				(((Agg *) plan)->numCols == 0 || outerPlan(plan)->plan_rows < BATCH_ROWS))
				return plan;
			return batch_plan_group(rewrite, (Agg *) plan);
		default:
			return plan;
	}
}

static Plan *
rewrite_tree(BatchRewrite *rewrite, Plan *plan, bool drained)
{
	ListCell *cell;

	/* A foreign scan's child is only for rechecking rows. */
	if (plan == NULL || IsA(plan, ForeignScan))
		return plan;

	check_stack_depth();
	if (drained)
		plan = batch_group_avoid_sort(rewrite, plan);
	foreach (cell, plan_child_links(plan))
	{
		Plan **link = (Plan **) lfirst(cell);

		*link = rewrite_tree(rewrite, *link, drains_child(plan, *link, drained));
	}

	/* An aggregate without groups has one row, so it cannot work ahead of its parent. */
	if (drained || (IsA(plan, Agg) && ((Agg *) plan)->aggstrategy == AGG_PLAIN))
		return replace_node(rewrite, plan);
	return plan;
}

/* Marks the hash tables that every process of a parallel plan would come to fill. */
static void
mark_parallel_tables(Plan *plan, bool in_every_process)
{
	ListCell *cell;

	if (in_every_process && IsA(plan, CustomScan) &&
		(((CustomScan *) plan)->methods == &batch_join_methods ||
		 ((CustomScan *) plan)->methods == &batch_distinct_methods ||
		 ((CustomScan *) plan)->methods == &batch_group_methods))
		plan->parallel_aware = true;
	foreach (cell, plan_child_links(plan))
	{
		Plan *child = *(Plan **) lfirst(cell);

		mark_parallel_tables(child, IsA(plan, Gather) || IsA(plan, GatherMerge) ||
										(in_every_process && child != innerPlan(plan)));
	}
}

void
batch_rewrite_plan(PlannedStmt *stmt)
{
	BatchRewrite rewrite = {stmt, 0};
	ListCell *cell;

	/* Batch nodes cannot recheck a row that was updated concurrently. */
	if (stmt->commandType != CMD_SELECT || stmt->hasModifyingCTE || stmt->rowMarks != NIL)
		return;

	rewrite.next_node_id = first_unused_node_id(stmt);
	stmt->planTree = rewrite_tree(&rewrite, stmt->planTree, true);
	mark_parallel_tables(stmt->planTree, false);
	foreach (cell, stmt->subplans)
		lfirst(cell) = rewrite_tree(&rewrite, lfirst(cell), false);
}
