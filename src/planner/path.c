/*
 * path.c
 *	  Hands PostgreSQL a candidate, gathered, as a CustomPath and then a CustomScan.
 */
#include "postgres.h"

#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "compat.h"
#include "deparse/translate.h"
#include "planner/columns.h"
#include "planner/cost.h"
#include "planner/planner.h"
#include "planner/workers.h"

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
	StepsResult steps = steps_build(gathering->candidate, local_plans);
	CustomScan *scan = makeNode(CustomScan);

	scan->methods = &join_opt_scan_methods;
	scan->flags = path->flags;
	scan->scan.plan.targetlist = tlist;

	/* Makes the filters' Vars name the same outer joins as the columns do. */
	scan->scan.plan.qual = (List *) columns_replace(
		(Node *) gathering->filters, gathering->columns, gathering->columns);
	scan->custom_scan_tlist = columns_to_target_list(scan_columns(gathering->columns));
	scan->custom_plans = local_plans;
	scan->custom_exprs = steps.parameters;
	scan->custom_private =
		list_make2(stage_plan_pack(&steps.plan),
				   gathering->combines ? combine_make_plan(gathering) : NULL);

	/* Who the workers are, and what they can do, depends on the user mappings. */
	root->glob->dependsOnRole = true;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {JOIN_OPT_SCAN_NAME, make_plan};

static bool
is_cheapest(RelOptInfo *rel, Path *path)
{
	ListCell *cell;

	foreach (cell, rel->pathlist)
		if (((Path *) lfirst(cell))->param_info == NULL)
			return compare_path_costs(path, lfirst(cell), TOTAL_COST) < 0;
	return true;
}

static Cost
total_cost(RelOptInfo *rel, const Gathering *gathering)
{
	const Candidate *candidate = gathering->candidate;
	QualCost filters;

	cost_qual_eval(&filters, gathering->filters, candidate->root);
	return candidate->cost + cost_gather_rows(candidate) + gathering->extra_cost +
		   filters.startup + filters.per_tuple * candidate->rows +
		   rel->reltarget->cost.per_tuple * gathering->rows;
}

void
path_offer(RelOptInfo *rel, const Gathering *gathering)
{
	bool forced = join_opt_settings.strategy != STRATEGY_AUTO;
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;
	const char *problem;

	path->pathtype = T_CustomScan;
	path->parent = rel;
	path->pathtarget = rel->reltarget;
	path->rows = gathering->rows;
	compat_set_disabled_nodes(path, gathering->candidate->disabled_nodes);

	/* All stages run before the first row comes. */
	path->total_cost = path->startup_cost = total_cost(rel, gathering);
	if (!forced && !is_cheapest(rel, path))
		return;

	problem = workers_confirm(gathering->candidate);
	if (problem != NULL)
	{
		*candidates_of(rel) = (RelCandidates){rel, true, true, .reason = problem};
		return;
	}

	custom->methods = &path_methods;
	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	custom->custom_paths = steps_local_paths(gathering->candidate);
	custom->custom_private =
		list_make1(memcpy(palloc(sizeof(Gathering)), gathering, sizeof(Gathering)));
	if (forced)
		rel->pathlist = rel->partial_pathlist = NIL;
	add_path(rel, path);

	/* The paths of a partitioned join are thrown away at the top, and rebuilt without
	 * ours. */
	rel->nparts = 0;
}
