/*
 * hint_functions.h
 *	  Keeps the hints of SQL functions from being lost.
 */
#ifndef JOIN_OPT_PLANNER_HINTS_HINT_FUNCTIONS_H
#define JOIN_OPT_PLANNER_HINTS_HINT_FUNCTIONS_H

extern void hint_functions_init(void);

#endif
