/*
 * widths.h
 *	  The widths of rows as they travel, with their toasted values whole.
 */
#ifndef JOIN_OPT_PLANNER_CORE_WIDTHS_H
#define JOIN_OPT_PLANNER_CORE_WIDTHS_H

#include "nodes/pathnodes.h"

/* Returns the bytes of these columns that PostgreSQL's widths leave out. */
extern int widths_toasted(PlannerInfo *root, List *columns);

/* Returns the whole width of those of the columns whose values are large. */
extern int widths_of_large(PlannerInfo *root, List *columns);

extern int widths_of_relation(PlannerInfo *root, RelOptInfo *rel);

#endif
