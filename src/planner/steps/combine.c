/*
 * combine.c
 *	  The plan that combines partial aggregates on the coordinator.
 *
 * It is PostgreSQL's own Agg, which spills, but hidden inside our scan: the nodes above
 * look for the query's aggregates, not for the ones that they were split into.  So
 * set_plan_references() never sees it, and it is built in its final form.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/planmain.h"
#include "optimizer/tlist.h"

#include "base/compat.h"
#include "planner/core/columns.h"
#include "planner/core/gathering.h"
#include "planner/steps/combine.h"
#include "protocol/stage_plan.h"

static List *
references(List *columns, int varno)
{
	List *vars = NIL;
	ListCell *cell;

	foreach (cell, columns)
	{
		Node *column = lfirst(cell);

		vars = lappend(vars, makeVar(varno, (AttrNumber) (list_length(vars) + 1),
									 exprType(column), exprTypmod(column),
									 exprCollation(column), 0));
	}
	return vars;
}

static bool
number_aggregates(Node *node, void *next)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref))
		((Aggref *) node)->aggno = ((Aggref *) node)->aggtransno = (*(int *) next)++;
	return expression_tree_walker(node, number_aggregates, next);
}

Agg *
combine_make_plan(const Gathering *gathering)
{
	List *gathered = gathering->candidate->columns;
	List *inputs = references(gathered, OUTER_VAR);
	List *outputs = columns_to_target_list(
		(List *) columns_replace((Node *) gathering->definitions, gathered, inputs));
	CustomScan *rows = makeNode(CustomScan);
	int nkeys = list_length(gathering->group_clauses);
	AttrNumber *positions = palloc(nkeys * sizeof(AttrNumber));
	Oid *collations = palloc(nkeys * sizeof(Oid));
	int naggregates = 0;

	rows->methods = &join_opt_gathered_methods;
	rows->custom_scan_tlist = columns_to_target_list(inputs);
	rows->scan.plan.targetlist = columns_to_target_list(references(gathered, INDEX_VAR));
	rows->scan.plan.plan_rows = gathering->candidate->rows;
	rows->scan.plan.plan_width = gathering->candidate->width;

	for (int i = 0; i < nkeys; i++)
	{
		positions[i] = (AttrNumber) (i + 1);
		collations[i] = exprCollation(list_nth(gathered, i));
	}
	number_aggregates((Node *) outputs, &naggregates);
	return make_agg(outputs, NIL, nkeys > 0 ? AGG_HASHED : AGG_PLAIN, AGGSPLIT_SIMPLE,
					nkeys, positions, extract_grouping_ops(gathering->group_clauses),
					collations, NIL, NIL, gathering->groups, 0, &rows->scan.plan);
}
