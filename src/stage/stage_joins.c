/*
 * stage_joins.c
 *	  Replaces the nested loops that read a whole side for each row of the other.
 *
 * PostgreSQL chooses one when it expects a single row.  If that is right, a hash join
 * takes no longer.  If it is wrong, the loop takes as many times longer as there are
 * rows.  A loop that probes an index for each row is left alone.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/paths.h"

#include "deparse/failure.h"
#include "stage/stage_joins.h"

static bool
reads_inner_side_whole(const Path *path)
{
	const JoinPath *join = (const JoinPath *) path;

	return IsA(path, NestPath) && !bms_overlap(PATH_REQ_OUTER(join->innerjoinpath),
											   join->outerjoinpath->parent->relids);
}

static List *
without_loops(List *paths)
{
	List *kept = NIL;
	ListCell *cell;

	foreach (cell, paths)
		if (!reads_inner_side_whole(lfirst(cell)) ||
			PATH_REQ_OUTER((Path *) lfirst(cell)))
			kept = lappend(kept, lfirst(cell));
	return kept;
}

static bool
can_be_hashed(const RelOptInfo *rel, RelOptInfo *const *sides, JoinType type,
			  List *clauses)
{
	ListCell *cell;

	foreach (cell, clauses)
	{
		const RestrictInfo *clause = lfirst(cell);
		int left =
			clause->can_join && bms_is_subset(clause->left_relids, sides[1]->relids);

		if (clause->can_join && OidIsValid(clause->hashjoinoperator) &&
			!(IS_OUTER_JOIN(type) && RINFO_IS_PUSHED_DOWN(clause, rel->relids)) &&
			bms_is_subset(clause->left_relids, sides[left]->relids) &&
			bms_is_subset(clause->right_relids, sides[1 - left]->relids))
			return true;
	}
	return false;
}

void
stage_joins_prefer_hashing(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *const *sides,
						   JoinType type, const JoinPathExtraData *extra)
{
	List *paths = without_loops(rel->pathlist);
	List *partial_paths = without_loops(rel->partial_pathlist);

	if (!enable_nestloop || !enable_hashjoin ||
		(list_length(paths) == list_length(rel->pathlist) &&
		 list_length(partial_paths) == list_length(rel->partial_pathlist)) ||
		!can_be_hashed(rel, sides, type, extra->restrictlist))
		return;

	/* add_path() may have dropped the hash join for the loop, so it is made again. */
	rel->pathlist = paths;
	rel->partial_pathlist = partial_paths;
	enable_nestloop = false;
	PG_TRY();
	{
		add_paths_to_joinrel(root, rel, sides[0], sides[1], type, extra->sjinfo,
							 extra->restrictlist);
	}
	PG_FINALLY();
	{
		enable_nestloop = true;
	}
	PG_END_TRY();
}

/*
 * A parallel plan may sort one side by the query's keys, ahead of the join.  A key that
 * can fail would then be computed for rows that the join drops.
 */
void
stage_joins_sort_late(PlannerInfo *root)
{
	ListCell *cell;

	if (bms_membership(root->all_baserels) != BMS_MULTIPLE)
		return;
	foreach (cell, root->query_pathkeys)
	{
		const EquivalenceClass *key = lfirst_node(PathKey, cell)->pk_eclass;

		if (expr_may_fail(
				(Node *) linitial_node(EquivalenceMember, key->ec_members)->em_expr))
		{
			root->query_pathkeys = list_truncate(list_copy(root->query_pathkeys),
												 foreach_current_index(cell));
			return;
		}
	}
}
