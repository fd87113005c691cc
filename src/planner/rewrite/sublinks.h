/*
 * sublinks.h
 *	  What the rewrites of subqueries share.  They work on parse trees, before planning.
 */
#ifndef JOIN_OPT_SUBLINKS_H
#define JOIN_OPT_SUBLINKS_H

#include "nodes/parsenodes.h"

/* Is it no more than SELECT ... FROM ... WHERE, with or without plain aggregates? */
extern bool sublink_is_simple(const Query *query);

/* A subquery for the FROM list of a query. */
extern RangeTblEntry *sublink_make_entry(Query *subquery);

/* x IN (subquery), or its negation, in terms of EXISTS; NULL if it cannot be. */
extern Node *sublink_in_as_exists(SubLink *in, bool negated, bool null_is_false);

#endif
