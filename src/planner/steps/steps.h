/*
 * steps.h
 *	  Turns a candidate into a stage plan.
 */
#ifndef JOIN_OPT_PLANNER_STEPS_STEPS_H
#define JOIN_OPT_PLANNER_STEPS_STEPS_H

#include "nodes/plannodes.h"

#include "planner/core/gathering.h"
#include "planner/steps/builder.h"

/*
 * The scan's custom_plans are those of steps_local_paths().  This gives it its
 * custom_exprs, and the first members of its custom_private.  The result has the plan,
 * and can still add parameters to it.
 */
extern Builder steps_build(CustomScan *scan, const Gathering *gathering, List *columns);

#endif
