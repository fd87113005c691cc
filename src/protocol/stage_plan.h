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

#include "nodes/plannodes.h"

#include "base/join_rules.h"
#include "remote/control.h"

typedef enum StepKind
{
	STEP_SHARDS,	/* a worker's shards of one table */
	STEP_LOCAL,		/* a plan on the coordinator; always the input of an exchange */
	STEP_SELECT,	/* any other SQL */
	STEP_JOIN,		/* likewise, and has a strategy */
	STEP_BROADCAST, /* the exchanges: to each of its workers */
	STEP_SHUFFLE,	/* each bucket to one worker */
	STEP_SHARED,	/* nowhere: the rows that a CTE's plan left on the workers */
	STEP_GATHER		/* to the coordinator */
} StepKind;

#define step_is_exchange(step) ((step)->kind >= STEP_BROADCAST)

/* Is it an exchange whose rows a stage reads from blocks? */
#define step_is_read(step) (step_is_exchange(step) && !(step)->is_dormant)

/* In place of a bucket's worker. */
#define BUCKET_STAYS (-1) /* with each producer */
#define BUCKET_EVERYWHERE (-2)

/* The most that is planned to go to or from a worker without the extension. */
#define PLAIN_INPUT_BYTES (4.0 * 1024 * 1024)

typedef struct ShardSelect
{
	int worker;
	char *sql;
	int hit_index; /* its place among the hits of the step that prunes it */

	/* For a worker without the extension; else NULL. */
	char *type_checks;	/* " AND ..." for each column that must be as declared */
	char *stand_in_sql; /* reads the foreign table, on the coordinator */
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
	int cte_plan;	 /* the plan id, for STEP_SHARED */

	/* An exchange's; the executor fills in the compression. */
	OutputSpec output;
	List *bucket_workers;
	List *column_types; /* of all that its input yields */

	/* A dormant exchange does not cut the tree, but is its input.  See adapt.c. */
	bool is_dormant;
	bool stays;	   /* if it wakes, as its rows are where the join wants them */
	bool restores; /* the placement that the join below would have had */

	/* Broadcasts of the same rows have here the id of the first, and are sent once. */
	int twin;

	int range_parameter; /* gets the range of its keys; 0 for none */

	/* For a lookup: the parameter that gets the keys of this shuffle, or 0. */
	int key_parameter;

	int pruned_by; /* for shards: an exchange whose keys rule some out, or 0 */
	bool always_has_row;

	/* The parameters that are conditions: it has rows only if all of them are true. */
	List *gates;

	/* A join's. */
	JoinType join_type;
	Strategy strategy;
	JoinMethod method;
	int first_side;
	bool is_paired; /* both inputs are exchanges by the join key, with the same buckets */
	bool keeps_placement;	   /* a later step relies on where its rows are */
	bool may_switch;		   /* its strategy */
	Strategy planned_strategy; /* set by the executor when it does */
	bool is_empty;			   /* likewise, when a side has no rows or a gate is shut */

	/* For EXPLAIN.  A step without a label is plumbing, and is not shown. */
	char *label;
	char *detail;
	char *name; /* of the tables in it */
	double rows;
	double bytes;
	char *reason;
} Step;

typedef struct StagePlan
{
	List *workers; /* of Worker */
	int nsteps;
	int nparameters;
	bool is_shared; /* the plan of a CTE, whose rows others read on the workers */
	Step root;
} StagePlan;

/* The members of the scan's custom_private.  A subquery's node has the first two. */
typedef enum ScanPrivate
{
	SCAN_PRIVATE_STEPS, /* the step of each of custom_plans; 0 for a subquery's node */
	SCAN_PRIVATE_PARAMETERS, /* the number of each of custom_exprs */
	SCAN_PRIVATE_PLAN,		 /* a packed StagePlan */
	SCAN_PRIVATE_COMBINE	 /* an Agg over the gathered rows, or NULL */
} ScanPrivate;

#define JOIN_OPT_SCAN_NAME "JoinOpt"
#define JOIN_OPT_SUBQUERY_NAME "Subquery of JoinOpt"

extern const struct CustomScanMethods join_opt_subquery_methods;
extern const struct CustomScanMethods join_opt_scan_methods;

/* The input of the combining Agg, which yields the gathered rows. */
extern const struct CustomScanMethods join_opt_gathered_methods;

extern Const *stage_plan_pack(StagePlan *plan);
extern StagePlan *stage_plan_unpack(const Const *packed);

extern bool scan_is_shared(const Plan *plan);

/* The statement that a worker runs for the stage whose top is this step. */
extern char *step_sql(const Step *step, int worker);

typedef struct SqlVariant
{
	int worker;
	bool stands_in; /* the coordinator runs it for that worker */
	char *(*read_exchange)(const Step *exchange, void *owner); /* or NULL */
	void *owner;
} SqlVariant;

extern char *step_sql_as(const Step *step, const SqlVariant *variant);

/* The first columns of an exchange. */
extern TupleDesc step_columns(const Step *exchange, int ncolumns);

extern bool step_may_have_rows(const Step *step, int worker);

/* That stage's steps, down to and including the exchanges that it reads. */
extern List *step_stage_members(Step *step);

#endif
