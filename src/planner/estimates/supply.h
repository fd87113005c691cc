/*
 * supply.h
 *	  Gives the planner the workers' statistics where the coordinator's will not do.
 */
#ifndef JOIN_OPT_PLANNER_ESTIMATES_SUPPLY_H
#define JOIN_OPT_PLANNER_ESTIMATES_SUPPLY_H

#include "nodes/pathnodes.h"

extern void statistics_init(void);

/* Call this once the partitions have been sized. */
extern void statistics_count_parent(PlannerInfo *root, RelOptInfo *parent);

#endif
