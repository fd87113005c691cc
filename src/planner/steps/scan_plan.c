/*
 * scan_plan.c
 *	  Turns a CustomPath of ours that PostgreSQL has chosen into a CustomScan.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "base/compat.h"
#include "deparse/translate.h"
#include "planner/core/attempt.h"
#include "planner/core/columns.h"
#include "planner/core/gathering.h"
#include "planner/steps/combine.h"
#include "planner/steps/scan_plan.h"
#include "planner/steps/steps.h"

/*
 * set_plan_references() replaces whatever equals a scan column with a reference to it,
 * even in a parameter that is needed before there is a row.  So a column that depends on
 * no row is hidden, and whoever wants it computes it.
 */
static List *
scan_columns(List *columns)
{
	List *result = list_copy(columns);
	ListCell *cell;

	foreach (cell, result)
	{
		Node *column = lfirst(cell);

		if (expr_is_row_independent(column))
			lfirst(cell) = makeNullConst(exprType(column), exprTypmod(column),
										 exprCollation(column));
	}
	return result;
}

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
		  List *clauses, List *local_plans)
{
	const Gathering *gathering = linitial(path->custom_private);
	CustomScan *scan = makeNode(CustomScan);
	StagePlan *plan;

	scan->methods = &join_opt_scan_methods;
	scan->flags = path->flags;
	scan->scan.plan.targetlist = tlist;

	/* Makes the filters' Vars name the same outer joins as the columns do. */
	scan->scan.plan.qual = (List *) columns_replace(
		(Node *) gathering->filters, gathering->columns, gathering->columns);
	scan->custom_scan_tlist = columns_to_target_list(scan_columns(gathering->columns));
	scan->custom_plans = local_plans;
	plan = steps_build(scan, gathering,
					   gathering->combines ? gathering->candidate->columns
										   : gathering->columns)
			   .plan;
	scan->custom_private = lappend(scan->custom_private, stage_plan_pack(plan));
	scan->custom_private = lappend(
		scan->custom_private, gathering->combines ? combine_make_plan(gathering) : NULL);
	scan->custom_private = lappend(scan->custom_private, NULL);

	/* Who the workers are, and what they can do, depends on the user mappings. */
	root->glob->dependsOnRole = true;
	attempt_note_scan(scan, gathering->candidate);
	return &scan->scan.plan;
}

const CustomPathMethods scan_plan_methods = {JOIN_OPT_SCAN_NAME, make_plan};

/* EXPLAIN cannot print a window function without its WindowAgg, but can print a call. */
static Node *
window_functions_as_calls(Node *node, void *unused)
{
	WindowFunc *function = (WindowFunc *) node;

	if (node == NULL || !IsA(node, WindowFunc))
		return expression_tree_mutator(node, window_functions_as_calls, NULL);
	return (Node *) makeFuncExpr(function->winfnoid, function->wintype, function->args,
								 function->wincollid, function->inputcollid,
								 COERCE_EXPLICIT_CALL);
}

void
scan_plan_finish(CustomScan *scan)
{
	scan->custom_scan_tlist =
		(List *) window_functions_as_calls((Node *) scan->custom_scan_tlist, NULL);
}
