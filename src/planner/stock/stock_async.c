/*
 * stock_async.c
 *	  Keeps postgres_fdw from running a scan asynchronously where it cannot.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "base/plan_tree.h"
#include "planner/stock/stock_async.h"

static bool
uses_connections(List *nodes)
{
	ListCell *cell;

	foreach (cell, nodes)
		if (IsA(lfirst(cell), ForeignScan) || IsA(lfirst(cell), CustomScan))
			return true;
	return false;
}

/* An init plan runs when one of these parameters is first read. */
static List *
init_plan_parameters(List *nodes)
{
	List *parameters = NIL;
	ListCell *node;
	ListCell *cell;

	foreach (node, nodes)
		foreach (cell, ((Plan *) lfirst(node))->initPlan)
			parameters = list_concat(parameters, lfirst_node(SubPlan, cell)->setParam);
	return parameters;
}

static bool
runs_subquery(Node *node, void *parameters)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXEC &&
			   list_member_int(parameters, ((Param *) node)->paramid);
	return IsA(node, SubPlan) || expression_tree_walker(node, runs_subquery, parameters);
}

/*
 * An asynchronous scan may evaluate its expressions while its Append is choosing the
 * sockets to wait for.  postgres_fdw loses track of them if a subquery uses its
 * connections just then.  And a scan that is held must yield its first row on request.
 */
void
stock_restrict_async(PlannedStmt *statement, bool holds_reads)
{
	List *nodes = plan_nodes(statement->subplans);
	List *parameters;
	ListCell *cell;

	if (!holds_reads && !uses_connections(nodes))
		return;
	nodes = list_concat(nodes, plan_nodes(list_make1(statement->planTree)));
	parameters = init_plan_parameters(nodes);

	foreach (cell, nodes)
	{
		Plan *plan = lfirst(cell);

		if (IsA(plan, ForeignScan) &&
			(holds_reads ||
			 runs_subquery((Node *) list_make3(plan->targetlist, plan->qual,
											   ((ForeignScan *) plan)->fdw_exprs),
						   parameters)))
			plan->async_capable = false;
	}
}
