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

/* What the steps above ask of the one that is being built. */
typedef struct Demand
{
	bool placement;	  /* its rows must be where the plan says */
	bool is_restored; /* an exchange right above can put them back there */
	List *filters;	  /* keys that its rows need in order to be of any use */
} Demand;

typedef struct Builder
{
	StagePlan *plan;
	Level level;
	Demand demand;
	List *worker_numbers; /* the planner's, in the order of the plan's workers */
	List *parameters;
	List *join_columns;	  /* that some join above compares */
	List *broadcasts;	  /* see twins.c */
	int lookup_parameter; /* for the lookup that is about to be built */
} Builder;

/* steps.c */
extern Step *builder_new_step(Builder *builder, StepKind kind,
							  const Candidate *candidate);

/* A step that yields these expressions of the candidate's columns. */
extern Step *builder_build(Builder *builder, const Candidate *candidate, List *exprs);

/* The same for one of a candidate's inputs, with the demand passed on. */
extern Step *builder_input(Builder *builder, const Candidate *candidate,
						   const Candidate *input, List *exprs);

/* A broadcast or shuffle, routed by the candidate's partitioning if it has one. */
extern Step *builder_exchange(Builder *builder, const Candidate *candidate, List *columns,
							  bool is_dormant);

/* A step that drops the input's further columns. */
extern Step *builder_leading_columns(Builder *builder, const Candidate *candidate,
									 Step *input, int ncolumns, const char *where);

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

/* join_steps.c */

/* columns holds what the join reads of each side, and may grow. */
extern void builder_join_inputs(Builder *builder, Step *step, const Candidate *join,
								List **columns);
extern bool builder_may_switch(const Candidate *join);

/* Puts a broadcast join's rows back in their place, should it be shuffled; or NULL. */
extern Candidate *builder_restoring_shuffle(Candidate *join);

/* twins.c */
extern void twins_note(Builder *builder, Step *step, const Candidate *input,
					   List *produced);
extern void twins_match(Builder *builder);

/* demand.c */
extern Demand demand_through(const Demand *above, const Candidate *candidate);
extern void demand_cross_exchange(Demand *demand);
extern List *demand_through_join(List *filters, const Candidate *join, int side);

/* An estimate of the share of its rows that the filters let through. */
extern double demand_share_kept(List *filters, const Candidate *candidate);

/* Filters the given side of a join by the keys of the source, which is its other side. */
extern List *demand_add_filter(List *filters, Step *source, List *join_keys, int side);

/* Adds the filters' keys to what the exchange's input is to produce. */
extern void demand_filter_exchange(const Demand *demand, Step *exchange, List **produced);
/* A shard's column, and the parameter that will hold the range of keys it must have. */
typedef struct NarrowedColumn
{
	Var *column;
	int parameter;
} NarrowedColumn;

extern List *demand_key_ranges(Builder *builder);
extern void demand_prune_shards(const Demand *demand, Step *step, const Candidate *scan);

/* shard_steps.c */
extern Step *builder_shards(Builder *builder, const Candidate *candidate, List *columns);

#endif
