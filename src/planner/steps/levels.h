/*
 * levels.h
 *	  What the coordinator does for each query level of a stage plan.
 */
#ifndef JOIN_OPT_PLANNER_STEPS_LEVELS_H
#define JOIN_OPT_PLANNER_STEPS_LEVELS_H

#include "deparse/translate.h"
#include "planner/core/candidate.h"
#include "planner/steps/builder.h"

/* Returns the coordinator's paths within a candidate, less those of its subqueries. */
extern List *steps_local_paths(const Candidate *candidate);

extern Level builder_start_level(CustomScan *scan, const Candidate *candidate);
extern Step *builder_subquery(Builder *builder, const Candidate *candidate,
							  List *columns);
extern Step *builder_local(Builder *builder, const Candidate *candidate, List *exprs);

/* Ties the Append that prunes the candidate's shards to their step. */
extern void builder_note_pruning(Builder *builder, const Candidate *candidate,
								 const Step *step);

/* Adds a parameter to the plan, and returns its number. */
extern int builder_add_parameter(Builder *builder, Node *expr);

/* Rewrites expressions for the workers.  Planning has made sure that this can be done. */
extern List *builder_translate(Builder *builder, Translator *translator, List *exprs);
extern Node *builder_translate_call(Builder *builder, Translator *translator,
									FuncExpr *call);

#endif
