/*
 * workers.c
 *	  The table join_opt.workers, and each session's copy of it.
 *
 * The table holds names, because neither pg_dump nor pg_upgrade keeps a server's OID.
 * Event triggers therefore follow a server that is renamed, and remove the name of a
 * dropped one before another server can take it.
 *
 * It is read and written as a system catalog is, without privileges and under the
 * latest snapshot.  A change is announced as one of pg_foreign_server, on which
 * PostgreSQL itself discards its cached plans.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_foreign_server.h"
#include "commands/event_trigger.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/workers.h"
#include "base/extension.h"

PG_FUNCTION_INFO_V1(join_opt_is_worker);
PG_FUNCTION_INFO_V1(join_opt_workers_changed);
PG_FUNCTION_INFO_V1(join_opt_follow_servers);

typedef struct WorkerRow
{
	NameData name;
	ItemPointerData location;
} WorkerRow;

/* The workers' OIDs.  They are current while the two counts are equal. */
static List *cached_workers = NIL;
static uint64 changes_cached = 0;
static uint64 changes = 1;

static List *
read_rows(Relation catalog)
{
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	List *rows = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		WorkerRow *row = palloc(sizeof(WorkerRow));
		bool isnull;
		Datum name = heap_getattr(tuple, 1, RelationGetDescr(catalog), &isnull);

		Assert(!isnull);
		*row = (WorkerRow){*DatumGetName(name), tuple->t_self};
		rows = lappend(rows, row);
	}
	systable_endscan(scan);
	return rows;
}

static List *
read_workers(void)
{
	Relation catalog = extension_open_table("workers", AccessShareLock);
	List *servers = NIL;
	ListCell *cell;

	if (catalog == NULL)
		return NIL;
	foreach (cell, read_rows(catalog))
	{
		WorkerRow *row = lfirst(cell);
		Oid server = get_foreign_server_oid(NameStr(row->name), true);

		if (OidIsValid(server))
			servers = lappend_oid(servers, server);
	}
	table_close(catalog, AccessShareLock);
	return servers;
}

static void
count_change(Datum arg, int cache, uint32 hash)
{
	changes++;
}

bool
catalog_is_worker(Oid server)
{
	static bool is_registered = false;

	if (!is_registered)
		CacheRegisterSyscacheCallback(FOREIGNSERVEROID, count_change, 0);
	is_registered = true;

	/* Reading takes a lock, and so may itself bring news of a change. */
	while (changes_cached != changes)
	{
		uint64 as_of = changes;
		List *servers = read_workers();
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		servers = list_copy(servers);
		MemoryContextSwitchTo(caller);
		list_free(cached_workers);
		cached_workers = servers;
		changes_cached = as_of;
	}
	return list_member_oid(cached_workers, server);
}

int
catalog_count_workers(void)
{
	return list_length(read_workers());
}

void
catalog_invalidate_workers(void)
{
	CacheInvalidateCatalog(ForeignServerRelationId);
}

/* The lock makes writers take turns, and holds up no reader. */
static Relation
open_for_change(void)
{
	Relation catalog = extension_open_table("workers", ShareRowExclusiveLock);

	if (catalog == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the join_opt extension is older than its library"),
				errhint("Run ALTER EXTENSION join_opt UPDATE."));
	return catalog;
}

void
catalog_lock_workers(void)
{
	table_close(open_for_change(), NoLock);
}

static void
finish_change(Relation catalog)
{
	table_close(catalog, NoLock);
	catalog_invalidate_workers();
	CommandCounterIncrement();
}

static WorkerRow *
find_row(Relation catalog, const char *name)
{
	ListCell *cell;

	foreach (cell, read_rows(catalog))
		if (strcmp(NameStr(((WorkerRow *) lfirst(cell))->name), name) == 0)
			return lfirst(cell);
	return NULL;
}

void
catalog_add_worker(const char *name)
{
	Relation catalog = open_for_change();
	Datum value = DirectFunctionCall1(namein, CStringGetDatum(name));
	bool isnull = false;

	if (find_row(catalog, name) == NULL)
		CatalogTupleInsert(catalog,
						   heap_form_tuple(RelationGetDescr(catalog), &value, &isnull));
	finish_change(catalog);
}

void
catalog_remove_worker(const char *name)
{
	Relation catalog = open_for_change();
	WorkerRow *row = find_row(catalog, name);

	if (row != NULL)
		CatalogTupleDelete(catalog, &row->location);
	finish_change(catalog);
}

/* _is_worker(server oid) returns boolean */
Datum
join_opt_is_worker(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(catalog_is_worker(PG_GETARG_OID(0)));
}

/* The trigger for changes that are made with SQL, as when a dump is restored. */
Datum
join_opt_workers_changed(PG_FUNCTION_ARGS)
{
	/* The members of pg_write_all_data get this far. */
	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be superuser to change which servers are workers"));
	catalog_invalidate_workers();
	return PointerGetDatum(NULL);
}

/* The name that the command has just given the server of this name, or NULL. */
static const char *
new_name(const EventTriggerData *trigger, const char *name)
{
	const RenameStmt *rename = (const RenameStmt *) trigger->parsetree;

	if (strcmp(trigger->event, "ddl_command_end") == 0 && IsA(rename, RenameStmt) &&
		strcmp(strVal(rename->object), name) == 0)
		return rename->newname;
	return NULL;
}

/* The event trigger around the commands that give a server a name, or take it away. */
Datum
join_opt_follow_servers(PG_FUNCTION_ARGS)
{
	Relation catalog = extension_open_table("workers", AccessShareLock);
	ListCell *cell;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo) || catalog == NULL)
		elog(ERROR, "not called as the extension's event trigger");
	foreach (cell, read_rows(catalog))
	{
		char *name = NameStr(((WorkerRow *) lfirst(cell))->name);
		const char *successor = new_name((EventTriggerData *) fcinfo->context, name);

		if (OidIsValid(get_foreign_server_oid(name, true)))
			continue;

		/* Whoever held the lock may have added a worker of this name. */
		catalog_lock_workers();
		if (OidIsValid(get_foreign_server_oid(name, true)))
			continue;
		catalog_remove_worker(name);
		if (successor != NULL)
			catalog_add_worker(successor);
	}
	table_close(catalog, AccessShareLock);
	PG_RETURN_VOID();
}
