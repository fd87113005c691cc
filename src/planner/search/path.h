/*
 * path.h
 *	  Offers PostgreSQL our candidates as paths.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_PATH_H
#define JOIN_OPT_PLANNER_SEARCH_PATH_H

#include "planner/core/candidate.h"
#include "planner/core/gathering.h"

extern Path *path_make(RelOptInfo *rel, PathTarget *target, const Gathering *gathering);

/*
 * Adds a path that gathers the candidate, if it is the cheapest, or if a hint or setting
 * forces it.  Returns whether it did.
 */
extern bool path_offer(RelOptInfo *rel, Path *path, const Candidate *candidate);
extern void path_offer_best(RelOptInfo *rel, PathTarget *target);

/* Offers a table's own candidate, if it spares the coordinator a filter. */
extern void path_offer_scan(PlannerInfo *root, RelOptInfo *table);

/*
 * Call this once the query's scans and joins are planned, to undo what that has hidden.
 */
extern void path_restore_partitions(PlannerInfo *root);

/*
 * Offers the rows of a query's scans and joins, with only the excerpts that it selects.
 */
extern void path_offer_excerpts(PlannerInfo *root, RelOptInfo *input, RelOptInfo *final);

#endif
