/*
 * replica.h
 *	  The candidate that reads a replicated table on the workers of a join's other side.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_REPLICA_H
#define JOIN_OPT_PLANNER_SEARCH_REPLICA_H

#include "planner/core/candidate.h"

/*
 * Returns NULL unless the relation is such a table, and its replicas may stand in for it.
 * Like a broadcast, the candidate has all rows on each worker.
 */
extern Candidate *replica_candidate(PlannerInfo *root, RelOptInfo *rel,
									const Candidate *other_side);

#endif
