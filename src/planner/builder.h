/*
 * builder.h
 *	  What the files that turn candidates into steps share.
 *
 * Steps are built from the top down, each for just the columns that the one above
 * turned out to read.
 */
#ifndef JOIN_OPT_BUILDER_H
#define JOIN_OPT_BUILDER_H

#include "deparse/translate.h"
#include "planner/planner.h"

/* The plan node that holds what the coordinator does for one query level. */
typedef struct Level
{
	CustomScan *scan;
	List *local_paths; /* of its first custom_plans */
} Level;

typedef struct Builder
{
	StagePlan *plan;
	Level level;
	List *worker_numbers; /* the planner's, in the order of the plan's workers */
	List *parameters;
	List *join_columns;	  /* that some join above compares */
	int lookup_parameter; /* for the lookup that is about to be built */
} Builder;

/* steps.c */
extern Step *builder_new_step(Builder *builder, StepKind kind,
							  const Candidate *candidate);

/* A step that yields these expressions of the candidate's columns. */
extern Step *builder_build(Builder *builder, const Candidate *candidate, List *exprs);

/* A shuffle that also passes its keys on, as this parameter. */
extern Step *builder_key_source(Builder *builder, const Candidate *shuffle,
								List **columns, int parameter);

/* The worker's index in the plan. */
extern int builder_worker(Builder *builder, int number);

/* Notes the distinct values of the step's columns, for the worker's planner. */
extern void builder_estimate(Builder *builder, Step *step, const Candidate *candidate,
							 List *columns);

/* levels.c */
extern Level builder_start_level(CustomScan *scan, const Candidate *candidate);
extern Step *builder_subquery(Builder *builder, const Candidate *candidate,
							  List *columns);
extern Step *builder_local(Builder *builder, const Candidate *candidate, List *exprs);

/* Returns its number. */
extern int builder_add_parameter(Builder *builder, Node *expr);

/* Translates; whatever cannot be shipped has been ruled out by now. */
extern List *builder_translate(Builder *builder, Translator *translator, List *exprs);

/* select_steps.c: all that computes from other steps */
extern Step *builder_select(Builder *builder, const Candidate *candidate, List *exprs);
extern Step *builder_append(Builder *builder, const Candidate *candidate, List *columns);

/* shard_steps.c */
extern Step *builder_shards(Builder *builder, const Candidate *candidate, List *columns);

#endif
