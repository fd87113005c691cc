/*
 * repeat.h
 *	  Says whether a plan may be stopped short, and be run again if more rows are wanted.
 */
#ifndef JOIN_OPT_PLANNER_STEPS_REPEAT_H
#define JOIN_OPT_PLANNER_STEPS_REPEAT_H

#include "planner/core/gathering.h"
#include "protocol/stage_plan.h"

/* Fills in the plan's first_rows, but for what the builder has set. */
extern void repeat_describe(StagePlan *plan, const Gathering *gathering);

/* Does the candidate yield a part of its result when it gets a part of this input? */
extern bool repeat_takes_part(const Candidate *candidate, int input);

#endif
