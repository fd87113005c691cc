/*
 * scan_price.c
 *	  Tells the planner how a batch scan compares with an index.
 *
 * The planner prices a sequential scan and the hash joins above it as PostgreSQL runs
 * them, row by row.  From the column cache they take a tenth of that, while an index is
 * as slow as ever.  Making the index dearer sets that right, and leaves the scan's price
 * in line with those of all other nodes.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/tableam.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "batch/cache/cache.h"
#include "batch/rewrite.h"

/* How many times faster than the planner thinks a batch scan is, with what follows it */
#define HEAP_SPEED 1.5
#define CACHE_SPEED 12.0

/* What an index takes with its pages in memory, in the units of a row-by-row scan */
#define PROBE_COST 0.9
#define FETCH_COST 0.2

/* A scan that may stop early, or that runs again for each outer row, is no batch scan. */
static bool
runs_in_batches(const PlannerInfo *root)
{
	const Query *query = root->parse;

	if (root->tuple_fraction > 0 && query->sortClause == NIL && !query->hasAggs)
		return false;
	return root->parent_root == NULL ||
		   (root->parent_root->plan_params == NIL && runs_in_batches(root->parent_root));
}

/* Counted from zero.  NULL if it reads a system column or the whole row, or nothing. */
static Bitmapset *
columns_read(const RelOptInfo *rel)
{
	Bitmapset *attributes = NULL;
	Bitmapset *columns = NULL;
	ListCell *cell;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &attributes);
	foreach (cell, rel->baserestrictinfo)
		pull_varattnos((Node *) lfirst_node(RestrictInfo, cell)->clause, rel->relid,
					   &attributes);
	for (int i = -1; (i = bms_next_member(attributes, i)) >= 0;)
	{
		if (i + FirstLowInvalidHeapAttributeNumber <= 0)
			return NULL;
		columns = bms_add_member(columns, i + FirstLowInvalidHeapAttributeNumber - 1);
	}
	return columns;
}

static bool
uses_index(const Path *path)
{
	return IsA(path, IndexPath) || IsA(path, BitmapHeapPath);
}

/* What we add is the processor's work.  The planner's price is mostly for the disk. */
static Cost
surcharge(Path *path, double factor)
{
	Selectivity share;
	Cost unused;

	cost_bitmap_tree_node(IsA(path, IndexPath) ? path
											   : ((BitmapHeapPath *) path)->bitmapqual,
						  &unused, &share);
	return (factor - 1) * (PROBE_COST + share * path->parent->tuples * FETCH_COST);
}

/* The cache is not asked about a table of which an index finds a few rows at once. */
static bool
choice_is_open(const RelOptInfo *rel, const Path *scan)
{
	bool has_index = false;
	ListCell *cell;

	foreach (cell, rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (uses_index(path) && path->param_info == NULL &&
			path->total_cost + surcharge(path, CACHE_SPEED) < scan->total_cost)
			return false;
		has_index |= uses_index(path);
	}
	return has_index;
}

/* add_path() keeps the paths in the order of their costs, so they are added again. */
static void
reprice(RelOptInfo *rel, List **paths, double factor, void (*add)(RelOptInfo *, Path *))
{
	List *old = *paths;
	ListCell *cell;

	*paths = NIL;
	foreach (cell, old)
	{
		Path *path = lfirst(cell);

		if (uses_index(path))
			path->total_cost += surcharge(path, factor);
		add(rel, path);
	}
}

void
batch_price_scans(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *rte,
				  bool uses_cache)
{
	Bitmapset *columns;
	Relation relation;
	double share = 0; /* of the pages that will come from the cache */
	double factor;
	Path *scan;

	if (rel->indexlist == NIL || rte->inh || rte->tablesample != NULL ||
		rel->lateral_relids != NULL || !runs_in_batches(root) ||
		(columns = columns_read(rel)) == NULL)
		return;
	scan = create_seqscan_path(root, rel, NULL, 0);
	if (!choice_is_open(rel, scan))
		return;

	relation = table_open(rte->relid, NoLock);
	if (relation->rd_tableam == GetHeapamTableAmRoutine() && uses_cache &&
		cache_expects_hits(relation, columns))
		share = rel->allvisfrac;
	table_close(relation, NoLock);

	factor = 1 / (share / CACHE_SPEED + (1 - share) / HEAP_SPEED);
	reprice(rel, &rel->pathlist, factor, add_path);
	reprice(rel, &rel->partial_pathlist, factor, add_partial_path);

	/* An index may have pushed it out at its old price. */
	add_path(rel, scan);
}
