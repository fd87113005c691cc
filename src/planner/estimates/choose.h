/*
 * choose.h
 *	  Chooses between the coordinator's statistics and the workers'.
 */
#ifndef JOIN_OPT_PLANNER_ESTIMATES_CHOOSE_H
#define JOIN_OPT_PLANNER_ESTIMATES_CHOOSE_H

#include "nodes/pathnodes.h"

/* Decides for all foreign tables of a query level. */
extern void statistics_choose(PlannerInfo *root);
extern bool statistics_are_stale(double recorded, double actual);
extern bool statistics_may_read(PlannerInfo *root, RelOptInfo *rel, AttrNumber column);

/* Has the table a policy, so that its statistics may hold values of hidden rows? */
extern bool statistics_hide_rows(PlannerInfo *root, RelOptInfo *rel);

#endif
