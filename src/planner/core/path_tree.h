/*
 * path_tree.h
 *	  Looks into trees of PostgreSQL's paths.
 */
#ifndef JOIN_OPT_PLANNER_CORE_PATH_TREE_H
#define JOIN_OPT_PLANNER_CORE_PATH_TREE_H

#include "planner/core/candidate.h"

/* Returns the candidate that the path gathers, or NULL if the path is not ours. */
extern const Candidate *path_candidate(Path *path);
extern List *path_inputs(Path *path);

/* Returns the cheapest path that needs no parameter, or NULL if there is none. */
extern Path *path_cheapest(RelOptInfo *rel);

/* Is it the Append by which a table's shards are pruned, and which is never run? */
extern bool path_is_for_pruning(Path *path);

#endif
