/*
 * avoid_sort.c
 *	  Makes a grouping of sorted rows hash them instead.
 *
 * PostgreSQL sorts for DISTINCT aggregates because it has no other way, and elsewhere by
 * the costs of its own nodes.  In batches hashing is faster.  A finished plan does not
 * say whether a node above relies on the order, so the groups are sorted in place of
 * the rows.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "batch/group/group.h"

/* The Sort that a grouping reads, perhaps in several processes; or NULL. */
static Sort *
sort_below(const Plan *grouping)
{
	Plan *child = outerPlan(grouping);

	if (IsA(child, GatherMerge))
		child = outerPlan(child);
	return IsA(child, Sort) && child->initPlan == NIL ? (Sort *) child : NULL;
}

/* A Sort does not project, so its child has the same columns. */
static void
remove_sort(Plan *grouping, const Sort *sort)
{
	GatherMerge *merge = (GatherMerge *) outerPlan(grouping);
	Gather *gather;

	if (!IsA(merge, GatherMerge))
	{
		outerPlan(grouping) = outerPlan(sort);
		return;
	}
	gather = makeNode(Gather);
	gather->plan = merge->plan;
	gather->plan.type = T_Gather;
	gather->num_workers = merge->num_workers;
	gather->rescan_param = merge->rescan_param;
	gather->initParam = merge->initParam;
	outerPlan(gather) = outerPlan(sort);
	outerPlan(grouping) = &gather->plan;
}

/* The column of the grouping's input that has a key of the sort, or 0. */
static AttrNumber
sorted_column(const Plan *grouping, const Sort *sort, int key)
{
	ListCell *cell;

	if (outerPlan(grouping) == &sort->plan)
		return sort->sortColIdx[key];
	foreach (cell, outerPlan(grouping)->targetlist)
	{
		TargetEntry *target = lfirst(cell);

		if (IsA(target->expr, Var) &&
			((Var *) target->expr)->varattno == sort->sortColIdx[key])
			return target->resno;
	}
	return 0;
}

static bool
is_key(const Agg *agg, AttrNumber column)
{
	for (int i = 0; i < agg->numCols; i++)
		if (agg->grpColIdx[i] == column)
			return true;
	return false;
}

/*
 * Finds the input columns by which the groups came out sorted.  After the keys, the sort
 * may have had others, which order the rows of a group.
 */
static bool
find_order(const Plan *grouping, const Agg *agg, const Sort *sort, List **columns)
{
	*columns = NIL;
	for (int i = 0; i < Min(sort->numCols, agg->numCols); i++)
	{
		AttrNumber column = sorted_column(grouping, sort, i);

		/* A column that is merely equal to a key would not be NULL where the key is. */
		if (column == 0 || (agg->groupingSets != NIL && !is_key(agg, column)))
			return false;
		*columns = lappend_int(*columns, column);
	}
	return true;
}

/* A plan above another, with the same estimates, parameters and first columns. */
static Plan
plan_above(BatchRewrite *rewrite, NodeTag type, Plan *child, int ncolumns)
{
	Plan plan = *child;

	plan.type = type;
	plan.plan_node_id = rewrite->next_node_id++;
	plan.lefttree = child;
	plan.qual = plan.initPlan = plan.targetlist = NIL;
	for (int i = 0; i < ncolumns; i++)
	{
		TargetEntry *target = flatCopyTargetEntry(list_nth(child->targetlist, i));

		target->expr = (Expr *) makeVarFromTargetEntry(OUTER_VAR, target);
		plan.targetlist = lappend(plan.targetlist, target);
	}
	return plan;
}

/* Sorts an Agg's result by some columns of its input, as the old sort's first keys. */
static Plan *
sort_groups(BatchRewrite *rewrite, Agg *agg, const Sort *old, List *columns)
{
	int nwanted = list_length(agg->plan.targetlist);
	Sort *sort = makeNode(Sort);
	Result *projection = makeNode(Result);
	ListCell *cell;

	*sort = *old;
	sort->numCols = list_length(columns);
	sort->sortColIdx = palloc(sort->numCols * sizeof(AttrNumber));
	agg->plan.targetlist = list_copy(agg->plan.targetlist);
	foreach (cell, columns)
	{
		TargetEntry *key = list_nth(outerPlan(agg)->targetlist, lfirst_int(cell) - 1);

		agg->plan.targetlist = batch_plan_append_target(
			agg->plan.targetlist, (Expr *) makeVarFromTargetEntry(OUTER_VAR, key));
		sort->sortColIdx[foreach_current_index(cell)] =
			(AttrNumber) list_length(agg->plan.targetlist);
	}
	sort->plan =
		plan_above(rewrite, T_Sort, &agg->plan, list_length(agg->plan.targetlist));
	projection->plan = plan_above(rewrite, T_Result, &sort->plan, nwanted);
	return &projection->plan;
}

/* The Agg that does the work of a Unique or a Group node, whose keys are still to set. */
static Agg *
make_sorted_agg(const Plan *plan, int nkeys)
{
	Agg *agg = makeNode(Agg);

	agg->plan = *plan;
	agg->plan.type = T_Agg;
	agg->aggstrategy = AGG_SORTED;
	agg->aggsplit = AGGSPLIT_SIMPLE;
	agg->numGroups = (long) Min(Max(plan->plan_rows, 1), PG_INT32_MAX);
	agg->numCols = nkeys;
	return agg;
}

/* Returns NULL for a Unique or a Group that has no keys left. */
static Agg *
as_agg(Plan *plan)
{
	Agg *agg;

	if (IsA(plan, Agg))
		return (Agg *) plan;
	if (IsA(plan, Group))
	{
		agg = make_sorted_agg(plan, ((Group *) plan)->numCols);
		agg->grpColIdx = ((Group *) plan)->grpColIdx;
		agg->grpOperators = ((Group *) plan)->grpOperators;
		agg->grpCollations = ((Group *) plan)->grpCollations;
	}
	else
	{
		agg = make_sorted_agg(plan, castNode(Unique, plan)->numCols);
		agg->grpColIdx = ((Unique *) plan)->uniqColIdx;
		agg->grpOperators = ((Unique *) plan)->uniqOperators;
		agg->grpCollations = ((Unique *) plan)->uniqCollations;
	}
	return agg->numCols > 0 ? agg : NULL;
}

/*
 * Whether the sort orders the rows within a group, as for DISTINCT ON or for a subquery
 * with ORDER BY.  The order that PostgreSQL adds for a DISTINCT aggregate does not count.
 */
static bool
orders_rows(const Plan *grouping, const Agg *agg, const Sort *sort)
{
	for (int i = 0; i < sort->numCols; i++)
		if (!is_key(agg, sorted_column(grouping, sort, i)))
			return !batch_group_is_needed(agg);
	return false;
}

Plan *
batch_group_avoid_sort(BatchRewrite *rewrite, Plan *plan)
{
	List *order = NIL;
	Sort *sort;
	Agg *agg;

	if (!IsA(plan, Agg) && !IsA(plan, Group) && !IsA(plan, Unique))
		return plan;
	sort = sort_below(plan);
	agg = sort != NULL ? as_agg(plan) : NULL;
	if (agg == NULL || agg->aggstrategy == AGG_HASHED || orders_rows(plan, agg, sort) ||
		!batch_group_is_covered(agg))
		return plan;

	/* With a chain of grouping sets, the planner expects no order. */
	if (agg->aggstrategy == AGG_SORTED && agg->chain == NIL &&
		!find_order(plan, agg, sort, &order))
		return plan;
	remove_sort(&agg->plan, sort);

	/* PostgreSQL's own hashing node keeps its table over a rescan unless these change. */
	agg->aggParams = agg->plan.allParam;
	if (agg->aggstrategy == AGG_SORTED)
		agg->aggstrategy = agg->numCols > 0 || agg->chain != NIL ? AGG_HASHED : AGG_PLAIN;
	return order != NIL ? sort_groups(rewrite, agg, sort, order) : &agg->plan;
}
