/*
 * shard_steps.h
 *	  The step that reads shards.
 */
#ifndef JOIN_OPT_PLANNER_STEPS_SHARD_STEPS_H
#define JOIN_OPT_PLANNER_STEPS_SHARD_STEPS_H

#include "planner/core/candidate.h"
#include "planner/steps/builder.h"
#include "protocol/stage_plan.h"

extern Step *builder_shards(Builder *builder, const Candidate *candidate, List *columns);

#endif
