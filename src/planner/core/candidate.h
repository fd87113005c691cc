/*
 * candidate.h
 *	  Candidates: ways to compute a relation on the workers.
 *
 * They are to us what paths are to PostgreSQL.  We keep them in lists of our own,
 * because add_path() knows nothing of placement and would drop a dearer candidate that
 * saves a later shuffle.
 *
 * Candidates share their inputs, so one must not be changed once it has been added to a
 * relation.  It lives in the memory context of that relation, so that GEQO frees both
 * together.
 */
#ifndef JOIN_OPT_CANDIDATE_H
#define JOIN_OPT_CANDIDATE_H

#include "base/reason.h"
#include "base/settings.h"
#include "deparse/shippable.h"
#include "planner/core/placement.h"

typedef enum CandidateKind
{
	CANDIDATE_SHARDS,
	CANDIDATE_LOCAL,
	CANDIDATE_BROADCAST,
	CANDIDATE_SHUFFLE,
	CANDIDATE_SELECT,
	CANDIDATE_APPEND,
	CANDIDATE_SHARED, /* the rows that a CTE left on the workers */
	CANDIDATE_JOIN,
	CANDIDATE_EXPAND, /* a lateral call of a set-returning function */
	CANDIDATE_AGGREGATE,
	CANDIDATE_WINDOW,
	CANDIDATE_SORT /* for a LIMIT, an OFFSET or DISTINCT ON */
} CandidateKind;

/* Where a size estimate comes from, from the most to the least trustworthy. */
typedef enum EstimateSource
{
	ESTIMATE_STATISTICS,
	ESTIMATE_REMOTE,
	ESTIMATE_WORKERS,
	ESTIMATE_WORKERS_STALE,
	ESTIMATE_FILE_SIZES,
	ESTIMATE_MISSING
} EstimateSource;

typedef struct Shard
{
	Oid table;
	int worker;
} Shard;

typedef struct SortKey
{
	Expr *expr;
	bool descending;
	bool nulls_first;
	Oid collation;
} SortKey;

typedef struct Expansion
{
	List *calls;
	bool has_ordinality;
	List *columns; /* a Var for each column that the calls yield */
} Expansion;

typedef struct Candidate
{
	CandidateKind kind;
	PlannerInfo *root;
	List *inputs;
	List *columns;
	List *definitions; /* compute the columns; NIL if the inputs yield them */
	List *filters;	   /* applied last: WHERE, or HAVING */
	Placement placement;

	double rows;
	int width;
	EstimateSource source;
	Cost cost;
	int disabled_nodes;

	/* These sum up the candidate and everything below it. */
	Needs needs;
	Bitmapset *all_workers;
	int njoins;
	Bitmapset *hints;			/* the HintTargets that it follows */
	RelOptInfo *prefixed_table; /* it has only the first rows of this; see prefix.c */

	/*
	 * How far it strays from what the user asked for: the number of joins that do not
	 * use the strategy that join_opt.strategy forces, less the weight of the hints that
	 * it follows.  A candidate with fewer deviations is better, whatever it costs.
	 */
	int64 deviations;

	/* Of a replica's scan, and of the last filter above it: each worker has all rows. */
	bool is_replica;

	/* CANDIDATE_SHARDS */
	Index relation;
	List *shards;
	List *label_filters;  /* each an enum column and the labels that pass, as a pair */
	bool is_pruned_later; /* when the executor starts */

	/* CANDIDATE_LOCAL; or for shards that are pruned later, the Append that does it */
	Path *path;

	/*
	 * The keys that a shuffle routes by, or those of GROUP BY, PARTITION BY or DISTINCT
	 * ON.
	 */
	List *keys;

	/* CANDIDATE_SELECT: its input and definitions belong to this subquery. */
	PlannerInfo *subroot;

	/* CANDIDATE_SELECT: keeps the rows whose key is among those of the other side. */
	const JoinKey *lookup;
	int lookup_side;

	/* CANDIDATE_APPEND: "UNION ALL", "INTERSECT" and so on. */
	const char *set_operator;

	/* CANDIDATE_SHARED */
	int cte_plan;

	/* CANDIDATE_AGGREGATE */
	List *grouping_sets; /* lists of positions in the keys */
	bool is_partial;

	/* CANDIDATE_WINDOW and CANDIDATE_SORT */
	List *order; /* of SortKey */
	WindowClause *window;
	Node *limit;
	Node *offset;
	bool skips_rows; /* the offset may be above 0 */
	bool is_barrier; /* only leakproof conditions may be moved into its input */
	bool is_prefix;	 /* its limit is the executor's to raise */
	bool with_ties;

	/* CANDIDATE_EXPAND, which also has a join_type and conditions */
	const Expansion *expansion;

	/* CANDIDATE_JOIN */
	JoinType join_type;
	List *conditions;
	List *join_keys;
	Strategy strategy;
	bool is_forced;	   /* the user chose the strategy, so the executor keeps it */
	JoinMethod method; /* METHOD_AUTO unless hinted */
	const char *hint;  /* the label of the hint that it follows, or NULL */

	/*
	 * Conditions that cannot be shipped, and that the coordinator applies to the
	 * gathered rows.  A candidate that has any cannot be the input of another.
	 */
	List *residual;
} Candidate;

/*
 * Makes a candidate with the columns, size and placement of its first input, and with
 * the costs and needs of all its inputs added up.  The caller changes what differs.
 */
extern Candidate *candidate_make(CandidateKind kind, List *inputs);

/*
 * Makes a candidate whose columns are computed by the definitions, from the input's.
 * Returns NULL if a definition cannot be shipped.
 */
extern Candidate *candidate_select(Candidate *input, List *columns, List *definitions);

/*
 * Keeps the input's rows that pass the filters.  Returns NULL if one cannot be shipped.
 */
extern Candidate *candidate_filter(Candidate *input, List *filters, double rows);

/*
 * Wraps the input in OFFSET 0, so that a worker's planner does not merge it with the
 * query around it, and cannot move that query's expressions into it.
 */
extern Candidate *candidate_fence(Candidate *input);

/* Likewise, but the worker may move the conditions into it that can reveal nothing. */
extern Candidate *candidate_barrier(Candidate *input);

/* Makes the UNION ALL of the inputs, which must have the same columns. */
extern Candidate *candidate_append(List *inputs);

/* Returns the expressions that compute these columns from those of the inputs. */
extern List *candidate_definitions(const Candidate *candidate, List *columns);

extern bool candidate_is_better(const Candidate *a, const Candidate *b);

/*
 * Returns why the workers cannot compute these expressions from those columns.  If they
 * can, it returns NULL, and adds to *needs what the expressions ask of the workers.
 */
extern const Reason *candidate_check(List *exprs, List *columns, Needs *needs);

/* The same for a call in a FROM list. */
extern const Reason *candidate_check_call(FuncExpr *call, List *columns, Needs *needs);

/* These list the tables' aliases, for messages. */
extern char *candidate_name(const Candidate *candidate);
extern char *relations_name(PlannerInfo *root, Relids relids);

#define candidate_bytes(candidate) ((candidate)->rows * Max((candidate)->width, 1))
#define candidate_compares_rows(candidate)                                               \
	((candidate)->set_operator != NULL &&                                                \
	 strcmp((candidate)->set_operator, "UNION ALL") != 0)
#define candidate_is_exchange(candidate)                                                 \
	((candidate)->kind == CANDIDATE_BROADCAST || (candidate)->kind == CANDIDATE_SHUFFLE)
#define candidate_is_local(candidate) ((candidate)->placement.workers == NULL)

#endif
