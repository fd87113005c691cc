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

#include "base/compat.h"
#include "deparse/translate.h"
#include "planner/core/columns.h"
#include "planner/core/cost.h"
#include "planner/hints/hint.h"
#include "planner/planner.h"
#include "planner/core/workers.h"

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
	plan = steps_build(scan, gathering->candidate,
					   gathering->combines ? gathering->candidate->columns
										   : gathering->columns,
					   gathering->is_shared);
	scan->custom_private = lappend(scan->custom_private, stage_plan_pack(plan));
	scan->custom_private = lappend(
		scan->custom_private, gathering->combines ? combine_make_plan(gathering) : NULL);

	/* Who the workers are, and what they can do, depends on the user mappings. */
	root->glob->dependsOnRole = true;
	planning_note_distributed(scan, gathering->candidate);
	return &scan->scan.plan;
}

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
path_finish_scan(CustomScan *scan)
{
	scan->custom_scan_tlist =
		(List *) window_functions_as_calls((Node *) scan->custom_scan_tlist, NULL);
}

static const CustomPathMethods path_methods = {JOIN_OPT_SCAN_NAME, make_plan};

Cost
path_cost(const Gathering *gathering)
{
	const Candidate *candidate = gathering->candidate;
	QualCost filters;

	cost_qual_eval(&filters, gathering->filters, candidate->root);
	return candidate->cost + cost_gather_rows(candidate) + gathering->extra_cost +
		   filters.startup + filters.per_tuple * candidate->rows;
}

Path *
path_make(RelOptInfo *rel, PathTarget *target, const Gathering *gathering)
{
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;

	path->pathtype = T_CustomScan;
	path->parent = rel;
	path->pathtarget = target;
	path->rows = gathering->rows;
	compat_set_disabled_nodes(path, gathering->candidate->disabled_nodes);

	/* All stages run before the first row comes. */
	path->startup_cost = path_cost(gathering);
	path->total_cost = path->startup_cost + target->cost.per_tuple * path->rows;

	custom->methods = &path_methods;
	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	custom->custom_paths = steps_local_paths(gathering->candidate);
	custom->custom_private =
		list_make1(memcpy(palloc(sizeof(Gathering)), gathering, sizeof(Gathering)));
	return path;
}

Gathering
path_gather(Candidate *candidate, PathTarget *target)
{
	List *needed = list_concat_copy(target->exprs, candidate->residual);

	return (Gathering){.candidate = candidate,
					   .columns =
						   columns_add_used(NIL, (Node *) needed, candidate->columns),
					   .filters = candidate->residual,
					   .rows = candidate->rows};
}

const Candidate *
path_candidate(Path *path)
{
	CustomPath *custom = (CustomPath *) path;

	if (!IsA(path, CustomPath) || custom->methods != &path_methods)
		return NULL;
	return ((Gathering *) linitial(custom->custom_private))->candidate;
}

List *
path_inputs(Path *path)
{
#define ONE(type)                                                                        \
	case T_##type:                                                                       \
		return list_make1(((type *) path)->subpath)

	switch (nodeTag(path))
	{
		case T_NestPath:
		case T_MergePath:
		case T_HashPath:
			return list_make2(((JoinPath *) path)->outerjoinpath,
							  ((JoinPath *) path)->innerjoinpath);
		case T_AppendPath:
			return ((AppendPath *) path)->subpaths;
		case T_MergeAppendPath:
			return ((MergeAppendPath *) path)->subpaths;
		case T_CustomPath:
			return ((CustomPath *) path)->custom_paths;
		case T_IncrementalSortPath:
			ONE(SortPath);
			ONE(AggPath);
			ONE(GatherMergePath);
			ONE(GatherPath);
			ONE(GroupPath);
			ONE(GroupingSetsPath);
			ONE(LimitPath);
			ONE(LockRowsPath);
			ONE(MaterialPath);
			ONE(MemoizePath);
			ONE(ModifyTablePath);
			ONE(ProjectSetPath);
			ONE(ProjectionPath);
			ONE(UniquePath);
			ONE(UpperUniquePath);
			ONE(WindowAggPath);
		default:
			return NIL;
	}
}

Path *
path_cheapest(RelOptInfo *rel)
{
	ListCell *cell;

	foreach (cell, rel->pathlist)
		if (((Path *) lfirst(cell))->param_info == NULL)
			return lfirst(cell);
	return NULL;
}

bool
path_offer(RelOptInfo *rel, Path *path, const Candidate *candidate)
{
	Path *rival = path_cheapest(rel);
	int64 weight = hints_weight(planning_hints(), candidate->hints);
	int64 rival_weight = hint_paths_weight(rival);
	bool forced = join_opt_settings.strategy != STRATEGY_AUTO;
	const char *problem;

	hint_paths_require(rel, rival_weight);
	if (weight < rival_weight)
		return false;
	if (!forced && weight == rival_weight && rival != NULL &&
		compare_path_costs(path, rival, TOTAL_COST) >= 0)
		return false;
	problem = workers_confirm(candidate);
	if (problem != NULL)
	{
		RelCandidates *entry = candidates_of(rel);

		*entry = (RelCandidates){rel,
								 true,
								 true,
								 .reason = problem,
								 .hinted_paths = entry->hinted_paths,
								 .hinted_weight = entry->hinted_weight,
								 .is_rebuilding = entry->is_rebuilding};
		hint_join_refuse(candidate->hints, problem);
		return false;
	}

	if (forced)
		rel->pathlist = rel->partial_pathlist = NIL;
	hint_paths_require(rel, weight);
	add_path(rel, path);

	/*
	 * The paths of a partitioned join are thrown away at the top, and rebuilt without
	 * ours.
	 */
	rel->nparts = 0;
	return true;
}

/*
 * To be rid of a condition that needs the coordinator, a join order may apply it early,
 * even to a cross product.  Such a candidate must beat applying it last, and gathering.
 */
static void
drop_detours(RelCandidates *entry, PathTarget *target)
{
	Gathering gathering;
	Candidate direct;

	if (entry == NULL || entry->with_residual == NULL || entry->candidates == NIL)
		return;
	gathering = path_gather(entry->with_residual, target);
	direct = *entry->with_residual;
	direct.cost = path_cost(&gathering);
	if (candidate_is_better(&direct, linitial(entry->candidates)))
		entry->candidates = NIL;
}

void
path_offer_best(RelOptInfo *rel, PathTarget *target)
{
	Candidate *best;
	Gathering gathering;

	drop_detours(candidates_peek(rel), target);
	best = candidates_best(rel);
	if (best == NULL)
		return;
	gathering = path_gather(best, target);
	if (!IS_UPPER_REL(rel))
	{
		gathering.rows = rel->rows;
		gathering.extra_cost =
			cost_of_doubt(best, !bms_is_subset(best->root->all_baserels, rel->relids));
	}
	path_offer(rel, path_make(rel, target, &gathering), best);
}
