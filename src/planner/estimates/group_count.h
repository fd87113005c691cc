/*
 * group_count.h
 *	  How many groups some keys make.
 */
#ifndef JOIN_OPT_PLANNER_GROUP_COUNT_H
#define JOIN_OPT_PLANNER_GROUP_COUNT_H

#include "nodes/pathnodes.h"

extern double group_count(PlannerInfo *root, List *keys, double rows);

#endif
