/*
 * stock.c
 *	  Keeps postgres_fdw from doing what it is known to get wrong.
 *
 * A stock plan can have these faults too.  But our costs, sizes and rewrites lead to
 * other plans, and must not bring a fault to a statement that works without them.
 */
#include "postgres.h"

#include "foreign/fdwapi.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "plan_tree.h"
#include "planner/planner.h"

/*
 * A window or sort above a grouping asks for the columns within a key's expression.
 * postgres_fdw would select them beside the groups, which the worker rejects.
 */
static bool
has_ungrouped_column(PlannerInfo *root, PathTarget *target)
{
	List *keys = NIL;
	ListCell *cell;

	foreach (cell, target->exprs)
	{
		Index ref = get_pathtarget_sortgroupref(target, foreach_current_index(cell));

		if (ref != 0 && get_sortgroupref_clause_noerr(ref, root->parse->groupClause))
			keys = lappend(keys, lfirst(cell));
	}
	foreach (cell, target->exprs)
		if (IsA(lfirst(cell), Var) && !list_member(keys, lfirst(cell)))
			return true;
	return false;
}

static void
on_foreign_upper(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				 RelOptInfo *output, void *extra)
{
	if (stage != UPPERREL_GROUP_AGG || !has_ungrouped_column(root, output->reltarget))
		GetFdwRoutineByServerId(output->serverid)
			->GetForeignUpperPaths(root, stage, input, output, extra);
}

void
stock_restrict_paths(RelOptInfo *rel)
{
	ListCell *cell;

	if (!shards_is_remote(rel))
		return;

	/* Each table has its own copy of the routine, which its joins share. */
	rel->fdwroutine->GetForeignUpperPaths = on_foreign_upper;
	if (!planning_is_rewritten())
		return;

	/*
	 * Subqueries turned into joins group and sort by columns that the statement only
	 * compared.  postgres_fdw would do that by the remote type and collation, and the
	 * join would then match the result by the declared ones.
	 */
	rel->fdwroutine->GetForeignUpperPaths = NULL;
	foreach (cell, rel->pathlist)
		if (IsA(lfirst(cell), ForeignPath))
			((Path *) lfirst(cell))->pathkeys = NIL;
}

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
 * connections just then.
 */
void
stock_restrict_async(PlannedStmt *statement)
{
	List *nodes = plan_nodes(statement->subplans);
	List *parameters;
	ListCell *cell;

	if (!uses_connections(nodes))
		return;
	nodes = list_concat(nodes, plan_nodes(list_make1(statement->planTree)));
	parameters = init_plan_parameters(nodes);

	foreach (cell, nodes)
	{
		Plan *plan = lfirst(cell);

		if (IsA(plan, ForeignScan) &&
			runs_subquery((Node *) list_make3(plan->targetlist, plan->qual,
											  ((ForeignScan *) plan)->fdw_exprs),
						  parameters))
			plan->async_capable = false;
	}
}
