/*
 * table_filters.h
 *	  Puts a table's filters and columns on top of the scan of its shards.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_TABLE_FILTERS_H
#define JOIN_OPT_PLANNER_SEARCH_TABLE_FILTERS_H

#include "planner/core/candidate.h"

/*
 * Takes a CANDIDATE_SHARDS that has no columns or filters yet, and replaces it with the
 * candidate for the relation, which may have a residual.  Returns why there is none.
 */
extern const Reason *table_filters_apply(Candidate **candidate, RelOptInfo *rel);

#endif
