/*
 * plan_tree.c
 *	  Walks a finished plan, for which PostgreSQL has no function.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"

#include "base/compat.h"
#include "base/plan_tree.h"

List *
plan_child_links(Plan *plan)
{
	List *links = NIL;
	List *members = NIL;
	ListCell *cell;

	if (outerPlan(plan) != NULL)
		links = lappend(links, (void *) &outerPlan(plan));
	if (innerPlan(plan) != NULL)
		links = lappend(links, (void *) &innerPlan(plan));

	if (IsA(plan, SubqueryScan))
		links = lappend(links, (void *) &((SubqueryScan *) plan)->subplan);
	else if (IsA(plan, Append))
		members = ((Append *) plan)->appendplans;
	else if (IsA(plan, MergeAppend))
		members = ((MergeAppend *) plan)->mergeplans;
	else if (IsA(plan, BitmapAnd))
		members = ((BitmapAnd *) plan)->bitmapplans;
	else if (IsA(plan, BitmapOr))
		members = ((BitmapOr *) plan)->bitmapplans;
	else if (IsA(plan, CustomScan))
		members = ((CustomScan *) plan)->custom_plans;

	foreach (cell, members)
		links = lappend(links, (void *) &lfirst(cell));
	return links;
}

List *
plan_nodes(List *plans)
{
	List *nodes = NIL;
	ListCell *cell;

	/* A subplan that nothing uses is NULL. */
	foreach (cell, plans)
		if (lfirst(cell) != NULL)
			nodes = lappend(nodes, lfirst(cell));
	for (int i = 0; i < list_length(nodes); i++)
		foreach (cell, plan_child_links(list_nth(nodes, i)))
			nodes = lappend(nodes, *(Plan **) lfirst(cell));
	return nodes;
}

static bool
reads_plan_value(Node *node, void *unused)
{
	return (node != NULL && IsA(node, Param) &&
			((Param *) node)->paramkind == PARAM_EXEC) ||
		   expression_tree_walker(node, reads_plan_value, NULL);
}

bool
plan_reads_plan_value(Node *expr)
{
	return reads_plan_value(expr, NULL);
}

List *
plan_foreign_tables(List *range_table)
{
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, range_table)
		if (lfirst_node(RangeTblEntry, cell)->relkind == RELKIND_FOREIGN_TABLE)
			tables = lappend_oid(tables, lfirst_node(RangeTblEntry, cell)->relid);
	return tables;
}

List *
plan_tables_of_scan(const ForeignScanState *scan)
{
	List *entries = NIL;

	foreach_member (relation, ((ForeignScan *) scan->ss.ps.plan)->fs_relids)
		entries = lappend(entries, exec_rt_fetch(relation, scan->ss.ps.state));
	return plan_foreign_tables(entries);
}
