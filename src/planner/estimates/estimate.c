/*
 * estimate.c
 *	  Keeps an Estimate for each foreign table, and each parent of shards, in a query.
 */
#include "postgres.h"

#include "parser/parsetree.h"
#include "utils/hsearch.h"

#include "planner/core/candidate.h"
#include "planner/estimates/estimate.h"

/* Entries are found by these two, as get_relation_stats_hook is given no RelOptInfo. */
typedef struct EstimateKey
{
	PlannerInfo *root;
	RangeTblEntry *rte;
} EstimateKey;

typedef struct EstimateEntry
{
	EstimateKey key;
	Estimate estimate;
} EstimateEntry;

/* An entry is removed when the memory of its planning is freed. */
static HTAB *estimates = NULL;

Estimate *
estimate_find_by_entry(PlannerInfo *root, RangeTblEntry *rte)
{
	EstimateKey key = {root, rte};
	EstimateEntry *entry =
		estimates ? hash_search(estimates, &key, HASH_FIND, NULL) : NULL;

	return entry ? &entry->estimate : NULL;
}

Estimate *
estimate_find(PlannerInfo *root, RelOptInfo *rel)
{
	return estimate_find_by_entry(root, planner_rt_fetch(rel->relid, root));
}

static void
remove_entry(void *key)
{
	(void) hash_search(estimates, key, HASH_REMOVE, NULL);
}

Estimate *
estimate_enter(PlannerInfo *root, RelOptInfo *rel)
{
	EstimateKey *key = MemoryContextAlloc(root->planner_cxt, sizeof(EstimateKey));
	MemoryContextCallback *callback =
		MemoryContextAlloc(root->planner_cxt, sizeof(MemoryContextCallback));
	EstimateEntry *entry;

	if (estimates == NULL)
	{
		HASHCTL control = {.keysize = sizeof(EstimateKey),
						   .entrysize = sizeof(EstimateEntry)};

		estimates =
			hash_create("join_opt estimates", 64, &control, HASH_ELEM | HASH_BLOBS);
	}
	*key = (EstimateKey){root, planner_rt_fetch(rel->relid, root)};
	*callback = (MemoryContextCallback){remove_entry, key};
	MemoryContextRegisterResetCallback(root->planner_cxt, callback);
	entry = hash_search(estimates, key, HASH_ENTER, NULL);
	entry->estimate = (Estimate){root, rel, key->rte};
	return &entry->estimate;
}

EstimateSource
estimate_source(PlannerInfo *root, RelOptInfo *shard)
{
	Estimate *estimate = estimate_find(root, shard);

	return estimate ? estimate->source : ESTIMATE_MISSING;
}
