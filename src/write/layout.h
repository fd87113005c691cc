/*
 * layout.h
 *	  A sharded table's partition bounds, in a form that a worker can route rows by.
 */
#ifndef JOIN_OPT_WRITE_LAYOUT_H
#define JOIN_OPT_WRITE_LAYOUT_H

#include "exchange/routing.h"

/* Where a bucket leads.  If both are 0, no partition takes its rows. */
typedef struct LayoutBranch
{
	Oid shard;
	int level; /* a later one, by its position */
} LayoutBranch;

/* One partitioned table.  The columns of its routing are arguments of shard_of(). */
typedef struct LayoutLevel
{
	char *table;
	char *key; /* its text, for the error; NULL if the user may not see its values */
	Routing routing;
	List *branches; /* by bucket */
} LayoutLevel;

/* Returns the first argument of join_opt.shard_of().  The first level is the root. */
extern Const *layout_pack(List *levels);

#endif
