/*
 * supply.c
 *	  The planner hooks that supply the workers' statistics.
 *
 * We want to ask each worker about all of a query's shards at once.  But
 * get_relation_info_hook sees one table at a time, before the query's other partitions
 * are pruned.  So that hook only puts a callback of ours ahead of the wrapper's
 * GetForeignRelSize.  When the first of those callbacks runs, all shards are known.
 */
#include "postgres.h"

#include "foreign/fdwapi.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "planner/core/candidate.h"
#include "planner/core/scope.h"
#include "planner/core/shards.h"
#include "planner/estimates/choose.h"
#include "planner/estimates/estimate.h"
#include "planner/estimates/supply.h"

static get_relation_info_hook_type next_info_hook;
static get_relation_stats_hook_type next_stats_hook;

static void
on_foreign_size(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	Estimate *estimate = estimate_find(root, rel);

	if (!estimate->is_decided && scope_may_distribute(root))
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

	/*
	 * Each relation has its own copy of the FdwRoutine, so this changes no other
	 * table's.
	 */
	estimate = estimate_enter(root, rel);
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
		const Summary *summary = summary_from_worker(estimate_find(root, rel), column);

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

	/*
	 * We set acl_ok, which lets PostgreSQL show the values to operators that are not
	 * leakproof.  So the user must be allowed to read the column.
	 */
	if (!statistics_may_read(estimate->root, estimate->rel, column))
		return NULL;
	if (rte->inh)
		summary = summarize(estimate->root, estimate->rel, column).summary;
	return summary ? summary_to_tuple(summary, rte->relid, column, rte->inh) : NULL;
}

/* Returns the column's statistics, or NULL if PostgreSQL is to read its own catalog. */
static HeapTuple
find_tuple(Estimate *estimate, AttrNumber column)
{
	static HeapTupleData none;
	MemoryContext caller;

	if (estimate == NULL || column <= 0 || column > estimate->rel->max_attr ||
		(!estimate->rte->inh && estimate->facts == NULL))
		return NULL;

	/* The tuple is kept for the whole planning, but GEQO resets the current context. */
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

/* PostgreSQL calls this to free the statistics, which find_tuple() keeps for reuse. */
static void
keep_tuple(HeapTuple tuple)
{
}

static bool
on_column_statistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber column,
					 VariableStatData *data)
{
	Estimate *estimate = estimate_find_by_entry(root, rte);
	HeapTuple tuple = find_tuple(estimate, column);

	if (tuple == NULL)
		return next_stats_hook && next_stats_hook(root, rte, column, data);
	data->statsTuple = tuple;
	data->freefunc = keep_tuple;
	data->acl_ok = !statistics_hide_rows(root, estimate->rel);
	return true;
}

/*
 * Before version 18, PostgreSQL takes a parent's filtered rows for all that it has.  A
 * key then seems to have few values, and a join with it many times its true rows.
 */
void
statistics_count_parent(PlannerInfo *root, RelOptInfo *parent)
{
	double tuples = 0;
	ListCell *cell;

	foreach (cell, root->append_rel_list)
	{
		const AppendRelInfo *link = lfirst(cell);
		RelOptInfo *child = root->simple_rel_array[link->child_relid];

		if (link->parent_relid == parent->relid && child != NULL && !IS_DUMMY_REL(child))
			tuples += child->tuples;
	}
	parent->tuples = Max(tuples, parent->rows);
}

void
statistics_init(void)
{
	next_info_hook = get_relation_info_hook;
	get_relation_info_hook = on_relation_info;
	next_stats_hook = get_relation_stats_hook;
	get_relation_stats_hook = on_column_statistics;
}
