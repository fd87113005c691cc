/*
 * set_operation.h
 *	  Candidates for UNION, INTERSECT and EXCEPT.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_SET_OPERATION_H
#define JOIN_OPT_PLANNER_SEARCH_SET_OPERATION_H

#include "nodes/pathnodes.h"

extern void set_operation_add_union_all(PlannerInfo *root, RelOptInfo *rel);
extern void set_operation_add_candidate(PlannerInfo *root, RelOptInfo *final);

#endif
