/*
 * text_columns.c
 *	  Finds out whether the shards' text columns compare as their foreign tables declare.
 *
 * postgres_fdw takes that for granted when it has a worker sort, group or join by them.
 */
#include "postgres.h"

#include "catalog/workers.h"
#include "planner/estimates/text_columns.h"
#include "statistics/fetch.h"

bool
statistics_text_is_as_declared(List *workers)
{
	FactsCache *cache = facts_cache_open();
	List *shards = NIL;
	ListCell *cell;

	foreach (cell, workers)
	{
		const Worker *worker = lfirst(cell);
		Oid mapping = fetch_find_mapping(worker->server, worker_user(worker));

		if (!OidIsValid(mapping) || !catalog_is_worker(worker->server))
			return false;
		shards = list_append_unique_ptr(shards, facts_cache_get(cache, *worker, mapping));
	}
	fetch_text_types(shards);
	foreach (cell, shards)
		if (!((ShardFacts *) lfirst(cell))->text_is_as_declared)
			return false;
	return true;
}
