/*
 * hint_join.h
 *	  What the hints ask of one join.
 */
#ifndef JOIN_OPT_PLANNER_HINTS_HINT_JOIN_H
#define JOIN_OPT_PLANNER_HINTS_HINT_JOIN_H

#include "planner/core/candidate.h"
#include "planner/core/join_request.h"

/* The targets that are a side of one join. */
typedef struct JoinHints
{
	Bitmapset *sides[2];
	Bitmapset *all;
} JoinHints;

extern JoinHints hint_join_find(const JoinRequest *request);

/*
 * Drops the hints that this join cannot follow. problems[kind][side] says why a hint of
 * that kind on that side cannot be followed, or is NULL.
 */
extern void hint_join_restrict(JoinHints *hints, const char *problems[][2]);

/* Notes why these targets are not followed, unless an earlier problem was noted. */
extern void hint_join_refuse(const Bitmapset *targets, const char *problem);

/* Does a hint ask for a broadcast of this side? */
extern bool hint_join_copies(const JoinHints *hints, int side);

/*
 * Credits a join with the best hints that it follows.  Returns false if it follows none.
 */
extern bool hint_join_follow(const JoinHints *hints, Candidate *join);

#endif
