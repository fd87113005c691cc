/*
 * builder.h
 *	  What the files that turn candidates into steps share.
 *
 * Steps are built from the top down, each for just the columns that the one above
 * turned out to read.
 */
#ifndef JOIN_OPT_BUILDER_H
#define JOIN_OPT_BUILDER_H

#include "nodes/plannodes.h"

#include "planner/core/candidate.h"
#include "protocol/stage_plan.h"

/* The plan node that holds what the coordinator does for one query level. */
typedef struct Level
{
	CustomScan *scan;
	List *local_paths; /* of its first custom_plans */
} Level;

/* What the steps above ask of the one that is being built. */
typedef struct Demand
{
	bool placement;		/* its rows must be where the plan says */
	bool is_restored;	/* an exchange right above can put them back there */
	List *filters;		/* keys that its rows need in order to be of any use */
	bool is_first_side; /* of the join right above */
	bool takes_part;	/* a part of its rows gives a part of the plan's result */
} Demand;

typedef struct Builder
{
	StagePlan *plan;
	Level level;
	Demand demand;
	List *worker_numbers; /* the planner's, in the order of the plan's workers */
	List *parameters;
	List *join_columns; /* that some join above compares */
	List *broadcasts;	/* see reuse.c */
	const struct Gathering *gathering;
	const Candidate *top_limit; /* the one that the gathering's needed_rows stem from */
	int lookup_parameter;		/* for the lookup that is about to be built */

	/* Running totals, from which each exchange learns what lies below it. */
	double scanned_rows;
	int fallible_lists; /* of expressions */
} Builder;

/* These are in steps.c. */
extern Step *builder_new_step(Builder *builder, StepKind kind,
							  const Candidate *candidate);

/* A step that yields these expressions of the candidate's columns. */
extern Step *builder_build(Builder *builder, const Candidate *candidate, List *exprs);

/* The same for one of a candidate's inputs, with the demand passed on. */
extern Step *builder_input(Builder *builder, const Candidate *candidate,
						   const Candidate *input, List *exprs);

/* A broadcast or shuffle, routed by the candidate's partitioning if it has one. */
extern Step *builder_exchange(Builder *builder, const Candidate *candidate, List *columns,
							  ExchangeRole role);

/* A step that drops the input's further columns. */
extern Step *builder_leading_columns(Builder *builder, const Candidate *candidate,
									 Step *input, int ncolumns, const char *where);

/* The worker's index in the plan. */
extern int builder_worker(Builder *builder, int number);

/* Notes the distinct values of the step's columns, for the worker's planner. */
extern void builder_estimate(Builder *builder, Step *step, const Candidate *candidate,
							 List *columns);

#endif
