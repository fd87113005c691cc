/*
 * path_tree.c
 *	  Looks into trees of PostgreSQL's paths, some of which may be ours.
 */
#include "postgres.h"

#include "nodes/extensible.h"

#include "planner/core/candidate.h"
#include "planner/core/gathering.h"
#include "planner/core/path_tree.h"
#include "protocol/stage_plan.h"

const Candidate *
path_candidate(Path *path)
{
	CustomPath *custom = (CustomPath *) path;

	/* The path of a write has the same name, and more in its list than a Gathering. */
	if (!IsA(path, CustomPath) ||
		strcmp(custom->methods->CustomName, JOIN_OPT_SCAN_NAME) != 0 ||
		list_length(custom->custom_private) != 1)
		return NULL;
	return ((Gathering *) linitial(custom->custom_private))->candidate;
}

/* Any other Append that has children yields their columns, or is over real scans. */
bool
path_is_for_pruning(Path *path)
{
	return IsA(path, AppendPath) && ((AppendPath *) path)->subpaths != NIL &&
		   IsA(linitial(((AppendPath *) path)->subpaths), GroupResultPath) &&
		   path->parent->rtekind == RTE_RELATION && IS_SIMPLE_REL(path->parent);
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
