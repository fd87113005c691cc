/*
 * sublinks.h
 *	  What the rewrites of subqueries share.  They work on parse trees, before planning.
 */
#ifndef JOIN_OPT_SUBLINKS_H
#define JOIN_OPT_SUBLINKS_H

#include "nodes/parsenodes.h"

/*
 * Is it no more than SELECT ...  FROM ...  WHERE?  It may have aggregates, but no GROUP
 * BY.
 */
extern bool sublink_is_simple(const Query *query);

/* Makes the range table entry that puts a subquery into a FROM list. */
extern RangeTblEntry *sublink_make_entry(Query *subquery);

/* Rewrites x IN (subquery), or its negation, with EXISTS.  Returns NULL if it cannot. */
extern Node *sublink_in_as_exists(SubLink *in, bool negated, bool null_is_false);

#endif
