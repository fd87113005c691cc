/*
 * estimates.h
 *	  Gives the planner the workers' statistics where the coordinator's will not do.
 */
#ifndef JOIN_OPT_ESTIMATES_H
#define JOIN_OPT_ESTIMATES_H

#include "planner/core/candidate.h"
#include "statistics/fetch.h"

/* A foreign table, or a parent of shards, in a query that is being planned. */
typedef struct Estimate
{
	PlannerInfo *root;
	RelOptInfo *rel;
	RangeTblEntry *rte;

	/* A foreign table */
	bool is_decided;
	EstimateSource source;
	ShardFacts *facts; /* if they replace the coordinator's figures */
	void (*estimate_size)(PlannerInfo *root, RelOptInfo *rel, Oid table);

	/* A parent */
	bool is_outdated; /* by the facts of a shard */

	HeapTuple *tuples; /* the statistics made so far, by attribute number */
} Estimate;

/* supply.c */
extern void statistics_init(void);
extern EstimateSource statistics_source(PlannerInfo *root, RelOptInfo *shard);
extern Estimate *statistics_find(PlannerInfo *root, RelOptInfo *rel);
extern Estimate *statistics_enter(PlannerInfo *root, RelOptInfo *rel);

/*
 * text_columns.c: takes Workers whose tables are shards.  Does each collatable column
 * have the declared type and collation on its worker?  False if that cannot be found out.
 */
extern bool statistics_text_is_as_declared(List *workers);

/* choose.c: decides for all foreign tables of a query level */
extern void statistics_choose(PlannerInfo *root);
extern bool statistics_are_stale(double recorded, double actual);
extern bool statistics_may_read(PlannerInfo *root, RelOptInfo *rel, AttrNumber column);

#endif
