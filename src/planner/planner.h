/*
 * planner.h
 *	  How the parts of the planner call each other.
 */
#ifndef JOIN_OPT_PLANNER_H
#define JOIN_OPT_PLANNER_H

#include "nodes/plannodes.h"

#include "planner/core/candidate.h"
#include "protocol/stage_plan.h"

/* planning.c: one statement's planning as a whole */
extern void planning_init(void);
extern void planning_note_remote(void);
extern void planning_note_distributed(CustomScan *scan, const Candidate *candidate);
extern void planning_note_join_search(PlannerInfo *root);
extern bool planning_is_rewritten(void); /* with subqueries turned into joins */

/* Counted and logged, if the plan that is being made is the one that is kept. */
extern void planning_note_fallback(List *fallback);

/* What came of planning a statement. */
typedef struct PlanningReport
{
	List *candidates; /* one for each of our scans */
	List *fallbacks;
} PlanningReport;

/* Instead of being logged and counted, the decisions go into the report. */
extern PlannedStmt *planning_with_report(Query *query, const char *text, int options,
										 ParamListInfo parameters,
										 PlanningReport *report);

/* decorrelate.c: a copy with subqueries turned into joins, or NULL if none can be */
extern Query *decorrelate(Query *query);

/* hooks.c */
extern void planner_init(void);
extern bool planner_reads_remote_table(PlannerInfo *root, Relids relids);
extern bool planner_rechecks_rows(PlannerInfo *root);
extern bool planner_may_distribute(PlannerInfo *root);

/* shards.c: candidates for a table */
extern bool shards_is_remote(RelOptInfo *rel); /* on any postgres_fdw server */
extern bool shards_is_on_worker(RelOptInfo *rel);
extern bool shards_is_whole_table(PlannerInfo *root, RelOptInfo *rel);
extern bool shards_may_read(PlannerInfo *root, RelOptInfo *rel);
extern void shards_add_candidates(PlannerInfo *root, RelOptInfo *rel);
extern List *shards_live_children(PlannerInfo *root, RelOptInfo *rel);

/* Why this query must read the table the stock way, or NULL. */
extern const char *shards_check_context(PlannerInfo *root, RelOptInfo *rel);

/* subquery.c: candidates for a subquery in FROM, and for a CTE */
extern void subquery_add_candidates(PlannerInfo *root, RelOptInfo *rel);
extern void subquery_add_cte_candidate(PlannerInfo *root, RelOptInfo *rel);
extern void subquery_share_cte(PlannerInfo *root, RelOptInfo *final);

/* Makes a candidate of the subquery one of the query around it; NULL if it cannot be. */
extern Candidate *subquery_lift(PlannerInfo *root, RelOptInfo *rel, Candidate *inner,
								List *columns);

/* set_operation.c */
extern void set_operation_add_union_all(PlannerInfo *root, RelOptInfo *rel);
extern void set_operation_add_candidate(PlannerInfo *root, RelOptInfo *final);

/* join.c */
typedef struct JoinRequest
{
	PlannerInfo *root;
	RelOptInfo *rel;
	RelOptInfo *sides[2]; /* outer, inner */
	JoinType type;
	List *clauses; /* of RestrictInfo */
	SpecialJoinInfo *special;
} JoinRequest;

extern void join_add_candidates(const JoinRequest *request);

/* reduce.c: makes a join's side smaller before it moves */
extern Candidate *reduce_by_lookup(Candidate *const *sides, int large,
								   const JoinKey *key);
extern List *reduce_to_distinct(List *inners, List *conditions);

/* What a query computes for each group. */
typedef struct Grouping
{
	List *keys;		   /* first those of GROUP BY, then columns that depend on them */
	List *clauses;	   /* the SortGroupClauses of the former */
	List *sets;		   /* lists of positions in the keys; NIL without GROUPING SETS */
	List *columns;	   /* as the plan above names them */
	List *definitions; /* from the keys and the input's columns */
	double groups;
} Grouping;

/*
 * Aggregates a side below its exchange, and rewrites the definitions for the result;
 * NULL unless that is cheaper.
 */
extern Candidate *reduce_by_aggregating(Candidate *input, Grouping *grouping);

/* grouping.c: the ways to group a candidate; each is NULL where it is not right */
extern Candidate *grouping_partial(Candidate *input, List *keys, List *partials,
								   double groups);

/* Groups in part, and sets *finals to the definitions for the second step. */
extern Candidate *grouping_first_step(Candidate *input, const Grouping *grouping,
									  List **finals);
extern Candidate *grouping_on_workers(Candidate *input, const Grouping *grouping);

/* Do the workers find two values equal exactly when this clause does? */
extern bool grouping_is_exact(List *keys, List *clauses, Needs *needs);

/* aggregate.c */
extern void aggregate_add_candidates(PlannerInfo *root, RelOptInfo *input,
									 RelOptInfo *grouped, GroupPathExtraData *extra);
extern void aggregate_add_distinct(PlannerInfo *root, RelOptInfo *input,
								   RelOptInfo *distinct);

/* partial.c: an aggregate in two steps */
typedef struct SplitAggregates
{
	bool allow_distinct;
	Expr *distinct; /* no value of this may be in two parts */
	List *partials; /* plain aggregates of the rows */
	bool failed;
} SplitAggregates;

/* Replaces each aggregate with an expression that aggregates partial ones. */
extern List *partial_split(List *exprs, SplitAggregates *split);

/* Makes a count of what an outer join padded, or of no partial counts, 0. */
extern Expr *partial_zero_if_null(Expr *count);

/* ordering.c: whatever sorts on the workers */
extern void ordering_add_windows(PlannerInfo *root, RelOptInfo *input,
								 RelOptInfo *output);
extern void ordering_add_distinct_on(PlannerInfo *root, RelOptInfo *input,
									 RelOptInfo *output);
extern void ordering_add_top_rows(PlannerInfo *root, RelOptInfo *input,
								  RelOptInfo *ordered);
extern void ordering_add_fence(PlannerInfo *root, RelOptInfo *input, RelOptInfo *final);
extern void ordering_add_limit(PlannerInfo *root, RelOptInfo *input, RelOptInfo *final,
							   FinalPathExtraData *extra);

/* path.c: a candidate as a PostgreSQL path and plan */
typedef struct Gathering
{
	Candidate *candidate;
	List *columns;	/* of the scan */
	List *filters;	/* that the scan applies */
	bool is_shared; /* as a CTE's plan */

	/* If the scan aggregates the gathered rows to get its columns. */
	bool combines;
	List *definitions;
	List *group_clauses; /* for the first of the candidate's columns */
	double groups;

	double rows;
	Cost extra_cost;
} Gathering;

/* Gathers what the target needs, and no more. */
extern Gathering path_gather(Candidate *candidate, PathTarget *target);
extern Cost path_cost(const Gathering *gathering);
extern Path *path_make(RelOptInfo *rel, PathTarget *target, const Gathering *gathering);

/* NULL for a path that is not ours. */
extern const Candidate *path_candidate(Path *path);
extern List *path_inputs(Path *path);

/* Of those that need no parameter; NULL if there is none. */
extern Path *path_cheapest(RelOptInfo *rel);

/*
 * Adds a path over the candidate if it is the cheapest, or a hint or setting forces it.
 */
extern bool path_offer(RelOptInfo *rel, Path *path, const Candidate *candidate);
extern void path_offer_best(RelOptInfo *rel, PathTarget *target);

/* Once the references to its columns are set. */
extern void path_finish_scan(CustomScan *scan);

/* combine.c */
extern Agg *combine_make_plan(const Gathering *gathering);

/* steps.c: a candidate as a stage plan */

/*
 * The scan's custom_plans are those of steps_local_paths().  This gives it its
 * custom_exprs, and the first members of its custom_private.
 */
extern StagePlan *steps_build(CustomScan *scan, Candidate *candidate, List *columns,
							  bool is_shared);

/* The coordinator's paths in it, less those of its subqueries. */
extern List *steps_local_paths(const Candidate *candidate);

/* decisions.c */
extern char *decisions_reason(const Candidate *join);
extern void decisions_log(PlannerInfo *root, RelOptInfo *final);

/* Tables that are not joined on the workers, and why; a list, so that equal() works. */
#define decisions_fallback(relations, reason)                                            \
	list_make2(makeString(relations), makeString(pstrdup(reason)))
#define fallback_relations(fallback) strVal(linitial((List *) (fallback)))
#define fallback_reason(fallback) strVal(lsecond((List *) (fallback)))

/* outline.c */
extern char *outline_of_plan(const PlannedStmt *plan, const PlanningReport *report);

#endif
