/*
 * hooks.h
 *	  Installs the coordinator's planner hooks.
 */
#ifndef JOIN_OPT_PLANNER_HOOKS_H
#define JOIN_OPT_PLANNER_HOOKS_H

extern void planner_init(void);

#endif
