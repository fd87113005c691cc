/*
 * hint_paths.h
 *	  Keeps PostgreSQL from planning around a hinted join.
 */
#ifndef JOIN_OPT_PLANNER_HINTS_HINT_PATHS_H
#define JOIN_OPT_PLANNER_HINTS_HINT_PATHS_H

#include "planner/core/join_request.h"

/* These return the targets that our scans within the path follow, and their weight. */
extern Bitmapset *hint_paths_followed(Path *path);
extern int64 hint_paths_weight(Path *path);

/* Drops the relation's paths whose hints weigh less than this. */
extern void hint_paths_require(RelOptInfo *rel, int64 weight);

/* Keeps, of the stock paths so far, those from the join orders that follow the most. */
extern void hint_paths_sift(const JoinRequest *request);

#endif
