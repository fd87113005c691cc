/*
 * estimate.h
 *	  What the workers' statistics say of one table of a query.
 */
#ifndef JOIN_OPT_PLANNER_ESTIMATES_ESTIMATE_H
#define JOIN_OPT_PLANNER_ESTIMATES_ESTIMATE_H

#include "planner/core/candidate.h"
#include "statistics/fetch.h"

/* A foreign table, or a parent of shards, in a query that is being planned. */
typedef struct Estimate
{
	PlannerInfo *root;
	RelOptInfo *rel;
	RangeTblEntry *rte;

	/* These are for a foreign table. */
	bool is_decided;
	EstimateSource source;
	ShardFacts *facts; /* if they replace the coordinator's figures */
	void (*estimate_size)(PlannerInfo *root, RelOptInfo *rel, Oid table);

	/* This is for a parent. */
	bool is_outdated; /* the worker's facts replace those of one of its shards */

	HeapTuple *tuples; /* the statistics made so far, by attribute number */
} Estimate;

extern EstimateSource estimate_source(PlannerInfo *root, RelOptInfo *shard);
extern Estimate *estimate_find(PlannerInfo *root, RelOptInfo *rel);
extern Estimate *estimate_find_by_entry(PlannerInfo *root, RangeTblEntry *rte);
extern Estimate *estimate_enter(PlannerInfo *root, RelOptInfo *rel);

#endif
