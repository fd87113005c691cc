/*
 * tables.c
 *	  Reads the table join_opt.managed_tables.  The functions that write it are in SQL.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/tables.h"
#include "base/extension.h"

#define RELATION_COLUMN 1
#define IS_REWRITTEN_COLUMN 5

static List *
read_tables(bool only_rewritten)
{
	Relation catalog = extension_open_table("managed_tables", AccessShareLock);
	List *tables = NIL;
	SysScanDesc scan;
	HeapTuple tuple;

	if (catalog == NULL)
		return NIL;
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		bool isnull;
		Datum table =
			heap_getattr(tuple, RELATION_COLUMN, RelationGetDescr(catalog), &isnull);

		Assert(!isnull);
		if (!only_rewritten ||
			DatumGetBool(heap_getattr(tuple, IS_REWRITTEN_COLUMN,
									  RelationGetDescr(catalog), &isnull)))
			tables = lappend_oid(tables, DatumGetObjectId(table));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return tables;
}

List *
catalog_managed_tables(void)
{
	return read_tables(false);
}

bool
catalog_is_rewritten(Oid table)
{
	return list_member_oid(read_tables(true), table);
}

Oid
catalog_tree_of(Oid table)
{
	List *ancestors =
		get_rel_relispartition(table) ? get_partition_ancestors(table) : NIL;

	return ancestors != NIL ? llast_oid(ancestors) : table;
}
