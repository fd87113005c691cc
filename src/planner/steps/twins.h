/*
 * twins.h
 *	  Finds the broadcasts that would send the same rows.
 */
#ifndef JOIN_OPT_PLANNER_STEPS_TWINS_H
#define JOIN_OPT_PLANNER_STEPS_TWINS_H

#include "planner/core/candidate.h"
#include "planner/steps/builder.h"

extern void twins_note(Builder *builder, Step *step, const Candidate *input,
					   List *produced);
extern void twins_match(Builder *builder);

#endif
