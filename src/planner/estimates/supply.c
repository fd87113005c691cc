/*
 * supply.c
 *	  The planner hooks that supply the workers' statistics.
 *
 * get_relation_info_hook sees one table at a time, before the query's other partitions
 * are pruned.  So it only puts us ahead of the wrapper's own size estimate.  By the first
 * of those all shards are known, and can be asked about together.
 */
#include "postgres.h"

#include "foreign/fdwapi.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "planner/planner.h"
#include "planner/estimates/estimates.h"

/* All that get_relation_stats_hook is told. */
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

static get_relation_info_hook_type next_info_hook;
static get_relation_stats_hook_type next_stats_hook;

/* An entry goes with its planner's memory. */
static HTAB *estimates = NULL;

static Estimate *
find_by_entry(PlannerInfo *root, RangeTblEntry *rte)
{
	EstimateKey key = {root, rte};
	EstimateEntry *entry =
		estimates ? hash_search(estimates, &key, HASH_FIND, NULL) : NULL;

	return entry ? &entry->estimate : NULL;
}

Estimate *
statistics_find(PlannerInfo *root, RelOptInfo *rel)
{
	return find_by_entry(root, planner_rt_fetch(rel->relid, root));
}

static void
remove_entry(void *key)
{
	(void) hash_search(estimates, key, HASH_REMOVE, NULL);
}

Estimate *
statistics_enter(PlannerInfo *root, RelOptInfo *rel)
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
statistics_source(PlannerInfo *root, RelOptInfo *shard)
{
	Estimate *estimate = statistics_find(root, shard);

	return estimate ? estimate->source : ESTIMATE_MISSING;
}

static void
on_foreign_size(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	Estimate *estimate = statistics_find(root, rel);

	if (!estimate->is_decided && planner_may_distribute(root))
		statistics_choose(root);
	estimate->estimate_size(root, rel, table);
}

static void
on_relation_info(PlannerInfo *root, Oid table, bool is_parent, RelOptInfo *rel)
{
	Estimate *estimate;

	if (next_info_hook)
		next_info_hook(root, table, is_parent, rel);
	if (!join_opt_settings.enabled || is_parent || rel->fdwroutine == NULL)
		return;

	/* The routine is this relation's own copy. */
	estimate = statistics_enter(root, rel);
	estimate->source = rel->tuples >= 0 ? ESTIMATE_STATISTICS : ESTIMATE_MISSING;
	estimate->estimate_size = rel->fdwroutine->GetForeignRelSize;
	rel->fdwroutine->GetForeignRelSize = on_foreign_size;
}

static const Summary *
summary_from_worker(const Estimate *estimate, AttrNumber column)
{
	if (estimate == NULL || estimate->facts == NULL || column > estimate->facts->ncolumns)
		return NULL;
	return estimate->facts->columns[column - 1].summary;
}

static SummaryPart
summarize(PlannerInfo *root, RelOptInfo *rel, AttrNumber column)
{
	RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);
	SummaryPart *parts;
	List *children;
	ListCell *cell;

	if (!rte->inh)
	{
		const Summary *summary = summary_from_worker(statistics_find(root, rel), column);

		return (SummaryPart){summary ? summary
									 : summary_from_catalog(rte->relid, column, false),
							 rel->tuples};
	}

	children = shards_live_children(root, rel);
	parts = palloc(list_length(children) * sizeof(SummaryPart));
	foreach (cell, children)
	{
		RelOptInfo *child = lfirst(cell);
		List *columns = root->append_rel_array[child->relid]->translated_vars;

		parts[foreach_current_index(cell)] =
			summarize(root, child, list_nth_node(Var, columns, column - 1)->varattno);
	}
	return summary_merge(parts, list_length(children), rte->relid, column);
}

static HeapTuple
make_tuple(const Estimate *estimate, AttrNumber column)
{
	RangeTblEntry *rte = estimate->rte;
	const Summary *summary = summary_from_worker(estimate, column);

	if (rte->inh && !estimate->is_outdated &&
		SearchSysCacheExists3(STATRELATTINH, ObjectIdGetDatum(rte->relid),
							  Int16GetDatum(column), BoolGetDatum(true)))
		return NULL;

	/* Operators that are not leakproof will be shown the values. */
	if (!statistics_may_read(estimate->root, estimate->rel, column))
		return NULL;
	if (rte->inh)
		summary = summarize(estimate->root, estimate->rel, column).summary;
	return summary ? summary_to_tuple(summary, rte->relid, column, rte->inh) : NULL;
}

/* NULL leaves the column to the catalog. */
static HeapTuple
find_tuple(Estimate *estimate, AttrNumber column)
{
	static HeapTupleData none;
	MemoryContext caller;

	if (estimate == NULL || column <= 0 || column > estimate->rel->max_attr ||
		(!estimate->rte->inh && estimate->facts == NULL))
		return NULL;

	/* Not in the current context, which GEQO resets. */
	caller = MemoryContextSwitchTo(estimate->root->planner_cxt);
	if (estimate->tuples == NULL)
		estimate->tuples = palloc0((estimate->rel->max_attr + 1) * sizeof(HeapTuple));
	if (estimate->tuples[column] == NULL)
	{
		HeapTuple tuple = make_tuple(estimate, column);

		estimate->tuples[column] = tuple ? tuple : &none;
	}
	MemoryContextSwitchTo(caller);
	return estimate->tuples[column] == &none ? NULL : estimate->tuples[column];
}

static void
keep_tuple(HeapTuple tuple)
{
}

static bool
on_column_statistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber column,
					 VariableStatData *data)
{
	HeapTuple tuple = find_tuple(find_by_entry(root, rte), column);

	if (tuple == NULL)
		return next_stats_hook && next_stats_hook(root, rte, column, data);
	data->statsTuple = tuple;
	data->freefunc = keep_tuple;
	data->acl_ok = true;
	return true;
}

void
statistics_init(void)
{
	next_info_hook = get_relation_info_hook;
	get_relation_info_hook = on_relation_info;
	next_stats_hook = get_relation_stats_hook;
	get_relation_stats_hook = on_column_statistics;
}
