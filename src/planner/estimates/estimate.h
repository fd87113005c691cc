/*
 * estimate.h
 *	  What the workers' statistics say of one table of a query.
 */
#ifndef JOIN_OPT_PLANNER_ESTIMATES_ESTIMATE_H
#define JOIN_OPT_PLANNER_ESTIMATES_ESTIMATE_H

#include "planner/core/candidate.h"
#include "planner/estimates/text_columns.h"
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

extern EstimateSource estimate_source(PlannerInfo *root, RelOptInfo *shard);
extern Estimate *estimate_find(PlannerInfo *root, RelOptInfo *rel);
extern Estimate *estimate_find_by_entry(PlannerInfo *root, RangeTblEntry *rte);
extern Estimate *estimate_enter(PlannerInfo *root, RelOptInfo *rel);

/*
 * text_columns.c: takes Workers whose tables are shards.  Does each collatable column
 * have the declared type and collation on its worker?  False if that cannot be found out.
 */
extern bool statistics_text_is_as_declared(List *workers);

#endif
