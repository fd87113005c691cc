/*
 * writes.h
 *	  Decides which of a statement's writes run on the workers, and rewrites those.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_WRITES_H
#define JOIN_OPT_PLANNER_WRITE_WRITES_H

#include "nodes/plannodes.h"

#include "planner/core/attempt.h"

typedef enum WritesOutlook
{
	WRITES_NONE,   /* to shards, or only INSERTs of a few rows */
	WRITES_SIMPLE, /* each reads only its own table, so the stock plan may be the better
					*/
	WRITES_OTHER
} WritesOutlook;

typedef struct Writes
{
	Query *query;	  /* the statement, in which those that follow are SELECTs */
	List *writes;	  /* of Write */
	List *fallbacks;  /* for the others */
	List *held_trees; /* the tables of those others that the statement also reads */

	/* One of the others that postgres_fdw cannot do in full, or NULL. */
	const Fallback *beyond_stock;
} Writes;

extern WritesOutlook writes_outlook(Query *statement);

/* Has a table that the statement writes to a trigger which may look at other rows? */
extern bool writes_have_trigger(Query *statement);

/* Does a trigger of such a table call a STABLE function? */
extern bool writes_call_stable_function(Query *statement);

/* Does postgres_fdw send each write of this stock plan whole, or for only a few rows? */
extern bool writes_suit_stock(const PlannedStmt *plan);

/* Leaves the statement itself as it is. */
extern Writes writes_rewrite(Query *statement);

#endif
