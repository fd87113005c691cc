/*
 * choose.c
 *	  Chooses, for each shard of a query, between the coordinator's figures and the
 *	  worker's.
 *
 * Sizes are cheap, and are asked for first.  Column statistics are not, and are asked for
 * only where the size shows a need, and only of the columns that the query reads.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/xact.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"
#include "storage/bufpage.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "catalog/workers.h"
#include "planner/core/candidate.h"
#include "planner/core/candidates.h"
#include "planner/core/shards.h"
#include "planner/estimates/choose.h"
#include "planner/estimates/estimate.h"
#include "remote/handshake.h"

/* The coordinator's row count is stale when it is off by both of these. */
#define STALE_FACTOR 2
#define STALE_ROWS 100

/* The more shards, the fewer values are kept of each: merging them takes time. */
#define VALUES_OF_ALL_SHARDS 3200
#define MIN_RESOLUTION 8

bool
statistics_are_stale(double recorded, double actual)
{
	return fabs(actual - recorded) >= STALE_ROWS &&
		   Max(actual, recorded) >= STALE_FACTOR * Min(actual, recorded);
}

/*
 * Returns the parent of a partition or an inheritance child, or NULL for any other
 * table.  Translates *column to the parent's number for it, which is 0 if only the child
 * has it.
 */
static RelOptInfo *
parent_of(PlannerInfo *root, RelOptInfo *rel, AttrNumber *column)
{
	AppendRelInfo *link;

	if (rel->reloptkind != RELOPT_OTHER_MEMBER_REL)
		return NULL;
	link = root->append_rel_array[rel->relid];
	if (!OidIsValid(link->parent_reloid))
		return NULL;
	if (column != NULL && *column > 0)
		*column = link->parent_colnos[*column - 1];
	return find_base_rel(root, (int) link->parent_relid);
}

/*
 * Returns the table that the query names, since its privileges are the ones that count.
 */
static RelOptInfo *
named_table(PlannerInfo *root, RelOptInfo *rel, AttrNumber *column)
{
	RelOptInfo *parent = parent_of(root, rel, column);

	return parent ? named_table(root, parent, column) : rel;
}

static Oid
reading_user(RelOptInfo *rel)
{
	return OidIsValid(rel->userid) ? rel->userid : GetUserId();
}

bool
statistics_may_read(PlannerInfo *root, RelOptInfo *rel, AttrNumber column)
{
	RelOptInfo *table = named_table(root, rel, &column);
	Oid relid = planner_rt_fetch(table->relid, root)->relid;

	return pg_class_aclcheck(relid, reading_user(table), ACL_SELECT) == ACLCHECK_OK ||
		   (column > 0 && pg_attribute_aclcheck(relid, column, reading_user(table),
												ACL_SELECT) == ACLCHECK_OK);
}

bool
statistics_hide_rows(PlannerInfo *root, RelOptInfo *rel)
{
	return planner_rt_fetch(named_table(root, rel, NULL)->relid, root)->securityQuals !=
		   NIL;
}

/* A worker that the query has no need of is left alone: it may be down. */
static bool
is_excluded(PlannerInfo *root, RelOptInfo *rel)
{
	for (; rel != NULL; rel = parent_of(root, rel, NULL))
		if (IS_DUMMY_REL(rel) || relation_excluded_by_constraints(
									 root, rel, planner_rt_fetch(rel->relid, root)))
			return true;
	return false;
}

/*
 * Returns the shard's entry in the cache of facts, or NULL if its worker must not be
 * asked.
 */
static ShardFacts *
find_facts(Estimate *estimate, FactsCache *cache)
{
	PlannerInfo *root = estimate->root;
	RelOptInfo *rel = estimate->rel;
	Worker worker = {rel->serverid, reading_user(rel), estimate->rte->relid};
	Oid mapping = fetch_find_mapping(worker.server, worker.user);
	ShardFacts *facts;

	if (!OidIsValid(mapping) || !shards_is_remote(rel) ||
		!catalog_is_worker(worker.server))
		return NULL;
	if (shards_use_remote_estimate(worker.table, worker.server))
	{
		estimate->source = ESTIMATE_REMOTE;
		return NULL;
	}
	if (shards_check_context(root, named_table(root, rel, NULL)) != NULL ||
		shards_may_be_pruned(root, rel))
		return NULL;
	facts = facts_cache_get(cache, worker, mapping);
	return facts->size_fetched || !is_excluded(root, rel) ? facts : NULL;
}

/* Guesses how many rows fit a page, for the pages that the worker has never counted. */
static double
rows_per_page(const Estimate *estimate)
{
	RelOptInfo *rel = estimate->rel;
	double width;

	if (rel->tuples > 0 && rel->pages > 0)
		return Min(rel->tuples / rel->pages, MaxHeapTuplesPerPage);
	width = get_relation_data_width(estimate->rte->relid, NULL);
	return (BLCKSZ - SizeOfPageHeaderData) /
		   (width + MAXALIGN(SizeofHeapTupleHeader) + sizeof(ItemIdData));
}

/*
 * Puts the worker's size in place of the coordinator's, if that is missing or stale.
 * Returns whether it did.
 */
static bool
take_size(Estimate *estimate)
{
	const ShardFacts *facts = estimate->facts;
	RelOptInfo *rel = estimate->rel;
	double rows = facts->rows;

	if (!facts->has_size)
		return false;
	if (facts->uncounted_pages > 0)
		rows += rint(facts->uncounted_pages * rows_per_page(estimate));
	if (facts->toast_bytes > 0)
		candidates_of(rel)->toast_per_row = facts->toast_bytes / Max(rows, 1);
	if (rel->tuples >= 0 && !statistics_are_stale(rel->tuples, rows))
		return false;

	if (rel->tuples >= 0)
		estimate->source = ESTIMATE_WORKERS_STALE;
	else
		estimate->source =
			facts->uncounted_pages > 0 ? ESTIMATE_FILE_SIZES : ESTIMATE_WORKERS;
	rel->tuples = rows;
	rel->pages = (BlockNumber) facts->pages;
	return true;
}

static void
enter_parents(const Estimate *shard)
{
	PlannerInfo *root = shard->root;

	for (RelOptInfo *rel = parent_of(root, shard->rel, NULL); rel != NULL;
		 rel = parent_of(root, rel, NULL))
	{
		Estimate *parent = estimate_find(root, rel);

		if (parent == NULL)
			parent = estimate_enter(root, rel);
		parent->is_outdated |= shard->facts != NULL;
	}
}

/*
 * Estimating a filter or a join takes a column's common values.  For the columns that
 * are only selected or grouped, counts will do.
 */
static Detail
detail_needed(const Estimate *estimate, AttrNumber column, Bitmapset *filtered)
{
	RelOptInfo *table;
	Relids needed_by;

	if (bms_is_member(column - FirstLowInvalidHeapAttributeNumber, filtered))
		return DETAIL_VALUES;
	table = named_table(estimate->root, estimate->rel, &column);
	if (column == InvalidAttrNumber)
		return DETAIL_NONE;

	/* The planner does not track the columns of a UNION ALL's branches. */
	if (table->reloptkind != RELOPT_BASEREL)
		return DETAIL_COUNTS;

	/* Member 0 is the query's output, and column 0 the whole row. */
	needed_by = table->attr_needed[column - table->min_attr];
	if (bms_next_member(needed_by, 0) > 0)
		return DETAIL_VALUES;
	return bms_is_empty(needed_by) && bms_is_empty(table->attr_needed[-table->min_attr])
			   ? DETAIL_NONE
			   : DETAIL_COUNTS;
}

static void
want_columns(const Estimate *estimate)
{
	RelOptInfo *rel = estimate->rel;
	Bitmapset *filtered = NULL;
	ListCell *cell;

	foreach (cell, rel->baserestrictinfo)
		pull_varattnos((Node *) lfirst_node(RestrictInfo, cell)->clause, rel->relid,
					   &filtered);
	for (int number = 1; number <= Min(estimate->facts->ncolumns, rel->max_attr);
		 number++)
	{
		ColumnFacts *column = &estimate->facts->columns[number - 1];
		Detail detail = detail_needed(estimate, (AttrNumber) number, filtered);

		if (detail > column->wanted &&
			OidIsValid(get_atttype(estimate->rte->relid, (AttrNumber) number)) &&
			statistics_may_read(estimate->root, rel, (AttrNumber) number))
			column->wanted = detail;
	}
}

static void
take_widths(const Estimate *estimate)
{
	RelOptInfo *rel = estimate->rel;

	for (int number = 1; number <= Min(estimate->facts->ncolumns, rel->max_attr);
		 number++)
	{
		const Summary *summary = estimate->facts->columns[number - 1].summary;

		if (summary != NULL && summary->width > 0)
			rel->attr_widths[number - rel->min_attr] = summary->width;
	}
}

/* Lists each shard's facts once, though a query may read a shard twice. */
static List *
facts_of(List *estimates)
{
	List *facts = NIL;
	ListCell *cell;

	foreach (cell, estimates)
		facts = list_append_unique_ptr(facts, ((Estimate *) lfirst(cell))->facts);
	return facts;
}

static List *
shards_to_ask_about(PlannerInfo *root)
{
	/* The workers' values are parsed in a subtransaction, which parallel mode forbids. */
	bool may_ask =
		!IsInParallelMode() && OidIsValid(get_extension_oid(EXTENSION_NAME, true));
	FactsCache *cache = may_ask ? facts_cache_open() : NULL;
	List *shards = NIL;

	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		RelOptInfo *rel = root->simple_rel_array[i];
		Estimate *estimate = rel && rel->fdwroutine ? estimate_find(root, rel) : NULL;

		if (estimate == NULL || estimate->is_decided)
			continue;
		estimate->is_decided = true;
		if (may_ask && IS_SIMPLE_REL(rel))
			estimate->facts = find_facts(estimate, cache);
		if (estimate->facts != NULL)
			shards = lappend(shards, estimate);
	}
	return shards;
}

void
statistics_choose(PlannerInfo *root)
{
	List *shards = shards_to_ask_about(root);
	List *replaced = NIL;
	int resolution;
	ListCell *cell;

	fetch_sizes(facts_of(shards));
	foreach (cell, shards)
	{
		Estimate *estimate = lfirst(cell);

		if (take_size(estimate))
		{
			want_columns(estimate);
			replaced = lappend(replaced, estimate);
		}
		else
			estimate->facts = NULL;
		enter_parents(estimate);
	}

	resolution = VALUES_OF_ALL_SHARDS / Max(list_length(replaced), 1);
	fetch_columns(facts_of(replaced),
				  Min(Max(resolution, MIN_RESOLUTION), SUMMARY_RESOLUTION));
	foreach (cell, replaced)
		take_widths(lfirst(cell));
}
