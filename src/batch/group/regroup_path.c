/*
 * regroup_path.c
 *	  Lets all processes of a parallel plan finish a grouping.
 *
 * PostgreSQL has each process aggregate in part, and the leader finish every group.  With
 * many groups that is most of the work, and with a DISTINCT or an ordered aggregate it is
 * all of it.  So we offer a path that first divides the rows among the processes by their
 * keys.  Its result is partial in the planner's sense: each process has some whole
 * groups.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"

#include "batch/compat.h"
#include "batch/group/group.h"
#include "batch/group/regroup_path.h"

/* The cost of making the files, in units of seq_page_cost */
#define FILES_COST 100

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targetlist,
		  List *clauses, List *children)
{
	CustomScan *node = makeNode(CustomScan);
	Plan *child = linitial(children);
	List *columns = NIL;
	List *operators = NIL;
	List *collations = NIL;
	ListCell *cell;

	foreach (cell, BATCH_GROUP_CLAUSES(root))
	{
		SortGroupClause *clause = lfirst(cell);
		TargetEntry *key = get_sortgroupclause_tle(clause, child->targetlist);

		columns = lappend_int(columns, key->resno - 1);
		operators = lappend_oid(operators, clause->eqop);
		collations = lappend_oid(collations, exprCollation((Node *) key->expr));
	}
	node->methods = &batch_regroup_methods;
	node->custom_private = list_make3(columns, operators, collations);
	node->custom_scan_tlist = copyObject(child->targetlist);
	node->scan.plan.targetlist = targetlist;
	outerPlan(node) = child;
	return &node->scan.plan;
}

static const CustomPathMethods path_methods = {"BatchRegroup", make_plan};

static Path *
make_path(RelOptInfo *grouped, Path *input)
{
	CustomPath *regroup = makeNode(CustomPath);
	Path *path = &regroup->path;

	path->pathtype = T_CustomScan;
	path->parent = grouped;
	path->pathtarget = input->pathtarget;
	path->parallel_aware = true;
	path->parallel_safe = true;
	path->parallel_workers = input->parallel_workers;
	path->rows = input->rows;
	path->startup_cost =
		input->total_cost + FILES_COST * seq_page_cost + input->rows * cpu_tuple_cost / 2;
	path->total_cost = path->startup_cost + input->rows * cpu_tuple_cost / 2;
	BATCH_COPY_DISABLED(path, input);
	regroup->custom_paths = list_make1(input);
	regroup->methods = &path_methods;
	return path;
}

/* The node finds its columns by their expressions, so equal ones must have one value. */
static bool
can_regroup(PlannerInfo *root, const Path *input)
{
	ListCell *cell;

	foreach (cell, BATCH_GROUP_CLAUSES(root))
	{
		SortGroupClause *clause = lfirst(cell);
		Node *key = get_sortgroupclause_expr(clause, root->processed_tlist);

		if (!batch_group_can_hash(exprType(key), clause->eqop))
			return false;
	}
	return input->pathtarget->sortgrouprefs != NULL &&
		   !contain_volatile_functions((Node *) input->pathtarget->exprs);
}

void
batch_regroup_add_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *grouped,
						const GroupPathExtraData *extra)
{
	List *clauses = BATCH_GROUP_CLAUSES(root);
	bool hashes = (extra->flags & GROUPING_CAN_USE_HASH) != 0;
	AggClauseCosts costs = {0};
	double ngroups;
	Path *path;

	if (!grouped->consider_parallel || IS_OTHER_REL(grouped) ||
		input->partial_pathlist == NIL || clauses == NIL ||
		root->parse->groupingSets != NIL ||
		(!hashes && !(extra->flags & GROUPING_CAN_USE_SORT)) ||
		!can_regroup(root, linitial(input->partial_pathlist)))
		return;

	path = make_path(grouped, linitial(input->partial_pathlist));
	ngroups =
		estimate_num_groups(root, get_sortgrouplist_exprs(clauses, extra->targetList),
							input->cheapest_total_path->rows, NULL, NULL);
	if (!hashes)
	{
		if (root->group_pathkeys == NIL)
			return;
		path = (Path *) create_sort_path(root, grouped, path, root->group_pathkeys, -1);
	}

	/* A process has the same share of the groups as of the rows. */
	get_agg_clause_costs(root, AGGSPLIT_SIMPLE, &costs);
	path = (Path *) create_agg_path(
		root, grouped, path, grouped->reltarget, hashes ? AGG_HASHED : AGG_SORTED,
		AGGSPLIT_SIMPLE, clauses, (List *) extra->havingQual, &costs,
		clamp_row_est(ngroups * path->rows / input->cheapest_total_path->rows));

	/* PostgreSQL has already gathered the partial paths that it made itself. */
	ngroups = clamp_row_est(path->rows * input->cheapest_total_path->rows /
							((Path *) linitial(input->partial_pathlist))->rows);
	add_partial_path(grouped, path);
	add_path(grouped, (Path *) create_gather_path(root, grouped,
												  linitial(grouped->partial_pathlist),
												  grouped->reltarget, NULL, &ngroups));
}
