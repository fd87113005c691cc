/*
 * keys.c
 *	  Reads the table join_opt.managed_foreign_keys, and follows its keys from the tables
 *	  that a transaction has changed.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "nodes/parsenodes.h"
#include "utils/array.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "base/extension.h"
#include "catalog/keys.h"
#include "catalog/replicas.h"
#include "catalog/tables.h"

#define RELATION_COLUMN 1
#define REFERENCED_COLUMN 4
#define REFERENCED_COLUMNS_COLUMN 5
#define ON_UPDATE_COLUMN 7
#define ON_DELETE_COLUMN 8

PG_FUNCTION_INFO_V1(join_opt_keys_changed);

typedef struct Changes
{
	List *updated; /* tables */
	List *deleted;
} Changes;

typedef struct Key
{
	Oid referring;
	Oid referenced;
	ArrayType *referenced_columns;
	char on_update;
	char on_delete;
} Key;

static Changes noted;

static void
forget_transaction(void *unused)
{
	noted = (Changes){0};
}

void
keys_note_change(Oid table, CmdType command)
{
	static MemoryContextCallback at_end = {.func = forget_transaction};
	MemoryContext caller;

	Assert(command == CMD_UPDATE || command == CMD_DELETE || command == CMD_MERGE);
	if (noted.updated == NIL && noted.deleted == NIL)
		MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	if (command != CMD_DELETE)
		noted.updated = list_append_unique_oid(noted.updated, table);
	if (command != CMD_UPDATE)
		noted.deleted = list_append_unique_oid(noted.deleted, table);
	MemoryContextSwitchTo(caller);
}

static Datum
column_of(HeapTuple tuple, int column, Relation catalog)
{
	bool isnull;
	Datum value = heap_getattr(tuple, column, RelationGetDescr(catalog), &isnull);

	Assert(!isnull);
	return value;
}

static List *
read_keys(void)
{
	Relation catalog = extension_open_table("managed_foreign_keys", AccessShareLock);
	List *keys = NIL;
	SysScanDesc scan;
	HeapTuple row;

	if (catalog == NULL)
		return NIL;
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	while ((row = systable_getnext(scan)) != NULL)
	{
		Key *key = palloc(sizeof(Key));

		*key = (Key){
			catalog_tree_of(DatumGetObjectId(column_of(row, RELATION_COLUMN, catalog))),
			catalog_tree_of(DatumGetObjectId(column_of(row, REFERENCED_COLUMN, catalog))),
			DatumGetArrayTypePCopy(column_of(row, REFERENCED_COLUMNS_COLUMN, catalog)),
			DatumGetChar(column_of(row, ON_UPDATE_COLUMN, catalog)),
			DatumGetChar(column_of(row, ON_DELETE_COLUMN, catalog))};
		keys = lappend(keys, key);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return keys;
}

static bool
has_replica_among(Oid table, List *foreign_tables)
{
	bool are_all;
	List *handles = replicas_of(table, &are_all);

	return list_length(list_difference_oid(handles, foreign_tables)) <
		   list_length(handles);
}

bool
keys_concern(Oid foreign_table)
{
	Oid tree = catalog_tree_of(foreign_table);
	ListCell *cell;

	foreach (cell, read_keys())
	{
		const Key *key = lfirst(cell);

		if (key->referring == tree || key->referenced == tree ||
			has_replica_among(key->referenced, list_make1_oid(foreign_table)))
			return true;
	}
	return false;
}

/* The roots of those of the changed tables that one of the foreign tables leads to. */
static List *
roots_among(List *changed, List *foreign_tables)
{
	List *roots = NIL;
	ListCell *cell;

	foreach (cell, changed)
		if (list_member_oid(foreign_tables, lfirst_oid(cell)) ||
			has_replica_among(lfirst_oid(cell), foreign_tables))
			roots = list_append_unique_oid(roots, catalog_tree_of(lfirst_oid(cell)));
	return roots;
}

static bool
acts(char action)
{
	return action != FKCONSTR_ACTION_NOACTION && action != FKCONSTR_ACTION_RESTRICT;
}

/* Adds what the key does if its referenced table is updated, or deleted from. */
static List *
act(const Key *key, bool is_updated, bool is_deleted, Changes *changes, List *reached)
{
	bool after_update = is_updated && acts(key->on_update);
	bool after_delete = is_deleted && acts(key->on_delete);
	bool deletes = after_delete && key->on_delete == FKCONSTR_ACTION_CASCADE;

	if (deletes)
		changes->deleted = list_append_unique_oid(changes->deleted, key->referring);
	if (after_update || (after_delete && !deletes))
		changes->updated = list_append_unique_oid(changes->updated, key->referring);
	return after_update || after_delete ? list_append_unique_oid(reached, key->referring)
										: reached;
}

static List *
follow_all(List *keys, Changes changes, List *reached)
{
	int known;
	ListCell *cell;

	do
	{
		known = list_length(changes.updated) + list_length(changes.deleted);
		foreach (cell, keys)
		{
			const Key *key = lfirst(cell);

			reached =
				act(key, list_member_oid(changes.updated, key->referenced),
					list_member_oid(changes.deleted, key->referenced), &changes, reached);
		}
	} while (list_length(changes.updated) + list_length(changes.deleted) > known);
	return reached;
}

/* The roots that the transaction's commands may have reached from these. */
static List *
reach_of(List *tables)
{
	List *keys = noted.updated != NIL || noted.deleted != NIL ? read_keys() : NIL;

	if (keys == NIL)
		return NIL;
	return follow_all(
		keys,
		(Changes){roots_among(noted.updated, tables), roots_among(noted.deleted, tables)},
		NIL);
}

bool
keys_lead_to(List *tables, Oid table)
{
	return list_member_oid(reach_of(tables), catalog_tree_of(table));
}

static bool
may_change_key(const Key *key, Oid table, const Bitmapset *assigned)
{
	Datum *names;
	int count;

	deconstruct_array(key->referenced_columns, NAMEOID, NAMEDATALEN, false, TYPALIGN_CHAR,
					  &names, NULL, &count);
	for (int i = 0; assigned != NULL && i < count; i++)
	{
		AttrNumber attribute = get_attnum(table, NameStr(*DatumGetName(names[i])));

		if (bms_is_member(attribute, assigned) || get_attgenerated(table, attribute))
			return true;
	}
	return false;
}

Bitmapset *
keys_assigned(const Bitmapset *columns)
{
	Bitmapset *assigned = NULL;

	foreach_member (column, columns)
		assigned = bms_add_member(assigned, column + FirstLowInvalidHeapAttributeNumber);
	return assigned;
}

KeyReach
keys_reach_by_steps(Oid table, bool deletes, const Bitmapset *assigned)
{
	List *keys = deletes || assigned != NULL ? read_keys() : NIL;
	Oid tree = catalog_tree_of(table);
	Changes next = {0};
	List *first = NIL;
	ListCell *cell;

	foreach (cell, keys)
	{
		const Key *key = lfirst(cell);

		if (key->referenced == tree)
			first = act(key, acts(key->on_update) && may_change_key(key, table, assigned),
						deletes, &next, first);
	}
	return (KeyReach){first, follow_all(keys, next, NIL)};
}

List *
keys_reach_of_write(Oid table, bool deletes, const Bitmapset *assigned)
{
	char kind = get_rel_relkind(table);
	KeyReach reach;

	if (kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_FOREIGN_TABLE)
		return NIL;
	reach = keys_reach_by_steps(table, deletes, assigned);
	return list_concat_unique_oid(reach.first, reach.later);
}

List *
keys_reach_at_most(Oid table, bool deletes, const Bitmapset *assigned)
{
	Relation relation = table_open(table, NoLock);

	if (assigned != NULL && relation->trigdesc != NULL &&
		relation->trigdesc->trig_update_before_row)
		assigned = bms_add_range(NULL, 1, RelationGetNumberOfAttributes(relation));
	table_close(relation, NoLock);
	return keys_reach_of_write(table, deletes, assigned);
}

/* _keys_changed() returns trigger.  A change to the schemas outdates all cached plans. */
Datum
join_opt_keys_changed(PG_FUNCTION_ARGS)
{
	CacheInvalidateCatalog(NamespaceRelationId);
	return PointerGetDatum(NULL);
}
