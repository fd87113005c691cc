/*
 * planner.h
 *	  How the parts of the planner call each other.
 */
#ifndef JOIN_OPT_PLANNER_H
#define JOIN_OPT_PLANNER_H

#include "nodes/plannodes.h"

#include "planner/candidate.h"
#include "stage_plan.h"

/* hooks.c */
extern void planner_init(void);
extern bool planner_reads_remote_table(PlannerInfo *root, RelOptInfo *rel);

/* shards.c: candidates for a table */
extern bool shards_is_remote(RelOptInfo *rel);
extern void shards_add_candidates(PlannerInfo *root, RelOptInfo *rel);

/* join.c */
typedef struct JoinRequest
{
	PlannerInfo *root;
	RelOptInfo *rel;
	RelOptInfo *sides[2]; /* outer, inner */
	JoinType type;
	List *clauses; /* of RestrictInfo */
} JoinRequest;

extern void join_add_candidates(const JoinRequest *request);

/* aggregate.c */
extern void aggregate_add_path(PlannerInfo *root, RelOptInfo *input, RelOptInfo *grouped,
							   GroupPathExtraData *extra);

/* partial.c: an aggregate in two steps */
typedef struct SplitAggregates
{
	List *partials; /* plain aggregates of the rows */
	List *finals;	/* for each aggregate, an expression that aggregates the partials */
} SplitAggregates;

/* Adds the aggregate; false if it cannot be split. */
extern bool partial_split(Aggref *aggregate, SplitAggregates *split);

/* path.c: a candidate as a PostgreSQL path and plan */
typedef struct Gathering
{
	Candidate *candidate;
	List *columns; /* of the scan */
	List *filters; /* that the scan applies */

	/* If the scan aggregates the gathered rows to get its columns. */
	bool combines;
	List *definitions;
	List *group_clauses; /* for the first of the candidate's columns */
	double groups;

	double rows;
	Cost extra_cost;
} Gathering;

/* Adds the path if it is the cheapest, or if a strategy is forced. */
extern void path_offer(RelOptInfo *rel, const Gathering *gathering);

/* combine.c */
extern Agg *combine_make_plan(const Gathering *gathering);

/* steps.c: a candidate as a stage plan */
typedef struct StepsResult
{
	StagePlan plan;
	List *parameters;
} StepsResult;

/* local_plans are those of steps_local_paths(); their target lists are replaced. */
extern StepsResult steps_build(Candidate *candidate, List *local_plans);
extern List *steps_local_paths(const Candidate *candidate);

/* decisions.c */
extern char *decisions_reason(const Candidate *join);
extern void decisions_log(PlannerInfo *root, RelOptInfo *final);

#endif
