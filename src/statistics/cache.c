/*
 * cache.c
 *	  Remembers what the workers said, so that planning seldom has to ask.
 *
 * The cache is replaced whole: when it is old or large, or a catalog changes.  A planner
 * may still point into the one that was replaced, which therefore goes only with the last
 * memory context that opened it.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "statistics/fetch.h"

#define CACHE_LIFE_MS 10000
#define CACHE_BYTES ((Size) 16 * 1024 * 1024)

struct FactsCache
{
	MemoryContext memory;
	HTAB *tables;
	TimestampTz created;
	int references;
};

typedef struct CachedTable
{
	Oid table;
	List *facts; /* one for each user mapping */
} CachedTable;

static FactsCache *current = NULL;

static void
release(void *argument)
{
	FactsCache *cache = argument;

	if (--cache->references == 0)
		MemoryContextDelete(cache->memory);
}

void
facts_cache_forget(void)
{
	if (current != NULL)
		release(current);
	current = NULL;
}

static void
on_catalog_change(Datum unused, int catalog, uint32 hash)
{
	facts_cache_forget();
}

static void
on_table_change(Datum unused, Oid table)
{
	if (current != NULL &&
		(!OidIsValid(table) || hash_search(current->tables, &table, HASH_FIND, NULL)))
		facts_cache_forget();
}

static FactsCache *
create_cache(void)
{
	static bool watching = false;
	MemoryContext memory = AllocSetContextCreate(TopMemoryContext, "join_opt statistics",
												 ALLOCSET_DEFAULT_SIZES);
	FactsCache *cache = MemoryContextAlloc(memory, sizeof(FactsCache));
	HASHCTL control = {
		.keysize = sizeof(Oid), .entrysize = sizeof(CachedTable), .hcxt = memory};

	if (!watching)
	{
		CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_catalog_change, 0);
		CacheRegisterSyscacheCallback(USERMAPPINGOID, on_catalog_change, 0);
		CacheRegisterSyscacheCallback(STATRELATTINH, on_catalog_change, 0);
		CacheRegisterRelcacheCallback(on_table_change, 0);
		watching = true;
	}
	*cache = (FactsCache){
		memory,
		hash_create("shards", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
		GetCurrentTimestamp(), 1};
	return cache;
}

FactsCache *
facts_cache_open(void)
{
	MemoryContextCallback *callback = palloc(sizeof(MemoryContextCallback));

	if (current != NULL &&
		(TimestampDifferenceExceeds(current->created, GetCurrentTimestamp(),
									CACHE_LIFE_MS) ||
		 MemoryContextMemAllocated(current->memory, true) > CACHE_BYTES))
		facts_cache_forget();
	if (current == NULL)
		current = create_cache();

	current->references++;
	*callback = (MemoryContextCallback){release, current};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
	return current;
}

ShardFacts *
facts_cache_get(FactsCache *cache, Worker worker, Oid mapping)
{
	bool found;
	CachedTable *entry = hash_search(cache->tables, &worker.table, HASH_ENTER, &found);
	MemoryContext caller;
	ListCell *cell;

	if (!found)
		entry->facts = NIL;
	foreach (cell, entry->facts)
	{
		ShardFacts *facts = lfirst(cell);

		/* Several users can share the PUBLIC mapping. */
		if (facts->mapping == mapping)
		{
			facts->worker = worker;
			return facts;
		}
	}
	caller = MemoryContextSwitchTo(cache->memory);
	entry->facts = lappend(entry->facts, fetch_new_facts(worker, mapping));
	MemoryContextSwitchTo(caller);
	return llast(entry->facts);
}
