/*
 * changes.h
 *	  Writes the stages that apply a bucket of changes to its shard.
 */
#ifndef JOIN_OPT_WRITE_CHANGES_H
#define JOIN_OPT_WRITE_CHANGES_H

#include "protocol/protocol.h"
#include "write/write_plan.h"

/* The step under which the stages read their input. */
#define CHANGES_STEP 1

/* What the rows that a stage yields are. */
typedef enum ChangeResult
{
	CHANGE_RETURNED, /* for RETURNING, if there is one */
	CHANGE_REPEATED, /* any row says that a MERGE would change some row twice */
	CHANGE_MOVED	 /* the rows of changes_of_whole_rows() */
} ChangeResult;

typedef struct ShardChange
{
	StageRequest stage; /* all but its inputs and parameters */
	ChangeResult result;
} ShardChange;

/* Returns the item of a FROM list that reads the changes, as x1(c1, c2, ...). */
extern char *changes_relation(const WritePlan *plan);

/* Returns the ShardChanges for one shard, which must be locked, in their order. */
extern List *changes_for_shard(const WritePlan *plan, Oid shard);

/*
 * Returns a plan that inserts whole rows into the same table, and returns the same
 * values. It is for the rows that an UPDATE has taken out of their shards, and for those
 * of COPY.
 */
extern WritePlan *changes_of_whole_rows(const WritePlan *plan);

#endif
