/*
 * levels.h
 *	  What the coordinator does for each query level of a stage plan.
 */
#ifndef JOIN_OPT_PLANNER_STEPS_LEVELS_H
#define JOIN_OPT_PLANNER_STEPS_LEVELS_H

#include "deparse/translate.h"
#include "planner/core/candidate.h"
#include "planner/steps/builder.h"

/* The coordinator's paths in it, less those of its subqueries. */
extern List *steps_local_paths(const Candidate *candidate);

extern Level builder_start_level(CustomScan *scan, const Candidate *candidate);
extern Step *builder_subquery(Builder *builder, const Candidate *candidate,
							  List *columns);
extern Step *builder_local(Builder *builder, const Candidate *candidate, List *exprs);

/* Returns its number. */
extern int builder_add_parameter(Builder *builder, Node *expr);

/* Translates; whatever cannot be shipped has been ruled out by now. */
extern List *builder_translate(Builder *builder, Translator *translator, List *exprs);

#endif
