/*
 * candidates.h
 *	  The candidates that are kept for each of PostgreSQL's relations.
 */
#ifndef JOIN_OPT_PLANNER_CORE_CANDIDATES_H
#define JOIN_OPT_PLANNER_CORE_CANDIDATES_H

#include "planner/core/candidate.h"

/* What we know of one of the planner's relations. */
typedef struct RelCandidates
{
	RelOptInfo *rel;
	bool is_remote;			  /* it reads a postgres_fdw table */
	bool is_shard;			  /* it is a foreign table on a worker */
	bool is_estimated;		  /* of a join: hooks.c has corrected its rows */
	bool is_adjusted;		  /* of a join: hooks.c has seen to postgres_fdw's paths */
	List *candidates;		  /* the best first; none has a residual */
	Cost ceiling;			  /* the cost of the best candidate plus a shuffle of it */
	Candidate *with_residual; /* the best of those that have one */
	Candidate *with_prefix;	  /* likewise, of those with a table's first rows only */
	const Candidate *offered; /* the last that path_offer_best() has offered */
	Candidate *local;		  /* sends the rows of its cheapest path to the workers */
	const Reason *local_problem;
	Candidate *shared;	  /* of a CTE: what its plan leaves on the workers */
	const Reason *reason; /* why it is not computed on the workers */

	/* Of a table. */
	List *kept_filters;	   /* of a shard: that we keep postgres_fdw from sending */
	double toast_per_row;  /* of a shard: the bytes in its toast table */
	int *toasted_widths;   /* see widths.c */
	int hidden_partitions; /* see path.c */

	/* Of a replicated table; see replica.c. */
	bool knows_handles;
	List *handles;
	Candidate *replica;

	/* Of a join, for hint_paths.c: the stock paths that follow the most hints. */
	List *hinted_paths;
	int64 hinted_weight;
	bool is_rebuilding;
} RelCandidates;

/* Returns the relation's entry, and makes an empty one if it has none. */
extern RelCandidates *candidates_of(RelOptInfo *rel);

/* Like candidates_of(), but returns NULL instead of making a new entry. */
extern RelCandidates *candidates_peek(RelOptInfo *rel);

/* Keeps the candidate, unless the relation has one that is as good for every use. */
extern void candidates_add(RelOptInfo *rel, Candidate *candidate);

/* Drops all of the relation's candidates, for this reason. */
extern void candidates_discard(RelOptInfo *rel, const Reason *reason);

/* Is a candidate of at least this cost so dear that no placement could save it? */
extern bool candidates_rule_out(const RelCandidates *entry, const Candidate *candidate);

/* Returns the candidate that is best for gathering, or NULL if the relation has none. */
extern Candidate *candidates_best(RelOptInfo *rel);

/* Does this relation, or any of these, read a postgres_fdw table? */
extern bool candidates_is_remote(RelOptInfo *rel);
extern bool candidates_any_remote(PlannerInfo *root, Relids relids);

#endif
