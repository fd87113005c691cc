/*
 * range.h
 *	  What the plan of a range join tells its executor node.
 *
 * A bound is an inequality between an expression of each side.  There are one or two, and
 * they come in custom_exprs as operators whose left operand is the inner side's; the
 * join's other conditions follow.  The scan tuple is the outer row, then the inner one.
 * A join may also have equalities, each between a column of either side.
 */
#ifndef JOIN_OPT_BATCH_RANGE_H
#define JOIN_OPT_BATCH_RANGE_H

#define RANGE_MAX_BOUNDS 2
#define RANGE_MAX_EQUALITIES 8

/* The members of custom_private */
enum
{
	RANGE_PRIVATE_JOIN_TYPE,
	RANGE_PRIVATE_MATCHES_ONCE, /* an outer row needs no second match */
	RANGE_PRIVATE_ORDERINGS,  /* for each bound, the order that puts its matches first */
	RANGE_PRIVATE_NEQUALITIES /* they are the last of custom_exprs, outer side first */
};

#endif
