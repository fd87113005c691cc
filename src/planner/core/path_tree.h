/*
 * path_tree.h
 *	  Looks into trees of PostgreSQL's paths.
 */
#ifndef JOIN_OPT_PLANNER_CORE_PATH_TREE_H
#define JOIN_OPT_PLANNER_CORE_PATH_TREE_H

#include "planner/core/candidate.h"

/* NULL for a path that is not ours. */
extern const Candidate *path_candidate(Path *path);
extern List *path_inputs(Path *path);

/* Of those that need no parameter; NULL if there is none. */
extern Path *path_cheapest(RelOptInfo *rel);

#endif
