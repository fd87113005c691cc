/*
 * hint_paths.c
 *	  Keeps PostgreSQL from planning around a hinted join.
 *
 * add_path() knows only cost, and would prefer a join order in which the hinted table is
 * joined on the coordinator.  So a relation keeps only the paths that follow the most
 * hints.  Among those cost decides, and a later join may well be a stock one.
 */
#include "postgres.h"

#include "optimizer/paths.h"

#include "planner/core/attempt.h"
#include "planner/core/candidate.h"
#include "planner/core/candidates.h"
#include "planner/core/join_request.h"
#include "planner/core/path_tree.h"
#include "planner/hints/hint_paths.h"
#include "planner/hints/hints.h"

Bitmapset *
hint_paths_followed(Path *path)
{
	const Candidate *candidate;
	Bitmapset *followed = NULL;
	List *inputs;
	ListCell *cell;

	if (attempt_hints() == NULL || path == NULL)
		return NULL;
	candidate = path_candidate(path);
	if (candidate != NULL)
		return candidate->hints;
	inputs = IsA(path, SubqueryScanPath)
				 ? list_make1(((SubqueryScanPath *) path)->subpath)
				 : path_inputs(path);
	foreach (cell, inputs)
		followed = bms_add_members(followed, hint_paths_followed(lfirst(cell)));
	return followed;
}

int64
hint_paths_weight(Path *path)
{
	return hints_weight(attempt_hints(), hint_paths_followed(path));
}

void
hint_paths_require(RelOptInfo *rel, int64 weight)
{
	ListCell *cell;

	if (weight == 0)
		return;
	foreach (cell, rel->pathlist)
		if (hint_paths_weight(lfirst(cell)) < weight)
			rel->pathlist = foreach_delete_current(rel->pathlist, cell);
	rel->partial_pathlist = NIL;

	/*
	 * PostgreSQL's partitionwise plans and postgres_fdw's pushed-down ones are not built
	 * on the remaining paths, and would bypass the hints.  So the relation must qualify
	 * for neither.
	 */
	rel->nparts = 0;
	rel->serverid = InvalidOid;
	rel->fdwroutine = NULL;
}

/*
 * add_path() frees a path that it displaces, so the paths that we may need again are
 * copied.  It frees nothing that a path points to, so a shallow copy is enough.
 */
static List *
copy_paths(List *paths)
{
	List *copies = NIL;
	ListCell *cell;

	foreach (cell, paths)
	{
		Path *path = lfirst(cell);
		Size size = IsA(path, NestPath)	   ? sizeof(NestPath)
					: IsA(path, MergePath) ? sizeof(MergePath)
					: IsA(path, HashPath)  ? sizeof(HashPath)
					: path_candidate(path) ? sizeof(CustomPath)
										   : 0;

		if (size > 0)
			copies = lappend(copies, memcpy(palloc(size), path, size));
	}
	return copies;
}

/*
 * Has PostgreSQL make the paths for this pair of sides again, on an empty list.  The
 * first time, add_path() may have dropped them for cheaper ones that follow fewer hints.
 */
static bool
rebuild_paths(const JoinRequest *request, int64 weight)
{
	RelOptInfo *rel = request->rel;
	List *before = rel->pathlist;

	rel->pathlist = NIL;
	candidates_of(rel)->is_rebuilding = true;
	add_paths_to_joinrel(request->root, rel, request->sides[0], request->sides[1],
						 request->type, request->special, request->clauses);
	candidates_of(rel)->is_rebuilding = false;
	if (hint_paths_weight(path_cheapest(rel)) >= weight)
		return true;
	rel->pathlist = before;
	return false;
}

void
hint_paths_sift(const JoinRequest *request)
{
	RelOptInfo *rel = request->rel;
	RelCandidates *entry = candidates_of(rel);
	int64 weight;

	if (attempt_hints() == NULL || entry->is_rebuilding)
		return;
	weight = hints_weight(
		attempt_hints(),
		bms_union(hint_paths_followed(request->sides[0]->cheapest_total_path),
				  hint_paths_followed(request->sides[1]->cheapest_total_path)));
	if (weight > entry->hinted_weight && rebuild_paths(request, weight))
		entry->hinted_weight = weight;
	else if (weight != entry->hinted_weight && entry->hinted_paths != NIL)
		rel->pathlist = entry->hinted_paths;
	if (entry->hinted_weight > 0)
	{
		hint_paths_require(rel, entry->hinted_weight);
		entry->hinted_paths = copy_paths(rel->pathlist);
	}
}
