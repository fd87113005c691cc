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
	bool is_remote; /* reads a postgres_fdw table */
	bool repriced;
	List *candidates;
	Cost ceiling; /* that of the first, shuffled */
	Candidate *with_residual;
	Candidate *local;
	const char *local_problem;
	Candidate *shared;	/* of a CTE: what its plan leaves on the workers */
	const char *reason; /* why it is not computed on the workers */

	/* Of a join, for hint_paths.c: the stock paths that follow the most hints. */
	List *hinted_paths;
	int64 hinted_weight;
	bool is_rebuilding;
} RelCandidates;

extern RelCandidates *candidates_of(RelOptInfo *rel);

/* NULL if nothing was noted. */
extern RelCandidates *candidates_peek(RelOptInfo *rel);

/* Keeps it unless another is as good for every use. */
extern void candidates_add(RelOptInfo *rel, Candidate *candidate);

/* Is a candidate of at least this cost so dear that no placement could save it? */
extern bool candidates_rule_out(const RelCandidates *entry, const Candidate *candidate);

/* The best to gather, or NULL. */
extern Candidate *candidates_best(RelOptInfo *rel);

/* Does this relation, or any of these, read a postgres_fdw table? */
extern bool candidates_is_remote(RelOptInfo *rel);
extern bool candidates_any_remote(PlannerInfo *root, Relids relids);

#endif
