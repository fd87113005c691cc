/*
 * supply.h
 *	  Gives the planner the workers' statistics where the coordinator's will not do.
 */
#ifndef JOIN_OPT_PLANNER_ESTIMATES_SUPPLY_H
#define JOIN_OPT_PLANNER_ESTIMATES_SUPPLY_H

extern void statistics_init(void);

#endif
