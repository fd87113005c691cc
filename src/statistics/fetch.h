/*
 * fetch.h
 *	  What the workers know of their shards, and asking them for it.
 */
#ifndef JOIN_OPT_FETCH_H
#define JOIN_OPT_FETCH_H

#include "remote/control.h"
#include "statistics/summary.h"

typedef enum Detail
{
	DETAIL_NONE,
	DETAIL_COUNTS, /* NULLs, width and distinct values */
	DETAIL_VALUES  /* the common values and the histogram too */
} Detail;

typedef struct ColumnFacts
{
	Detail wanted;
	Detail fetched;
	Summary *summary; /* NULL if the worker has none, or may not show it */
} ColumnFacts;

/* What is known of one shard, as one user mapping sees it. */
typedef struct ShardFacts
{
	Worker worker; /* its table is the shard */
	Oid mapping;
	void (*execute)(List *statements); /* the channel that it is asked over */

	bool size_fetched;
	bool has_size; /* false if it is missing, unreadable or a view */
	double pages;
	double rows; /* in the pages whose density is known */
	double toast_bytes;
	double uncounted_pages; /* of tables that were never analyzed or vacuumed */

	bool text_fetched;
	bool text_is_as_declared; /* in the type and collation of each collatable column */

	int ncolumns;
	ColumnFacts *columns; /* by attribute number, less 1 */
} ShardFacts;

/* Returns InvalidOid if the user has no mapping for the server. */
extern Oid fetch_find_mapping(Oid server, Oid user);
extern ShardFacts *fetch_new_facts(Worker worker, Oid mapping);

/*
 * Each takes a list of ShardFacts and fills in what they lack, in one round at most.
 * None raises an error on a worker.
 */
extern void fetch_sizes(List *shards);
extern void fetch_columns(List *shards, int resolution);
extern void fetch_text_types(List *shards);

/* Runs ANALYZE on the workers. */
extern void fetch_analyze(List *shards);

/* cache.c: the session's ShardFacts */
typedef struct FactsCache FactsCache;

/* What it holds stays in place until the current memory context is reset. */
extern FactsCache *facts_cache_open(void);
extern ShardFacts *facts_cache_get(FactsCache *cache, Worker worker, Oid mapping);
extern void facts_cache_forget(void);

#endif
