/*
 * candidate.h
 *	  Candidates: ways to compute a relation on the workers.
 *
 * They are to us what paths are to PostgreSQL, and are kept in lists of our own since
 * add_path() knows nothing of placement.  A candidate is never changed once made, and
 * lives in the memory context of its relation, so GEQO frees both together.
 */
#ifndef JOIN_OPT_CANDIDATE_H
#define JOIN_OPT_CANDIDATE_H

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
	bool bytewise; /* else by the default collation, if it has one */
} SortKey;

typedef struct Candidate
{
	CandidateKind kind;
	PlannerInfo *root;
	List *inputs;
	List *columns;
	List *definitions; /* of the columns, from the inputs'; NIL if they are themselves */
	List *filters;	   /* applied last: WHERE, or HAVING */
	Placement placement;

	double rows;
	int width;
	EstimateSource source;
	Cost cost;
	int disabled_nodes;

	/* Of the whole tree. */
	Needs needs;
	Bitmapset *all_workers;
	int njoins;
	Bitmapset *hints; /* the HintTargets that it follows */

	/* From join_opt.strategy, less the weight of those hints.  Fewer beats cheaper. */
	int64 deviations;

	/* CANDIDATE_SHARDS */
	Index relation;
	List *shards;

	/* CANDIDATE_LOCAL */
	Path *path;

	/* The routing keys, or those of GROUP BY, PARTITION BY or DISTINCT ON. */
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

	/* CANDIDATE_JOIN */
	JoinType join_type;
	List *conditions;
	List *join_keys;
	Strategy strategy;
	bool is_forced;	   /* by a hint or join_opt.strategy: not to be decided again */
	JoinMethod method; /* METHOD_AUTO unless hinted */
	const char *hint;  /* that it follows, or NULL */

	/* Conditions left for the coordinator.  Such a candidate can only be gathered. */
	List *residual;
} Candidate;

/* Starts from the first input's columns, size and placement, and all inputs' totals. */
extern Candidate *candidate_make(CandidateKind kind, List *inputs);

/* Yields the definitions under the columns' names; NULL if they cannot be shipped. */
extern Candidate *candidate_select(Candidate *input, List *columns, List *definitions);

/* NULL if the filters cannot be shipped. */
extern Candidate *candidate_filter(Candidate *input, List *filters, double rows);

/* The same rows, in a subquery that a worker's planner does not merge with the rest. */
extern Candidate *candidate_fence(Candidate *input);

/* The inputs must have the same columns. */
extern Candidate *candidate_append(List *inputs);

/* How these columns of the candidate are computed from its inputs'. */
extern List *candidate_definitions(const Candidate *candidate, List *columns);

extern bool candidate_is_better(const Candidate *a, const Candidate *b);

/*
 * Why the workers cannot compute these expressions from those columns, or NULL if they
 * can, given what it adds to needs.
 */
extern const char *candidate_check(List *exprs, List *columns, Needs *needs);

/* The tables in it, for messages. */
extern char *candidate_name(const Candidate *candidate);
extern char *relations_name(PlannerInfo *root, Relids relids);

#define candidate_bytes(candidate) ((candidate)->rows * Max((candidate)->width, 1))
#define candidate_compares_rows(candidate)                                               \
	((candidate)->set_operator != NULL &&                                                \
	 strcmp((candidate)->set_operator, "UNION ALL") != 0)
#define candidate_is_local(candidate) ((candidate)->placement.workers == NULL)

#endif
