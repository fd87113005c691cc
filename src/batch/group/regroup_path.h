/*
 * regroup_path.h
 *	  Lets all processes of a parallel plan finish a grouping.
 */
#ifndef JOIN_OPT_BATCH_REGROUP_PATH_H
#define JOIN_OPT_BATCH_REGROUP_PATH_H

#include "nodes/pathnodes.h"

/* For create_upper_paths_hook, at UPPERREL_GROUP_AGG. */
extern void batch_regroup_add_paths(PlannerInfo *root, RelOptInfo *input,
									RelOptInfo *grouped, const GroupPathExtraData *extra);

#endif
