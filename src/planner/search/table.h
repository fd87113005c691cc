/*
 * table.h
 *	  Candidates for a table.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_TABLE_H
#define JOIN_OPT_PLANNER_SEARCH_TABLE_H

#include "nodes/pathnodes.h"

extern void table_add_candidates(PlannerInfo *root, RelOptInfo *rel);

#endif
