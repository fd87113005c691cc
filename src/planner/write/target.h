/*
 * target.h
 *	  The table that a statement writes to, and whether the workers can do the writing.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_TARGET_H
#define JOIN_OPT_PLANNER_WRITE_TARGET_H

#include "nodes/parsenodes.h"
#include "utils/relcache.h"

#include "base/reason.h"
#include "deparse/shippable.h"

typedef struct Target
{
	Relation relation;
	Oid user; /* whose user mappings lead to the shards; InvalidOid for the current one */
	List *parents;			   /* the OIDs of the partitioned tables, its own first */
	List *shards;			   /* their OIDs, ascending */
	Bitmapset *key_attributes; /* that some level is partitioned by */
	const Reason *problem;	   /* with its layout; the lists are then incomplete */
} Target;

/* Returns NULL if the statement does not write to a table that has shards on workers. */
extern Target *target_open(const Query *write);
extern void target_close(Target *target);

/*
 * Returns the partition key of one of the parents, with Vars of the target as relation 1.
 */
extern List *target_partition_key(const Target *target, Relation parent);

/*
 * Locks the shards, and returns why these commands must be left to PostgreSQL's executor,
 * or NULL.
 */
extern const Reason *target_check_tables(const Target *target, const Bitmapset *commands);

/* Asks a shard whether its unique key on these attributes has NULLS NOT DISTINCT. */
extern bool target_equates_nulls(const Target *target, const Bitmapset *attributes);

/* Returns why the workers cannot write, or NULL.  This connects to them if it must. */
extern const Reason *target_check_workers(const Target *target, const Needs *needs);

/* Can they compute an expression with these needs, beyond storing the rows? */
extern bool target_can_compute(const Target *target, Needs needs);

#endif
