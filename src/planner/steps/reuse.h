/*
 * reuse.h
 *	  Finds the broadcasts that would send the same rows.
 */
#ifndef JOIN_OPT_PLANNER_STEPS_REUSE_H
#define JOIN_OPT_PLANNER_STEPS_REUSE_H

#include "planner/core/candidate.h"
#include "planner/steps/builder.h"

/* Notes a broadcast as it is built, with the columns that its input is to yield. */
extern void reuse_note(Builder *builder, Step *step, const Candidate *input,
					   List *produced);

/* Gives a reuse_id to those that have an equal, once the whole plan is built. */
extern void reuse_match(Builder *builder);

#endif
