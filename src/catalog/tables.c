/*
 * tables.c
 *	  Reads the catalog of managed tables.  The functions that write it are in SQL.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/extension.h"
#include "catalog/tables.h"

#define RELATION_COLUMN 1
#define HANDLE_COLUMN 2
#define IS_REWRITTEN_COLUMN 5

/*
 * Returns a column of OIDs, for the rows in which a boolean column is true, if one is
 * given.
 */
static List *
read_oids(const char *name, int column, int condition, Snapshot snapshot)
{
	Relation catalog = extension_open_table(name, AccessShareLock);
	List *oids = NIL;
	SysScanDesc scan;
	HeapTuple tuple;

	if (catalog == NULL)
		return NIL;
	scan = systable_beginscan(catalog, InvalidOid, false, snapshot, 0, NULL);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		bool isnull;
		Datum oid = heap_getattr(tuple, column, RelationGetDescr(catalog), &isnull);

		Assert(!isnull);
		if (condition == 0 || DatumGetBool(heap_getattr(
								  tuple, condition, RelationGetDescr(catalog), &isnull)))
			oids = lappend_oid(oids, DatumGetObjectId(oid));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return oids;
}

List *
catalog_managed_tables_in(Snapshot snapshot)
{
	return read_oids("managed_tables", RELATION_COLUMN, 0, snapshot);
}

List *
catalog_managed_tables(void)
{
	return catalog_managed_tables_in(NULL);
}

List *
catalog_sharded_parents(void)
{
	return read_oids("sharded_parents", RELATION_COLUMN, 0, NULL);
}

bool
catalog_is_sharded(Oid table)
{
	return get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE &&
		   list_member_oid(catalog_managed_tables(), table);
}

bool
catalog_is_rewritten(Oid table)
{
	return list_member_oid(
		read_oids("managed_tables", RELATION_COLUMN, IS_REWRITTEN_COLUMN, NULL), table);
}

bool
catalog_is_managed_shard(Oid foreign_table)
{
	if (get_rel_relispartition(foreign_table))
		return list_member_oid(catalog_managed_tables(),
							   get_partition_parent(foreign_table, true));
	return list_member_oid(read_oids("replicas", HANDLE_COLUMN, 0, NULL), foreign_table);
}

bool
catalog_is_loader(const Trigger *trigger)
{
	return trigger->tgisinternal && strcmp(trigger->tgname, "join_opt_loader") == 0;
}

Oid
catalog_tree_of(Oid table)
{
	List *ancestors =
		get_rel_relispartition(table) ? get_partition_ancestors(table) : NIL;

	return ancestors != NIL ? llast_oid(ancestors) : table;
}
