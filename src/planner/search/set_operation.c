/*
 * set_operation.c
 *	  Candidates for UNION ALL, UNION, INTERSECT and EXCEPT in a subquery.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/pathnode.h"

#include "base/compat.h"
#include "planner/core/candidate.h"
#include "planner/core/candidates.h"
#include "planner/core/cost.h"
#include "planner/core/movement.h"
#include "planner/core/placement.h"
#include "planner/core/shards.h"
#include "planner/core/workers.h"
#include "planner/search/grouping.h"
#include "planner/search/local.h"
#include "planner/search/set_operation.h"
#include "planner/search/subquery.h"

static Candidate *
best_on_workers(RelOptInfo *rel)
{
	List *candidates = candidates_of(rel)->candidates;

	return candidates ? linitial(candidates) : NULL;
}

/* A branch that is not on the workers is spread over them. */
static Candidate *
branch_candidate(PlannerInfo *root, RelOptInfo *rel, Bitmapset *workers)
{
	const Reason *problem;
	Candidate *local;

	if (best_on_workers(rel) != NULL)
		return best_on_workers(rel);
	if (rel->cheapest_total_path->param_info != NULL)
		return NULL;
	local = local_candidate(root, rel->cheapest_total_path, &problem);
	return problem ? NULL : movement_scatter(local, workers);
}

static Bitmapset *
add_workers(Bitmapset *workers, RelOptInfo *rel)
{
	Candidate *best = best_on_workers(rel);

	return best ? bms_union(workers, best->placement.workers) : workers;
}

/*
 * PostgreSQL has flattened this UNION ALL into one relation, with a child for each
 * branch.
 */
void
set_operation_add_union_all(PlannerInfo *root, RelOptInfo *rel)
{
	List *children = shards_live_children(root, rel);
	Bitmapset *workers = NULL;
	List *branches = NIL;
	Candidate *all;
	ListCell *cell;

	candidates_of(rel)->reason =
		reason_make(REASON_STATEMENT, "a UNION ALL has a branch that cannot be moved");
	foreach (cell, children)
		workers = add_workers(workers, lfirst(cell));
	if (workers == NULL || rel->lateral_relids != NULL)
		return;

	foreach (cell, children)
	{
		RelOptInfo *child = lfirst(cell);
		Candidate *branch = branch_candidate(root, child, workers);

		if (branch != NULL)
			branch =
				candidate_select(branch, rel->reltarget->exprs, child->reltarget->exprs);
		if (branch == NULL)
			return;
		branches = lappend(branches, branch);
	}
	all = candidate_append(branches);
	all->relation = rel->relid;
	if (workers_check(all) == NULL)
		candidates_add(rel, all);
}

/* Returns Vars with varno 0, which is how PostgreSQL names a set operation's columns. */
static List *
operation_columns(const SetOperationStmt *operation)
{
	List *columns = NIL;

	for (int i = 0; i < list_length(operation->colTypes); i++)
		columns = lappend(columns, makeVar(0, (AttrNumber) (i + 1),
										   list_nth_oid(operation->colTypes, i),
										   list_nth_int(operation->colTypmods, i),
										   list_nth_oid(operation->colCollations, i), 0));
	return columns;
}

static Candidate *
leaf_candidate(PlannerInfo *root, RangeTblRef *leaf, List *columns, Bitmapset *workers)
{
	RelOptInfo *rel = root->simple_rel_array[leaf->rtindex];
	Candidate *inner = branch_candidate(
		rel->subroot, fetch_upper_rel(rel->subroot, UPPERREL_FINAL, NULL), workers);

	return inner ? subquery_lift(root, rel, inner, columns) : NULL;
}

/*
 * Makes INTERSECT or EXCEPT.  Each worker can do its part once equal rows are together.
 */
static Candidate *
compare_branches(const SetOperationStmt *operation, Candidate *both)
{
	Bitmapset *workers = both->placement.workers;
	int nworkers = bms_num_members(workers);
	List *keys = partitioning_hashable_keys(both->columns);
	Cost cost =
		cost_aggregate(both->rows, both->rows, list_length(both->columns), nworkers);

	if (!placement_groups(&both->placement, both->columns))
	{
		const Partitioning *partitioning;
		List *moved = NIL;
		Needs needs;
		ListCell *cell;

		if (keys == NIL)
			return NULL;
		partitioning = partitioning_by_hash(
			keys, cost_choose_buckets(candidate_bytes(both), nworkers), workers);
		foreach (cell, both->inputs)
			moved = lappend(moved,
							movement_shuffle(lfirst(cell), keys, partitioning, workers));
		needs = both->needs;
		both = candidate_append(moved);
		needs_add(&both->needs, &needs);
	}
	both->set_operator =
		psprintf("%s%s", operation->op == SETOP_EXCEPT ? "EXCEPT" : "INTERSECT",
				 operation->all ? " ALL" : "");
	both->rows = ((Candidate *) linitial(both->inputs))->rows;
	both->cost += cost;
	return both;
}

static Candidate *
operation_candidate(PlannerInfo *root, const SetOperationStmt *operation,
					Bitmapset *workers)
{
	List *columns = operation_columns(operation);
	Node *arguments[] = {operation->larg, operation->rarg};
	List *branches = NIL;
	Candidate *both;

	for (size_t i = 0; i < lengthof(arguments); i++)
	{
		SetOperationStmt *nested = (SetOperationStmt *) arguments[i];
		Candidate *branch = NULL;

		if (IsA(arguments[i], RangeTblRef))
			branch = leaf_candidate(root, (RangeTblRef *) arguments[i], columns, workers);
		else if (equal(nested->colTypes, operation->colTypes))
			branch = operation_candidate(root, nested, workers);
		if (branch == NULL)
			return NULL;
		branches = lappend(branches, branch);
	}

	both = candidate_append(branches);
	both->columns = columns;
	if (operation->op == SETOP_UNION && operation->all)
		return both;
	if (!grouping_is_exact(columns, operation->groupClauses, &both->needs))
		return NULL;
	if (operation->op != SETOP_UNION)
		return compare_branches(operation, both);
	return grouping_on_workers(both, &(Grouping){columns, operation->groupClauses, NIL,
												 columns, columns, both->rows});
}

void
set_operation_add_candidate(PlannerInfo *root, RelOptInfo *final)
{
	SetOperationStmt *operation = castNode(SetOperationStmt, root->parse->setOperations);
	Bitmapset *workers = NULL;
	Candidate *candidate;

	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		RelOptInfo *leaf = root->simple_rel_array[i];
		RelOptInfo *inner = leaf && leaf->subroot
								? fetch_upper_rel(leaf->subroot, UPPERREL_FINAL, NULL)
								: NULL;

		if (inner == NULL)
			continue;
		workers = add_workers(workers, inner);
		candidates_of(final)->is_remote |= candidates_of(inner)->is_remote;
	}
	if (workers == NULL || root->hasRecursion || root->parse->limitCount != NULL ||
		root->parse->limitOffset != NULL || operation->colTypes == NIL)
		return;
	candidate = operation_candidate(root, operation, workers);
	if (candidate != NULL && workers_check(candidate) == NULL)
		candidates_add(final, candidate);
}
