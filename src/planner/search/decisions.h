/*
 * decisions.h
 *	  The joins that are not distributed, and why.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_DECISIONS_H
#define JOIN_OPT_PLANNER_SEARCH_DECISIONS_H

#include "nodes/pathnodes.h"

/*
 * Notes a fallback for each join of remote tables that the chosen path does the stock
 * way.
 */
extern void decisions_log(PlannerInfo *root, RelOptInfo *final);

#endif
