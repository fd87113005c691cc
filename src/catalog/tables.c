/*
 * tables.c
 *	  Reads the catalog of managed tables.  The functions that write it are in SQL.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/extension.h"
#include "catalog/tables.h"

#define RELATION_COLUMN 1
#define HANDLE_COLUMN 2
#define ID_COLUMN 2
#define IS_REWRITTEN_COLUMN 5
#define TABLE_ID_COLUMN 1
#define TAIL_COLUMN 5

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

/* Returns pointers to a column's values, in the rows that have this key. */
static List *
values_where(const char *name, int column, ScanKey key)
{
	Relation catalog = extension_open_table(name, AccessShareLock);
	List *values = NIL;
	SysScanDesc scan;
	HeapTuple tuple;

	if (catalog == NULL)
		return NIL;
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		const FormData_pg_attribute *attribute =
			TupleDescAttr(RelationGetDescr(catalog), column - 1);
		bool isnull;
		Datum value = heap_getattr(tuple, column, RelationGetDescr(catalog), &isnull);

		Assert(!isnull && !attribute->attbyval);
		values =
			lappend(values, DatumGetPointer(datumCopy(value, false, attribute->attlen)));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return values;
}

/* A column of that name gives a false alarm, which only costs time. */
bool
catalog_has_deferrable_key(Oid table)
{
	ScanKeyData key;
	List *ids;
	ListCell *cell;

	ScanKeyInit(&key, RELATION_COLUMN, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(table));
	ids = values_where("managed_tables", ID_COLUMN, &key);
	if (ids == NIL)
		return false;
	ScanKeyInit(&key, TABLE_ID_COLUMN, BTEqualStrategyNumber, F_UUID_EQ,
				PointerGetDatum(linitial(ids)));
	foreach (cell, values_where("managed_indexes", TAIL_COLUMN, &key))
		if (strstr(text_to_cstring(lfirst(cell)), " DEFERRABLE") != NULL)
			return true;
	return false;
}

bool
catalog_is_idle_trigger(const Trigger *trigger)
{
	return trigger->tgisinternal && (trigger->tgfoid == F_UNIQUE_KEY_RECHECK ||
									 strcmp(trigger->tgname, "join_opt_loader") == 0);
}

Oid
catalog_tree_of(Oid table)
{
	List *ancestors =
		get_rel_relispartition(table) ? get_partition_ancestors(table) : NIL;

	return ancestors != NIL ? llast_oid(ancestors) : table;
}
