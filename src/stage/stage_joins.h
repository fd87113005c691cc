/*
 * stage_joins.h
 *	  Keeps a worker's planner from joining by a nested loop on the strength of a guess.
 */
#ifndef JOIN_OPT_STAGE_JOINS_H
#define JOIN_OPT_STAGE_JOINS_H

#include "nodes/pathnodes.h"

/* Takes the arguments of set_join_pathlist_hook. */
extern void stage_joins_prefer_hashing(PlannerInfo *root, RelOptInfo *rel,
									   RelOptInfo *const *sides, JoinType type,
									   const JoinPathExtraData *extra);

/* Call this before the query's joins are planned. */
extern void stage_joins_sort_late(PlannerInfo *root);

#endif
