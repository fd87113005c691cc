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

/* How a plan's parent reads it */
typedef struct Reading
{
	bool drained; /* to the end */
	bool marked;  /* going back to marked rows, which no batch node can do */
	int bound;	  /* no more than so many rows */
} Reading;

static const CustomScanMethods *const all_methods[] = {
	&batch_scan_methods,	 &batch_project_methods, &batch_join_methods,
	&batch_group_methods,	 &batch_sort_methods,	 &batch_window_methods,
	&batch_ordered_methods,	 &batch_feed_methods,	 &batch_range_methods,
	&batch_distinct_methods, &batch_expand_methods,	 &batch_regroup_methods,
};

void
batch_init(void)
{
	vector_init();
	for (size_t i = 0; i < lengthof(all_methods); i++)
		RegisterCustomScanMethods(all_methods[i]);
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
			return drained && (((WindowAgg *) plan)->runCondition == NIL ||
							   ((WindowAgg *) plan)->partNumCols > 0);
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

static int
bound_of_limit(const Limit *limit)
{
	const Node *parts[] = {limit->limitCount, limit->limitOffset};
	int64 bound = 0;

	if (limit->limitCount == NULL || limit->limitOption == LIMIT_OPTION_WITH_TIES)
		return BATCH_NO_BOUND;
	for (size_t i = 0; i < lengthof(parts) && parts[i] != NULL; i++)
	{
		const Const *part = (const Const *) parts[i];
		int64 rows;

		if (!IsA(part, Const))
			return BATCH_UNKNOWN_BOUND;
		rows = part->constisnull ? -1 : DatumGetInt64(part->constvalue);
		if (rows < 0 || rows > PG_INT32_MAX / 2)
			return BATCH_NO_BOUND;
		bound += rows;
	}
	return (int) bound;
}

/* ExecSetTupleBound() hands a bound down through these nodes, but not to a custom one. */
static int
bound_of_children(Plan *plan, int bound)
{
	switch (nodeTag(plan))
	{
		case T_Limit:
			return bound_of_limit((Limit *) plan);
		case T_Append:
		case T_MergeAppend:
		case T_Gather:
		case T_GatherMerge:
		case T_Result:
		case T_SubqueryScan:
			return plan->qual == NIL ? bound : BATCH_NO_BOUND;
		default:
			return BATCH_NO_BOUND;
	}
}

static Reading
reading_of_child(Plan *plan, Plan *child, Reading reading)
{
	return (Reading){
		.drained = drains_child(plan, child, reading.drained),
		.marked = IsA(plan, MergeJoin) ? child == innerPlan(plan)
									   : IsA(plan, Result) && reading.marked,
		.bound = bound_of_children(plan, reading.bound),
	};
}

/* Whether batches come out of a plan, so that a row-at-a-time step above would hurt. */
static bool
returns_batches(Plan *plan)
{
	return IsA(plan, CustomScan) || IsA(plan, Append);
}

/* Whether a plan's input comes in batches, or is large enough to be copied into them. */
static bool
has_batch_input(Plan *plan)
{
	return returns_batches(outerPlan(plan)) || outerPlan(plan)->plan_rows >= BATCH_ROWS;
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
			plan = batch_plan_keyed_range(rewrite, (HashJoin *) plan);
			return IsA(plan, HashJoin) ? batch_plan_join(rewrite, (HashJoin *) plan)
									   : plan;
		case T_Agg:
			/* Copying rows into batches pays only if there is much to look up. */
			if (!returns_batches(outerPlan(plan)) &&
				!batch_group_is_needed((Agg *) plan) &&
				(((Agg *) plan)->numCols == 0 || outerPlan(plan)->plan_rows < BATCH_ROWS))
				return plan;
			plan = batch_plan_group(rewrite, (Agg *) plan);
			return IsA(plan, Agg) ? batch_plan_ordered(rewrite, (Agg *) plan) : plan;
		case T_WindowAgg:
			return has_batch_input(plan) ? batch_plan_window(rewrite, (WindowAgg *) plan)
										 : plan;
		case T_NestLoop:
			return batch_plan_range(rewrite, (NestLoop *) plan);
		default:
			return plan;
	}
}

static Plan *
rewrite_tree(BatchRewrite *rewrite, Plan *plan, Reading reading)
{
	ListCell *cell;

	/* A foreign scan's child is only for rechecking rows. */
	if (plan == NULL || IsA(plan, ForeignScan))
		return plan;

	check_stack_depth();
	if (reading.drained)
		plan = batch_group_avoid_sort(rewrite, plan);
	foreach (cell, plan_child_links(plan))
	{
		Plan **link = (Plan **) lfirst(cell);

		*link = rewrite_tree(rewrite, *link, reading_of_child(plan, *link, reading));
	}

	/* A sort has read all of its input by its first row, so it never works ahead. */
	if (IsA(plan, Sort) && !reading.marked && has_batch_input(plan))
		return batch_plan_sort((Sort *) plan, reading.bound);

	/* An aggregate without groups has one row, so it cannot work ahead of its parent. */
	if (reading.drained || (IsA(plan, Agg) && ((Agg *) plan)->aggstrategy == AGG_PLAIN))
		return replace_node(rewrite, plan);
	return plan;
}

static bool
holds_rows(Plan *plan)
{
	const CustomScanMethods *methods =
		IsA(plan, CustomScan) ? ((CustomScan *) plan)->methods : NULL;

	return methods == &batch_join_methods || methods == &batch_group_methods ||
		   methods == &batch_sort_methods || methods == &batch_window_methods ||
		   methods == &batch_ordered_methods || methods == &batch_range_methods ||
		   methods == &batch_distinct_methods;
}

/* Marks the nodes whose memory every process of a parallel plan would come to fill. */
static void
mark_parallel_tables(Plan *plan, bool in_every_process)
{
	ListCell *cell;

	if (in_every_process && holds_rows(plan))
		plan->parallel_aware = true;
	foreach (cell, plan_child_links(plan))
	{
		Plan *child = *(Plan **) lfirst(cell);

		mark_parallel_tables(child, IsA(plan, Gather) || IsA(plan, GatherMerge) ||
										(in_every_process && child != innerPlan(plan)));
	}
}

void
batch_rewrite_plan(PlannedStmt *stmt, bool uses_cache)
{
	BatchRewrite rewrite = {.stmt = stmt, .uses_cache = uses_cache};
	ListCell *cell;

	/* Batch nodes cannot recheck a row that was updated concurrently. */
	if (stmt->commandType != CMD_SELECT || stmt->hasModifyingCTE || stmt->rowMarks != NIL)
		return;

	rewrite.next_node_id = first_unused_node_id(stmt);
	stmt->planTree = rewrite_tree(&rewrite, stmt->planTree, (Reading){.drained = true});
	mark_parallel_tables(stmt->planTree, false);
	foreach (cell, stmt->subplans)
		lfirst(cell) = rewrite_tree(&rewrite, lfirst(cell), (Reading){.drained = false});
}
