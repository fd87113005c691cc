/*
 * combine.h
 *	  The plan that combines partial aggregates on the coordinator.
 */
#ifndef JOIN_OPT_PLANNER_STEPS_COMBINE_H
#define JOIN_OPT_PLANNER_STEPS_COMBINE_H

#include "nodes/plannodes.h"

#include "planner/core/gathering.h"

extern Agg *combine_make_plan(const Gathering *gathering);

#endif
