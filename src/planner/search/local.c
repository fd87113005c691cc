/*
 * local.c
 *	  Makes the candidate for rows that the coordinator computes.
 */
#include "postgres.h"

#include "base/compat.h"
#include "planner/core/candidate.h"
#include "planner/core/widths.h"
#include "planner/hints/hint_paths.h"
#include "planner/search/local.h"

Candidate *
local_candidate(PlannerInfo *root, Path *path, const Reason **problem)
{
	Candidate *candidate = candidate_make(CANDIDATE_LOCAL, NIL);

	candidate->root = root;
	candidate->path = path;
	candidate->columns = path->pathtarget->exprs;
	candidate->rows = path->rows;
	candidate->width = path->pathtarget->width + widths_toasted(root, candidate->columns);
	candidate->cost = path->total_cost;
	candidate->disabled_nodes = compat_disabled_nodes(path);
	candidate->hints = hint_paths_followed(path);
	candidate->deviations = -hint_paths_weight(path);
	*problem = candidate_check(candidate->columns, candidate->columns, &candidate->needs);
	return candidate;
}
