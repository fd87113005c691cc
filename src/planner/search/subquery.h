/*
 * subquery.h
 *	  Candidates for a subquery in FROM, and for a CTE.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_SUBQUERY_H
#define JOIN_OPT_PLANNER_SEARCH_SUBQUERY_H

#include "planner/core/candidate.h"

extern void subquery_add_candidates(PlannerInfo *root, RelOptInfo *rel);
extern void subquery_add_cte_candidate(PlannerInfo *root, RelOptInfo *rel);
extern void subquery_share_cte(PlannerInfo *root, RelOptInfo *final);

/* Makes a candidate of the subquery one of the query around it; NULL if it cannot be. */
extern Candidate *subquery_lift(PlannerInfo *root, RelOptInfo *rel, Candidate *inner,
								List *columns);

#endif
