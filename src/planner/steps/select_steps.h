/*
 * select_steps.h
 *	  The steps that compute their rows from other steps.
 */
#ifndef JOIN_OPT_PLANNER_STEPS_SELECT_STEPS_H
#define JOIN_OPT_PLANNER_STEPS_SELECT_STEPS_H

#include "planner/core/candidate.h"
#include "planner/steps/builder.h"
#include "protocol/stage_plan.h"

extern Step *builder_select(Builder *builder, const Candidate *candidate, List *exprs);
extern Step *builder_append(Builder *builder, const Candidate *candidate, List *columns);

#endif
