/*
 * group_plan.c
 *	  Turns an Agg that hashes, or has no groups, into a batch aggregation.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "batch/group/aggregate.h"
#include "batch/keys.h"
#include "batch/plan.h"

typedef struct GroupColumns
{
	List *stored;  /* the keys, then columns that depend on them */
	List *aggrefs; /* these follow in the scan tuple */
} GroupColumns;

/* Points each Var and Aggref at its column of the scan tuple, adding it if need be. */
static Node *
map_columns(Node *node, void *context)
{
	GroupColumns *columns = context;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		return (Node *) batch_plan_column(
			batch_plan_find_expr(&columns->stored, batch_plan_child_column((Var *) node)),
			node);
	if (IsA(node, Aggref))
		return (Node *) batch_plan_column(
			list_length(columns->stored) +
				batch_plan_find_expr(&columns->aggrefs, (Expr *) node),
			node);
	return expression_tree_mutator(node, map_columns, context);
}

/* A copy of an aggregate that reads a column of the input, which is added if need be. */
static Expr *
aggregate_of_column(Aggref *original, List **inputs)
{
	Aggref *aggref = copyObject(original);
	Expr *argument = aggref->args ? linitial_node(TargetEntry, aggref->args)->expr : NULL;
	Var *column;

	/* All of these aggregates ignore NULLs, so FILTER comes down to CASE. */
	if (aggref->aggfilter != NULL)
		argument = batch_plan_only_if(
			aggref->aggfilter, argument ? argument : (Expr *) makeBoolConst(true, false));
	if (argument == NULL)
		return (Expr *) aggref;

	if (IsA(argument, Var))
		argument = batch_plan_child_column((Var *) argument);
	column = batch_plan_column(batch_plan_find_expr(inputs, argument), (Node *) argument);
	column->varno = OUTER_VAR;
	aggref->args = list_make1(makeTargetEntry((Expr *) column, 1, NULL, false));
	aggref->aggfilter = NULL;
	if (aggref->aggstar)
	{
		aggref->aggstar = false;
		aggref->aggfnoid = F_COUNT_ANY;
		aggref->aggargtypes = list_make1_oid(BOOLOID);
	}
	return (Expr *) aggref;
}

static bool
grouping_is_covered(const Agg *agg, List *exprs)
{
	if (agg->groupingSets != NIL ||
		agg->aggstrategy != (agg->numCols > 0 ? AGG_HASHED : AGG_PLAIN))
		return false;
	for (int i = 0; i < agg->numCols; i++)
	{
		if (!batch_keys_support(agg->grpOperators[i]))
			return false;
	}
	return batch_plan_supports((Node *) exprs);
}

Plan *
batch_plan_group(BatchRewrite *rewrite, Agg *agg)
{
	List *exprs = list_make2(agg->plan.targetlist, agg->plan.qual);
	Plan *child = outerPlan(agg);
	GroupColumns columns = {NIL, NIL};
	List *operators = NIL;
	List *collations = NIL;
	List *inputs;
	CustomScan *node;
	ListCell *cell;

	if (!grouping_is_covered(agg, exprs))
		return &agg->plan;

	for (int i = 0; i < agg->numCols; i++)
	{
		TargetEntry *key = list_nth(child->targetlist, agg->grpColIdx[i] - 1);

		columns.stored =
			lappend(columns.stored,
					batch_plan_child_column(makeVarFromTargetEntry(OUTER_VAR, key)));
		operators = lappend_oid(operators, agg->grpOperators[i]);
		collations = lappend_oid(collations, agg->grpCollations[i]);
	}

	/* Aggregates can be numbered only after a pass has found all stored columns. */
	map_columns((Node *) exprs, &columns);
	exprs = (List *) map_columns((Node *) exprs, &columns);
	if (agg->numCols == 0 && columns.stored != NIL)
		return &agg->plan;

	inputs = list_copy(columns.stored);
	foreach (cell, columns.aggrefs)
	{
		if (!batch_aggregate_supports(lfirst(cell)))
			return &agg->plan;
		lfirst(cell) = aggregate_of_column(lfirst(cell), &inputs);
	}

	node = batch_plan_create(&agg->plan, &batch_group_methods);
	node->scan.plan.targetlist = linitial(exprs);
	node->scan.plan.qual = lsecond(exprs);
	node->custom_private = list_make2(operators, collations);
	outerPlan(node) = batch_plan_input(rewrite, &agg->plan, child, inputs);

	batch_plan_add_columns(node, outerPlan(node), OUTER_VAR);
	node->custom_scan_tlist =
		list_truncate(node->custom_scan_tlist, list_length(columns.stored));
	foreach (cell, columns.aggrefs)
		node->custom_scan_tlist =
			batch_plan_append_target(node->custom_scan_tlist, lfirst(cell));
	return &node->scan.plan;
}
