/*
 * join_steps.h
 *	  The inputs of a join, and the exchanges that bring them.
 */
#ifndef JOIN_OPT_PLANNER_STEPS_JOIN_STEPS_H
#define JOIN_OPT_PLANNER_STEPS_JOIN_STEPS_H

#include "planner/core/candidate.h"
#include "planner/steps/builder.h"

/* columns holds what the join reads of each side, and may grow. */
extern void builder_join_inputs(Builder *builder, Step *step, const Candidate *join,
								List **columns);
extern bool builder_may_switch(const Candidate *join);

/* Puts a broadcast join's rows back in their place, should it be shuffled; or NULL. */
extern Candidate *builder_restoring_shuffle(Candidate *join);

#endif
