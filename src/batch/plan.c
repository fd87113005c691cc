/*
 * plan.c
 *	  What the plans of all batch nodes need.
 *
 * The plans are past set_plan_references, so Vars are positions in a child's output.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "batch/plan.h"

CustomScan *
batch_plan_create(const Plan *plan, const CustomScanMethods *methods)
{
	CustomScan *node = makeNode(CustomScan);

	node->scan.plan = *plan;
	node->scan.plan.type = T_CustomScan;
	node->methods = methods;
	return node;
}

static bool
has_unsupported(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varattno <= 0;

	/* GROUPING() and CURRENT OF work only in PostgreSQL's own Agg and TidScan. */
	if (IsA(node, GroupingFunc) || IsA(node, CurrentOfExpr))
		return true;
	return expression_tree_walker(node, has_unsupported, context);
}

bool
batch_plan_supports(Node *expr)
{
	return !has_unsupported(expr, NULL) && !contain_volatile_functions(expr);
}

List *
batch_plan_append_target(List *targetlist, Expr *expr)
{
	AttrNumber resno = (AttrNumber) (list_length(targetlist) + 1);

	return lappend(targetlist, makeTargetEntry(expr, resno, NULL, false));
}

void
batch_plan_add_columns(CustomScan *node, Plan *child, int varno)
{
	ListCell *cell;

	foreach (cell, child->targetlist)
		node->custom_scan_tlist = batch_plan_append_target(
			node->custom_scan_tlist,
			(Expr *) makeVarFromTargetEntry(varno, lfirst(cell)));
}

int
batch_plan_find_expr(List **exprs, Expr *expr)
{
	ListCell *cell;

	foreach (cell, *exprs)
	{
		if (equal(lfirst(cell), expr))
			return foreach_current_index(cell);
	}
	*exprs = lappend(*exprs, expr);
	return list_length(*exprs) - 1;
}

Var *
batch_plan_column(int column, Node *expr)
{
	return makeVar(INDEX_VAR, (AttrNumber) (column + 1), exprType(expr), exprTypmod(expr),
				   exprCollation(expr), 0);
}

Expr *
batch_plan_child_column(Var *var)
{
	Var *column = batch_plan_column(var->varattno - 1, (Node *) var);

	column->varno = OUTER_VAR;
	return (Expr *) column;
}

Expr *
batch_plan_only_if(Expr *condition, Expr *value)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = condition;
	when->result = value;
	when->location = -1;
	choice->casetype = exprType((Node *) value);
	choice->casecollid = exprCollation((Node *) value);
	choice->args = list_make1(when);
	choice->defresult = (Expr *) makeNullConst(choice->casetype, -1, choice->casecollid);
	choice->location = -1;
	return (Expr *) choice;
}

/* Points each Var at the same column of the scan tuple, and notes the column. */
static Node *
read_scan_tuple(Node *node, void *context)
{
	Bitmapset **columns = context;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
	{
		int column = ((Var *) node)->varattno - 1;

		*columns = bms_add_member(*columns, column);
		return (Node *) batch_plan_column(column, node);
	}
	return expression_tree_mutator(node, read_scan_tuple, context);
}

/*
 * The planner lets a scan return all of its columns where that saves projecting a row.
 * For a batch node, projecting is free and reading columns is not.
 */
static void
drop_unused_columns(Plan *plan, Bitmapset *used)
{
	ListCell *cell;

	if (!IsA(plan, CustomScan) ||
		(((CustomScan *) plan)->methods != &batch_scan_methods &&
		 ((CustomScan *) plan)->methods != &batch_project_methods))
		return;

	plan->targetlist = copyObject(plan->targetlist);
	foreach (cell, plan->targetlist)
	{
		TargetEntry *target = lfirst(cell);
		Var *var = (Var *) target->expr;

		if (IsA(var, Var) && !bms_is_member(foreach_current_index(cell), used))
			target->expr =
				(Expr *) makeNullConst(var->vartype, var->vartypmod, var->varcollid);
	}
}

/* The plan's Vars must be the child's columns, whatever their varno. */
Plan *
batch_plan_project(Plan *plan, Plan *child)
{
	Plan *project = &batch_plan_create(plan, &batch_project_methods)->scan.plan;
	Bitmapset *used = NULL;

	project->targetlist =
		(List *) read_scan_tuple((Node *) plan->targetlist, (void *) &used);
	project->qual = (List *) read_scan_tuple((Node *) plan->qual, (void *) &used);
	project->lefttree = child;
	batch_plan_add_columns((CustomScan *) project, child, OUTER_VAR);
	drop_unused_columns(child, used);
	return project;
}

Plan *
batch_plan_input(BatchRewrite *rewrite, const Plan *parent, Plan *child, List *exprs)
{
	Plan input = {
		.startup_cost = child->startup_cost,
		.total_cost = child->total_cost,
		.plan_rows = child->plan_rows,
		.plan_width = child->plan_width,
		.parallel_safe = parent->parallel_safe,
		.plan_node_id = rewrite->next_node_id++,
		.extParam = parent->allParam,
		.allParam = parent->allParam,
	};
	ListCell *cell;

	foreach (cell, exprs)
		input.targetlist = batch_plan_append_target(input.targetlist, lfirst(cell));
	return batch_plan_project(&input, child);
}
