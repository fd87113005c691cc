/*
 * write.h
 *	  A write that is being planned as a SELECT.
 *
 * One level of that SELECT stands for the write.  Its visible columns are placeholders
 * for the values that the workers return.  Its hidden columns are a marker, by which the
 * planner's hook knows it, then the columns of the changes, and last each change's shard.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_WRITE_H
#define JOIN_OPT_PLANNER_WRITE_WRITE_H

#include "planner/write/target.h"
#include "write/write_plan.h"

/* ON CONFLICT DO UPDATE. */
typedef struct Upsert
{
	List *exprs;  /* its condition, and then a value for each of Conflict.attributes */
	int excluded; /* the varno of the new row in them; any other is the stored row's */

	/* These are set if the shards cannot compute them.  The table is relation 1 here. */
	RangeTblEntry *stored;
	List *keys; /* of InferenceElem */
	Node *predicate;
} Upsert;

typedef struct Write
{
	WritePlan plan; /* it lacks what depends on the stages; see write_path.c */
	Target *target;
	Upsert *upsert; /* or NULL */
} Write;

#endif
