/*
 * stage_plan.h
 *	  The plan of a distributed query: all that the planner and the executor share.
 *
 * The plan is a tree of steps.  Each step is a SELECT with the columns c1, c2 and so on,
 * whose text has a gap for each of its inputs.  An exchange cuts the tree: what lies
 * between one exchange and those below it is a stage, one statement on each worker.
 *
 * A scan prunes its own copy of the plan when it starts.  After that the plan never
 * changes: what the executor decides is kept beside it, in executor/run_state.h.
 *
 * stage_plan_check() asserts these invariants of every finished plan:
 *
 * 1. The steps have distinct ids, from 1 to nsteps.  The root is the only gather.
 * 2. An exchange has one input, a join two, a select at least one, and the rest none.
 * 3. The text has a gap for each input.  An exchange's has none, as it reads blocks, and
 *    a local step has no text.
 * 4. Every step but the root and the local ones has workers, and a shard lies on one of
 *    its step's workers.
 * 5. A local step is the input of an exchange that always runs.
 * 6. A shuffle names a place for each of its buckets.
 * 7. Only a shuffle is optional, and its role says next to which join it stands.
 * 8. The inputs of a paired join are exchanges with the same slots, of which at most one
 *    is optional.  Only a paired join may switch its strategy.
 * 9. The steps and parameters that a step refers to exist, and are of the right kind.
 */
#ifndef JOIN_OPT_STAGE_PLAN_H
#define JOIN_OPT_STAGE_PLAN_H

#include "nodes/execnodes.h"
#include "nodes/plannodes.h"

#include "base/join_rules.h"
#include "protocol/protocol.h"
#include "protocol/worker.h"

typedef enum StepKind
{
	STEP_SHARDS,	/* a worker's shards of one table */
	STEP_LOCAL,		/* a plan on the coordinator */
	STEP_SELECT,	/* any other SQL */
	STEP_JOIN,		/* likewise, and has a strategy */
	STEP_BROADCAST, /* the exchanges: all rows go to each of its workers */
	STEP_SHUFFLE,	/* each bucket goes to one worker */
	STEP_SHARED,	/* nothing moves: a CTE's plan has left the rows on the workers */
	STEP_GATHER		/* all rows go to the coordinator, or in a write to their shards */
} StepKind;

#define step_is_exchange(step) ((step)->kind >= STEP_BROADCAST)

/* These stand in place of a bucket's worker. */
#define BUCKET_IN_PLACE (-1) /* each producer keeps its own rows */
#define BUCKET_EVERYWHERE (-2)
#define BUCKET_NOWHERE (-3) /* it is not part of this move */

/* The most that is planned to go to or from a plain worker. */
#define PLAIN_INPUT_BYTES (4.0 * 1024 * 1024)

typedef struct ShardSelect
{
	int worker;
	char *sql;
	int hit_index; /* its place in KeySummary.hits of the exchange that prunes it */

	/* These are NULL unless the worker is a plain one. */
	char *type_checks;	/* " AND ..." for each column that must be as declared */
	char *stand_in_sql; /* reads the foreign table, on the coordinator */
} ShardSelect;

typedef struct ShardsPart
{
	List *selects; /* of ShardSelect */
	int pruned_by; /* the exchange whose keys can rule shards out, or 0 */
	Oid master; /* if the selects read replicas, their table; they are all alike then */
} ShardsPart;

typedef struct SelectPart
{
	bool always_has_row; /* it is an aggregate that yields a row for no input */
	bool is_partial;	 /* it is an aggregate whose groups are grouped again */
} SelectPart;

typedef struct JoinPart
{
	JoinType type;
	Strategy strategy;
	JoinMethod method;
	int first_side;		  /* to produce: 0 for the outer, 1 for the inner */
	bool is_paired;		  /* both inputs are exchanges by the join key */
	bool keeps_placement; /* a later step relies on where its rows are */
	bool may_switch;	  /* the executor may choose another strategy */
} JoinPart;

/*
 * Why an exchange is in the plan.  All but the first are optional: the planned strategy
 * does not need them, and the executor bypasses them unless it finds a use for them.
 */
typedef enum ExchangeRole
{
	EXCHANGE_ROLE_REQUIRED,

	/* Opposite a join's broadcast, for the case that the join is shuffled after all. */
	EXCHANGE_ROLE_SPARE,

	/*
	 * Opposite a join's shuffle, over rows that are already where the join needs them.
	 * Writing them out tells their keys and size, and lets a hot bucket be copied.
	 */
	EXCHANGE_ROLE_IN_PLACE,

	/* Above a broadcast join: should it be shuffled, this puts its rows back in place. */
	EXCHANGE_ROLE_RESTORING
} ExchangeRole;

typedef struct ExchangePart
{
	ExchangeRole role;
	OutputSpec output;	  /* without the compression and the bits of the filters */
	List *column_types;	  /* of all that its input yields */
	List *bucket_workers; /* for each bucket a worker, or one of BUCKET_* */
	int cte_plan;		  /* the plan id, for STEP_SHARED */

	/* Broadcasts of the same rows have here the id of the first of them; else it is 0. */
	int reuse_id;

	/* The parameters that pass its keys on to scans on the join's other side, or 0. */
	int range_parameter; /* gets their range */
	int key_parameter;	 /* gets all of them, for a lookup */

	/* A part of its rows gives a part of the result, so it may be stopped short. */
	bool may_stop;

	/* These two describe everything below it. */
	double scanned_rows; /* that its tables hold, before any filter */
	bool may_fail;		 /* some expression can raise an error */
} ExchangePart;

/* What only EXPLAIN reads. */
typedef struct StepDescription
{
	char *label; /* NULL for a step that is not shown, or an exchange named by its kind */
	char *detail; /* follows the label, after "on" */
	char *tables; /* an exchange's: the name of its rows in a join's reason */
	char *reason; /* a join's: why it has its strategy */
} StepDescription;

typedef struct Step
{
	StepKind kind;
	int id;		   /* the number in its SQL aliases */
	List *inputs;  /* of Step */
	List *workers; /* that have its rows, as indexes into the plan's list */

	/* The Strings around its inputs.  For shards: the text for a worker that has none. */
	List *sql;

	/* Boolean parameters: a select or a join has rows only if all of them are true. */
	List *gates;

	double rows;
	double bytes;
	List *estimates; /* of ColumnEstimate */

	/* Whoever is not building the step reads these through the functions below. */
	union
	{
		ShardsPart shards;
		SelectPart select;
		JoinPart join;
		ExchangePart exchange;
	} as;

	StepDescription description;
} Step;

/* A key by which the workers have sorted the gathered rows. */
typedef struct MergeKey
{
	int column;
	Oid operator;
	Oid collation;
	bool nulls_first;
} MergeKey;

/*
 * How a plan can yield its first rows without the rest; see executor/scan/first_rows.c.
 */
typedef struct FirstRows
{
	int64 needed;		  /* any run with so many rows will do; 0 if that is not known */
	int prefix_parameter; /* the length of a sorted table's prefix, or 0 */
	int prefix_exchange;  /* has at least that many rows, unless the table has no more */
	bool is_repeatable;	  /* each run yields the very same rows */
} FirstRows;

typedef struct StagePlan
{
	List *workers; /* of Worker */
	int nreaders; /* the first so many run stages; a write may have rows for the others */
	int nsteps;
	int nparameters;
	List *traits;	/* Strings that the readers must share; see base/traits.h */
	List *masters;	/* the tables whose replicas it reads, with their OIDs as integers */
	bool is_shared; /* the plan of a CTE, whose rows others read on the workers */
	bool is_pruned_later; /* when the executor starts, which may spare some workers */
	List *merge_keys;
	FirstRows first_rows;
	Step root;
} StagePlan;

/* How the state of a JoinOpt scan begins. */
typedef struct StagePlanState
{
	CustomScanState css;
	const StagePlan *plan;
} StagePlanState;

static inline const ShardsPart *
step_shards(const Step *step)
{
	Assert(step->kind == STEP_SHARDS);
	return &step->as.shards;
}

static inline const JoinPart *
step_join(const Step *step)
{
	Assert(step->kind == STEP_JOIN);
	return &step->as.join;
}

static inline const ExchangePart *
step_exchange(const Step *step)
{
	Assert(step_is_exchange(step));
	return &step->as.exchange;
}

static inline const Step *
step_input(const Step *step, int index)
{
	return list_nth(step->inputs, index);
}

static inline bool
step_always_has_row(const Step *step)
{
	return step->kind == STEP_SELECT && step->as.select.always_has_row;
}

/* The members of the scan's custom_private.  A subquery's node has the first two. */
typedef enum ScanPrivate
{
	SCAN_PRIVATE_STEPS, /* the step of each of custom_plans: 0 for a subquery's node, and
						   negated for the Append that prunes its shards */
	SCAN_PRIVATE_PARAMETERS, /* the number of each of custom_exprs */
	SCAN_PRIVATE_PLAN,		 /* a packed StagePlan */
	SCAN_PRIVATE_COMBINE,	 /* an Agg over the gathered rows, or NULL */
	SCAN_PRIVATE_WRITE		 /* a packed WritePlan, or NULL */
} ScanPrivate;

#define JOIN_OPT_SCAN_NAME "JoinOpt"
#define JOIN_OPT_SUBQUERY_NAME "Subquery of JoinOpt"

extern const struct CustomScanMethods join_opt_subquery_methods;
extern const struct CustomScanMethods join_opt_scan_methods;

/* The input of the combining Agg, which yields the gathered rows. */
extern const struct CustomScanMethods join_opt_gathered_methods;

extern void stage_plan_check(const StagePlan *plan);
extern Const *stage_plan_pack(StagePlan *plan);
extern StagePlan *stage_plan_unpack(const Const *packed);

extern bool scan_is_shared(const Plan *plan);

/* Describes the first columns of an exchange. */
extern TupleDesc step_columns(const Step *exchange, int ncolumns);

#endif
