/*
 * widths.c
 *	  Finds out how large a table's toasted values are.
 *
 * ANALYZE records a value's size as it is stored: compressed, or as an 18-byte pointer.
 * That suits PostgreSQL, which passes such a value on unopened.  We send it whole.  So
 * the first rows of a local table are measured, and a shard's toast table is divided
 * among the columns that it may belong to.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heapam.h"
#include "access/heaptoast.h"
#include "catalog/pg_am.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "planner/core/candidates.h"
#include "planner/core/shards.h"
#include "planner/core/widths.h"

#define SAMPLE_PAGES 2
#define SAMPLE_PARTITIONS 4

#define LARGE_VALUE 500

/* A column whose values are partly toasted is, as a rule, at least this wide. */
#define WIDE_COLUMN 100

/* The sum of a row's columns must fit an int. */
#define MAX_WIDTH (1024 * 1024)

/* Only the sizes are read, so dead rows serve as well as any. */
static double
measure_column(Relation table, AttrNumber column)
{
	TableScanDesc scan = table_beginscan_strat(table, SnapshotAny, 0, NULL, true, false);
	double hidden = 0;
	int rows = 0;

	heap_setscanlimits(scan, 0, Min(RelationGetNumberOfBlocks(table), SAMPLE_PAGES));
	for (HeapTuple row; (row = heap_getnext(scan, ForwardScanDirection)) != NULL; rows++)
	{
		bool isnull;
		Datum value = heap_getattr(row, column, RelationGetDescr(table), &isnull);

		if (!isnull && (VARATT_IS_EXTERNAL(DatumGetPointer(value)) ||
						VARATT_IS_COMPRESSED(DatumGetPointer(value))))
			hidden += (double) toast_raw_datum_size(value);
	}
	table_endscan(scan);
	return hidden / Max(rows, 1);
}

static bool
may_be_toasted(Form_pg_attribute attribute)
{
	int32 most = type_maximum_size(attribute->atttypid, attribute->atttypmod);

	return !attribute->attisdropped && attribute->attlen == -1 &&
		   getBaseType(attribute->atttypid) != NUMERICOID &&
		   (most < 0 || most > (int32) TOAST_TUPLE_THRESHOLD);
}

/* Returns the column's share of a shard's toast table. */
static double
share_of_toast(Relation shard, AttrNumber column)
{
	Bitmapset *possible = NULL;
	Bitmapset *likely = NULL;

	for (int number = 1; number <= RelationGetNumberOfAttributes(shard); number++)
	{
		int32 width = get_attavgwidth(RelationGetRelid(shard), (AttrNumber) number);

		if (!may_be_toasted(TupleDescAttr(RelationGetDescr(shard), number - 1)))
			continue;
		possible = bms_add_member(possible, number);
		if (width == (int32) TOAST_POINTER_SIZE || width >= WIDE_COLUMN)
			likely = bms_add_member(likely, number);
	}
	if (likely == NULL)
		likely = possible;
	return bms_is_member(column, likely) ? 1.0 / bms_num_members(likely) : 0;
}

static double
toasted_width(PlannerInfo *root, RelOptInfo *rel, AttrNumber column)
{
	RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);
	ListCell *cell;
	double width = 0;
	Relation table;

	if (rte->rtekind != RTE_RELATION)
		return 0;
	foreach (cell, rte->inh
					   ? list_truncate(shards_live_children(root, rel), SAMPLE_PARTITIONS)
					   : NIL)
	{
		RelOptInfo *child = lfirst(cell);
		List *columns = root->append_rel_array[child->relid]->translated_vars;
		double of_child =
			toasted_width(root, child, list_nth_node(Var, columns, column - 1)->varattno);

		width = Max(width, of_child);
	}
	if (rte->inh)
		return width;

	table = table_open(rte->relid, NoLock);
	if (candidates_of(rel)->toast_per_row > 0)
		width = candidates_of(rel)->toast_per_row * share_of_toast(table, column);
	else if (table->rd_rel->relam == HEAP_TABLE_AM_OID &&
			 OidIsValid(table->rd_rel->reltoastrelid) &&
			 may_be_toasted(TupleDescAttr(RelationGetDescr(table), column - 1)))
		width = measure_column(table, column);
	table_close(table, NoLock);
	return width;
}

static int
width_of_column(PlannerInfo *root, const Var *column)
{
	RelOptInfo *rel = root->simple_rel_array[column->varno];
	RelCandidates *entry;

	if (rel == NULL || column->varattno <= 0 ||
		rel->attr_widths[column->varattno - rel->min_attr] <= (int32) sizeof(int64) ||
		get_typlen(column->vartype) != -1)
		return 0;
	entry = candidates_of(rel);
	if (entry->toasted_widths == NULL)
	{
		entry->toasted_widths =
			MemoryContextAlloc(GetMemoryChunkContext(rel), rel->max_attr * sizeof(int));
		memset(entry->toasted_widths, -1, rel->max_attr * sizeof(int));
	}
	if (entry->toasted_widths[column->varattno - 1] < 0)
	{
		/* ANALYZE of a foreign table gets the values whole, and so has counted them. */
		double width = toasted_width(root, rel, column->varattno) -
					   rel->attr_widths[column->varattno - rel->min_attr];

		entry->toasted_widths[column->varattno - 1] = (int) Min(Max(width, 0), MAX_WIDTH);
	}
	return entry->toasted_widths[column->varattno - 1];
}

int
widths_toasted(PlannerInfo *root, List *columns)
{
	int width = 0;
	ListCell *cell;

	foreach (cell, columns)
		if (IsA(lfirst(cell), Var) && lfirst_node(Var, cell)->varno > 0)
			width += width_of_column(root, lfirst(cell));
	return width;
}

int
widths_of_large(PlannerInfo *root, List *columns)
{
	int sum = 0;
	ListCell *cell;

	foreach (cell, columns)
	{
		const Var *column = lfirst(cell);
		const RelOptInfo *rel = IsA(column, Var) && column->varattno > 0
									? root->simple_rel_array[column->varno]
									: NULL;
		int width = rel == NULL ? 0
								: rel->attr_widths[column->varattno - rel->min_attr] +
									  width_of_column(root, column);

		sum += width >= LARGE_VALUE ? width : 0;
	}
	return sum;
}

int
widths_of_relation(PlannerInfo *root, RelOptInfo *rel)
{
	return rel->reltarget->width + widths_toasted(root, rel->reltarget->exprs);
}
