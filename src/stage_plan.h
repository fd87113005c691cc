/*
 * stage_plan.h
 *	  The plan of a distributed query: all that the planner and the executor share.
 *
 * It is a tree of steps.  Each step is a SELECT with the columns c1, c2 and so on,
 * whose text has a gap for each of its inputs.  An exchange cuts the tree: what lies
 * between one exchange and those below it is a stage, one statement on each worker.
 * The root is the exchange that gathers the result.
 */
#ifndef JOIN_OPT_STAGE_PLAN_H
#define JOIN_OPT_STAGE_PLAN_H

#include "remote/control.h"

typedef enum StepKind
{
	STEP_SHARDS,	/* a worker's shards of one table */
	STEP_LOCAL,		/* a plan on the coordinator; always the input of an exchange */
	STEP_SELECT,	/* any other SQL */
	STEP_JOIN,		/* likewise, and has a strategy */
	STEP_BROADCAST, /* the exchanges: to each of its workers */
	STEP_SHUFFLE,	/* each bucket to one worker */
	STEP_GATHER		/* to the coordinator */
} StepKind;

#define step_is_exchange(step) ((step)->kind >= STEP_BROADCAST)

typedef struct ShardSelect
{
	int worker;
	char *sql;
} ShardSelect;

typedef struct Step
{
	StepKind kind;
	int id;		   /* from 1; the number in its SQL aliases */
	List *inputs;  /* of Step */
	List *workers; /* that have its rows, as indexes into the plan's list */

	/* The text around its inputs.  For shards, that of a worker which has none. */
	List *sql;
	List *shards;	 /* of ShardSelect */
	List *estimates; /* of ColumnEstimate */
	int local_plan;	 /* index into custom_plans */

	/* An exchange's; the executor fills in the compression. */
	OutputSpec output;
	List *bucket_workers;

	/* For EXPLAIN.  A step without a label is plumbing, and is not shown. */
	char *label;
	char *detail;
	double rows;
	Strategy strategy;
	char *reason;
} Step;

typedef struct StagePlan
{
	List *workers; /* of Worker */
	int nsteps;
	Step root;
} StagePlan;

/* The members of the CustomScan's custom_private; $n is the nth of custom_exprs. */
typedef enum ScanPrivate
{
	SCAN_PRIVATE_PLAN,	 /* a packed StagePlan */
	SCAN_PRIVATE_COMBINE /* an Agg over the gathered rows, or NULL */
} ScanPrivate;

#define JOIN_OPT_SCAN_NAME "JoinOpt"

extern const struct CustomScanMethods join_opt_scan_methods;

/* The input of the combining Agg, which yields the gathered rows. */
extern const struct CustomScanMethods join_opt_gathered_methods;

extern Const *stage_plan_pack(StagePlan *plan);
extern StagePlan *stage_plan_unpack(const Const *packed);

/* The statement that a worker runs for the stage whose top is this step. */
extern char *step_sql(const Step *step, int worker);

/* That stage's steps, down to and including the exchanges that it reads. */
extern List *step_stage_members(Step *step);

#endif
