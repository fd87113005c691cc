/*
 * partitions_plan.c
 *	  Making the plan of a node that works on partitions.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "batch/expr.h"
#include "batch/order/partitions_plan.h"

static Node *
read_scan_columns(Node *node, void *context)
{
	PartitionPlan *plan = context;
	int column;

	if (node != NULL && IsA(node, Var))
		column =
			batch_plan_find_expr(&plan->inputs, batch_plan_child_column((Var *) node));
	else if (node != NULL && (IsA(node, Aggref) || IsA(node, WindowFunc)))
		column = plan->ncopied + batch_plan_find_expr(&plan->calls, (Expr *) node);
	else
		return expression_tree_mutator(node, read_scan_columns, context);
	return (Node *) batch_plan_column(column, node);
}

bool
partition_plan_start(PartitionPlan *plan, Plan *original, List *qual)
{
	Node *exprs = (Node *) list_make2(original->targetlist, qual);

	if (!batch_plan_supports(exprs))
		return false;

	/* The first pass only counts the columns that come before the calls. */
	*plan = (PartitionPlan){original};
	read_scan_columns(exprs, plan);
	plan->ncopied = list_length(plan->inputs);
	plan->targetlist = (List *) read_scan_columns((Node *) original->targetlist, plan);
	plan->qual = (List *) read_scan_columns((Node *) qual, plan);
	plan->calls = copyObject(plan->calls);

	/* A filter is computed in several places, which cannot share a subplan. */
	return !contain_subplans((Node *) plan->calls);
}

bool
partition_plan_is_plain(Expr *expr)
{
	expr = batch_expr_unlabel(expr);
	return IsA(expr, Var) || IsA(expr, Const);
}

static Var *
input_column(int column, Expr *expr)
{
	Var *var = batch_plan_column(column, (Node *) expr);

	var->varno = OUTER_VAR;
	return var;
}

Expr *
partition_plan_input(PartitionPlan *plan, Expr *expr, Expr *filter)
{
	if (expr == NULL)
		return NULL;
	if (IsA(expr, Var))
		expr = batch_plan_child_column((Var *) expr);
	else if (filter != NULL && !partition_plan_is_plain(expr))
		expr = batch_plan_only_if(filter, expr);
	return (Expr *) input_column(batch_plan_find_expr(&plan->inputs, expr), expr);
}

AttrNumber *
partition_plan_keys(PartitionPlan *plan, const AttrNumber *columns, int count)
{
	AttrNumber *result = palloc(count * sizeof(AttrNumber));

	for (int i = 0; i < count; i++)
	{
		Var *key = makeVarFromTargetEntry(
			OUTER_VAR, list_nth(outerPlan(plan->original)->targetlist, columns[i] - 1));

		result[i] = ((Var *) partition_plan_input(plan, (Expr *) key, NULL))->varattno;
	}
	return result;
}

/* It has no child to refer to, so NULLs stand for the types of its columns. */
static Plan *
make_feed(BatchRewrite *rewrite, const PartitionPlan *plan)
{
	Plan empty = {.parallel_safe = plan->original->parallel_safe,
				  .plan_node_id = rewrite->next_node_id++};
	CustomScan *feed = batch_plan_create(&empty, &batch_feed_methods);
	ListCell *cell;

	foreach (cell, plan->inputs)
	{
		Var *column = batch_plan_column(foreach_current_index(cell), lfirst(cell));

		feed->scan.plan.targetlist =
			batch_plan_append_target(feed->scan.plan.targetlist, (Expr *) column);
		feed->custom_scan_tlist = batch_plan_append_target(
			feed->custom_scan_tlist,
			(Expr *) makeNullConst(column->vartype, column->vartypmod,
								   column->varcollid));
	}
	return &feed->scan.plan;
}

Plan *
partition_plan_finish(BatchRewrite *rewrite, PartitionPlan *plan, Plan *native,
					  const CustomScanMethods *methods)
{
	CustomScan *node = batch_plan_create(plan->original, methods);
	ListCell *cell;

	native->plan_node_id = rewrite->next_node_id++;
	native->initPlan = NIL;
	native->qual = NIL;
	native->targetlist = NIL;
	for (int i = 0; i < plan->ncopied; i++)
		native->targetlist = batch_plan_append_target(
			native->targetlist, (Expr *) input_column(i, list_nth(plan->inputs, i)));
	foreach (cell, plan->calls)
		native->targetlist = batch_plan_append_target(native->targetlist, lfirst(cell));
	outerPlan(native) = make_feed(rewrite, plan);

	node->scan.plan.targetlist = plan->targetlist;
	node->scan.plan.qual = plan->qual;
	outerPlan(node) = batch_plan_input(rewrite, plan->original, outerPlan(plan->original),
									   plan->inputs);
	innerPlan(node) = native;
	batch_plan_add_columns(node, native, INNER_VAR);
	return &node->scan.plan;
}
