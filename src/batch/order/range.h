/*
 * range.h
 *	  What the plan of a range join tells its executor node.
 *
 * A bound is an inequality between an expression of each side.  There are one or two, and
 * they come in custom_exprs as operators whose left operand is the inner side's; the
 * join's other conditions follow.  The scan tuple is the outer row, then the inner one.
 */
#ifndef JOIN_OPT_BATCH_RANGE_H
#define JOIN_OPT_BATCH_RANGE_H

#define RANGE_MAX_BOUNDS 2

/* The members of custom_private */
enum
{
	RANGE_PRIVATE_JOIN_TYPE,
	RANGE_PRIVATE_MATCHES_ONCE, /* an outer row needs no second match */
	RANGE_PRIVATE_ORDERINGS /* for each bound, the order that puts its matches first */
};

#endif
