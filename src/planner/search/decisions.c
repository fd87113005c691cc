/*
 * decisions.c
 *	  Finds the joins of a query that are not distributed, and notes why.
 */
#include "postgres.h"

#include "nodes/extensible.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"

#include "base/compat.h"
#include "planner/core/attempt.h"
#include "planner/core/candidate.h"
#include "planner/core/candidates.h"
#include "planner/core/path_tree.h"
#include "planner/core/shards.h"
#include "planner/search/decisions.h"

static const Reason *
why_not_distributed(PlannerInfo *root, Path *path)
{
	RelCandidates *entry = candidates_peek(path->parent);

	if (IsA(path, ForeignPath) && shards_is_on_worker(path->parent))
		return reason_make(REASON_ONE_SERVER,
						   "postgres_fdw sends it whole to its one server");
	if (candidates_best(path->parent) != NULL)
		return reason_make(REASON_STOCK_IS_CHEAPER,
						   "the stock plan is estimated to be cheaper");
	if (entry != NULL && entry->reason != NULL)
		return entry->reason;
	if (entry == NULL && !COMPAT_HOOK_SEES_GATED_JOINS)
		return reason_make(
			REASON_STATEMENT,
			"it has a condition that reads no column, which needs PostgreSQL 17");
	return reason_make(REASON_STATEMENT, "a side is made unique first");
}

static void
log_joins(PlannerInfo *root, Path *path)
{
	List *inputs = path_inputs(path);
	ListCell *cell;
	bool joins = IsA(path, NestPath) || IsA(path, MergePath) || IsA(path, HashPath) ||
				 IsA(path, AppendPath) || IsA(path, MergeAppendPath) ||
				 IsA(path, ForeignPath);

	foreach (cell, inputs)
		log_joins(root, lfirst(cell));
	if (joins && path->parent->reloptkind == RELOPT_JOINREL &&
		!IS_DUMMY_REL(path->parent) && candidates_any_remote(root, path->parent->relids))
		attempt_note_fallback(relations_name(root, path->parent->relids),
							  why_not_distributed(root, path));
}

void
decisions_log(PlannerInfo *root, RelOptInfo *final)
{
	/* PostgreSQL has not chosen its final path yet, so we choose as it is about to. */
	set_cheapest(final);
	log_joins(root, get_cheapest_fractional_path(final, root->tuple_fraction));
}
