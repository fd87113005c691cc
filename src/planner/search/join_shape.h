/*
 * join_shape.h
 *	  What a join computes, and whether the workers can compute that.
 */
#ifndef JOIN_OPT_PLANNER_JOIN_SHAPE_H
#define JOIN_OPT_PLANNER_JOIN_SHAPE_H

#include "planner/core/candidates.h"
#include "planner/core/join_request.h"
#include "planner/hints/hint_join.h"

#define OUTER 0
#define INNER 1

/*
 * The candidates to join.  One side may have other rows than its relation: more, because
 * a filter is left for later, or fewer, because it is a prefix.
 */
typedef struct JoinInputs
{
	List *sides[2];
	List *residual; /* that a side has left */
	double growth;	/* of that side's rows, and so of the join's */
} JoinInputs;

/* What we know of a join of two relations, whichever strategy brings them together. */
typedef struct JoinShape
{
	const JoinRequest *request;
	RelCandidates *entry;
	JoinHints hints;
	const JoinInputs *inputs;
	List *conditions;
	List *filters;
	List *residual;
	List *keys;		 /* of JoinKey */
	List *hash_keys; /* those that a shuffle of both sides can use */
	bool can_merge;
	List *columns;
	List *definitions;
	Needs needs;
	double rows;
	int width;
	Cost per_pair;
	const Reason *problem; /* with the last strategy that was refused */
} JoinShape;

/* Fills in all that follows the inputs.  Returns why it cannot be shipped, or NULL. */
extern const Reason *join_shape_analyze(JoinShape *shape);

#endif
