/*
 * write_path.h
 *	  Gives the level of a query that stands for a write its one path, and its plan.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_WRITE_PATH_H
#define JOIN_OPT_PLANNER_WRITE_WRITE_PATH_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

#include "planner/write/write.h"

/* Replaces the final relation's paths, which only compute the changes. */
extern void write_path_set(PlannerInfo *root, const Write *write, RelOptInfo *source,
						   RelOptInfo *final);

/*
 * Once planning is over, makes one of our scans yield the returned values, if it writes.
 */
extern void write_path_finish(CustomScan *scan);

#endif
