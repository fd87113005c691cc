/*
 * join_rules.h
 *	  What each type of join does with the rows of each of its sides.
 *
 * A side is 0 for the outer one and 1 for the inner one.  The type must be one that
 * join_is_known() accepts.  join_rules.c argues each answer.
 */
#ifndef JOIN_OPT_BASE_JOIN_RULES_H
#define JOIN_OPT_BASE_JOIN_RULES_H

#include "nodes/nodes.h"

/*
 * Is it an inner, left, full, semi or anti join?  PostgreSQL's other types mirror these,
 * or make a side unique first.
 */
extern bool join_is_known(JoinType type);

/* Does a row of this side reach the result when nothing matches it? */
extern bool join_preserves(JoinType type, int side);

/* Can a row of the result have NULLs in place of a row of this side? */
extern bool join_pads(JoinType type, int side);

/* Does the result hold rows of this side?  If not, they only decide about the other's. */
extern bool join_shows(JoinType type, int side);

/* May each worker join a copy of this whole side to its own part of the other? */
extern bool join_may_copy(JoinType type, int side);

/* Does the join mean the same with its sides swapped? */
extern bool join_is_symmetric(JoinType type);

/* May a condition be left out of the join, and be applied to its result instead? */
extern bool join_may_defer_conditions(JoinType type);

#endif
