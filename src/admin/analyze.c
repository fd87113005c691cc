/*
 * analyze.c
 *	  join_opt.analyze(): has the workers analyze a table's shards, and stores what they
 *	  find as the coordinator's own statistics.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_statistic.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/attoptcache.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "admin/ddl.h"
#include "catalog/workers.h"
#include "base/compat.h"
#include "remote/handshake.h"
#include "remote/session.h"
#include "statistics/fetch.h"

/* Bounds the memory that the shards' values take at one time. */
#define SHARDS_PER_ROUND 64

PG_FUNCTION_INFO_V1(join_opt_analyze);
PG_FUNCTION_INFO_V1(join_opt_analyze_shard);
PG_FUNCTION_INFO_V1(join_opt_import_statistics);
PG_FUNCTION_INFO_V1(join_opt_import_own_statistics);

static FormData_pg_class
class_of(Oid table)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
	FormData_pg_class result = {0};

	if (tuple == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", table),
				errhint("Pass the name of a sharded or foreign table."));
	memcpy(&result, GETSTRUCT(tuple), CLASS_TUPLE_SIZE);
	ReleaseSysCache(tuple);
	return result;
}

static char *
qualified_name(Oid table)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(table)),
									  get_rel_name(table));
}

static void
require_rights(Oid table)
{
	if (!has_privs_of_role(GetUserId(), class_of(table).relowner) &&
		!has_privs_of_role(GetUserId(), ROLE_PG_DATABASE_OWNER) &&
		!compat_may_maintain(table))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to analyze \"%s\"", get_rel_name(table)),
			errhint(
				"Role \"%s\" needs the rights of the table's or the database's owner.",
				GetUserNameFromId(GetUserId(), false)));
}

/*
 * Returns NULL if the table is no shard.  As ANALYZE does, we use the user mapping of the
 * table's owner.
 */
static ShardFacts *
as_shard(Oid table)
{
	Worker worker = {InvalidOid, class_of(table).relowner, table};

	if (get_rel_relkind(table) != RELKIND_FOREIGN_TABLE)
		return NULL;
	worker.server = GetForeignTable(table)->serverid;
	if (!control_is_postgres_fdw(worker.server))
		return NULL;
	if (!catalog_is_worker(worker.server))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("server \"%s\" is not a worker", worker_name(&worker)),
			errhint(
				"Take it in with join_opt.connect_workers(ARRAY[%s]), or use ANALYZE.",
				quote_literal_cstr(worker_name(&worker))));
	return fetch_new_facts(worker, GetUserMapping(worker.user, worker.server)->umid);
}

static void
require_extension(Worker *worker)
{
	handshake_confirm(list_make1(worker));
	if (handshake_facts(worker)->problem != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("server \"%s\" %s", worker_name(worker),
					   handshake_facts(worker)->problem),
				errhint("Install the same join_opt there, or use ANALYZE."));
}

/* The attribute numbers, less those dropped or with a statistics target of 0. */
static List *
analyzed_columns(Oid table)
{
	List *columns = NIL;

	for (int number = 1; number <= class_of(table).relnatts; number++)
	{
		HeapTuple column = SearchSysCacheAttNum(table, (AttrNumber) number);
		bool is_default;
		Datum target;

		if (column == NULL)
			continue;
		target =
			SysCacheGetAttr(ATTNUM, column, Anum_pg_attribute_attstattarget, &is_default);
		if (is_default || DatumGetInt16(target) != 0)
			columns = lappend_int(columns, number);
		ReleaseSysCache(column);
	}
	return columns;
}

static void
store_size(Oid table, double pages, double rows)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table));

	((Form_pg_class) GETSTRUCT(tuple))->relpages = (int32) pages;
	((Form_pg_class) GETSTRUCT(tuple))->reltuples = (float4) rows;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
}

static void
store_column(Oid table, AttrNumber column, bool inherited, Summary summary)
{
	AttributeOpts *options = get_attribute_options(table, column);
	Relation catalog = table_open(StatisticRelationId, RowExclusiveLock);
	HeapTuple old = SearchSysCacheCopy(STATRELATTINH, ObjectIdGetDatum(table),
									   Int16GetDatum(column), BoolGetDatum(inherited), 0);
	double declared = !options	  ? 0
					  : inherited ? options->n_distinct_inherited
								  : options->n_distinct;
	HeapTuple tuple;

	if (declared != 0)
		summary.distinct = declared;
	tuple = summary_to_tuple(&summary, table, column, inherited);
	if (old != NULL)
		CatalogTupleUpdate(catalog, &old->t_self, tuple);
	else
		CatalogTupleInsert(catalog, tuple);
	table_close(catalog, RowExclusiveLock);
}

static void
store_shard(const ShardFacts *shard)
{
	Oid table = shard->worker.table;

	if (!shard->has_size || shard->uncounted_pages > 0)
	{
		ereport(WARNING,
				errmsg("skipping \"%s\": server \"%s\" shows no statistics for it",
					   get_rel_name(table), worker_name(&shard->worker)),
				errhint("Use ANALYZE for a view, or a table with row security."));
		return;
	}
	store_size(table, shard->pages, shard->rows);
	for (int i = 0; i < shard->ncolumns; i++)
		if (shard->columns[i].summary != NULL)
			store_column(table, (AttrNumber) (i + 1), false, *shard->columns[i].summary);
}

static void
store_shards(List *shards, MemoryContext scratch)
{
	for (int start = 0; start < list_length(shards); start += SHARDS_PER_ROUND)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		List *round = NIL;
		ListCell *cell;

		for (int i = start; i < Min(start + SHARDS_PER_ROUND, list_length(shards)); i++)
		{
			ShardFacts *known = list_nth(shards, i);
			ShardFacts *shard = fetch_new_facts(known->worker, known->mapping);
			List *columns = analyzed_columns(shard->worker.table);

			shard->execute = known->execute;
			foreach (cell, columns)
				shard->columns[lfirst_int(cell) - 1].wanted = DETAIL_VALUES;
			round = lappend(round, shard);
		}
		fetch_sizes(round);
		fetch_columns(round, SUMMARY_RESOLUTION);
		foreach (cell, round)
			store_shard(lfirst(cell));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
}

/* A column of a table with all its descendants, from the statistics of the leaves. */
static SummaryPart
summarize(Oid table, const char *name)
{
	FormData_pg_class class = class_of(table);
	AttrNumber column = get_attnum(table, name);
	List *children = find_inheritance_children(table, NoLock);
	SummaryPart *parts = palloc0((list_length(children) + 1) * sizeof(SummaryPart));
	ListCell *cell;

	if (class.relkind != RELKIND_PARTITIONED_TABLE)
		parts[0] =
			(SummaryPart){summary_from_catalog(table, column, false), class.reltuples};
	if (children == NIL)
		return parts[0];
	foreach (cell, children)
		parts[foreach_current_index(cell) + 1] = summarize(lfirst_oid(cell), name);
	return summary_merge(parts, list_length(children) + 1, table, column);
}

static void
store_parent(Oid table, MemoryContext scratch)
{
	List *columns = analyzed_columns(table);
	double rows = -1;
	ListCell *cell;

	foreach (cell, columns)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		AttrNumber column = (AttrNumber) lfirst_int(cell);
		SummaryPart whole = summarize(table, get_attname(table, column, false));

		rows = whole.rows;
		if (whole.summary != NULL)
		{
			Summary summary = *whole.summary;

			/* A count that is stored as a share of the rows stays right as they grow. */
			if (summary.distinct > 0.1 * rows)
				summary.distinct = Max(-summary.distinct / rows, -1);
			store_column(table, column, true, summary);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	if (get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE)
		store_size(table, -1, rows);
	CacheInvalidateRelcacheByRelid(table);
}

/* Statistics run the code of the columns' types, which the caller need not trust. */
static void
store_as_owner(Oid table, List *shards, List *parents)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "join_opt analyze", ALLOCSET_DEFAULT_SIZES);
	int settings = NewGUCNestLevel();
	Oid user;
	int security;
	ListCell *cell;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(class_of(table).relowner,
						   security | SECURITY_RESTRICTED_OPERATION);
	store_shards(shards, scratch);
	CommandCounterIncrement();
	foreach (cell, parents)
		store_parent(lfirst_oid(cell), scratch);
	CommandCounterIncrement();
	AtEOXact_GUC(false, settings);
	SetUserIdAndSecContext(user, security);
	MemoryContextDelete(scratch);
	facts_cache_forget();
}

Datum
join_opt_analyze(PG_FUNCTION_ARGS)
{
	List *shards = NIL;
	List *parents = NIL;
	List *local = NIL;
	List *tables;
	ListCell *cell;
	Oid table;

	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the table cannot be NULL"),
				errhint("Pass the name of a sharded or foreign table."));
	table = PG_GETARG_OID(0);
	PreventCommandDuringRecovery("join_opt.analyze()");

	/* The rights come first, or anyone could hold others up with the lock. */
	require_rights(table);
	LockRelationOid(table, ShareUpdateExclusiveLock);
	tables = find_all_inheritors(table, ShareUpdateExclusiveLock, NULL);
	foreach (cell, tables)
		require_rights(lfirst_oid(cell));

	foreach (cell, tables)
	{
		Oid member = lfirst_oid(cell);
		ShardFacts *shard = as_shard(member);

		if (shard != NULL)
			shards = lappend(shards, shard);
		if (find_inheritance_children(member, NoLock) != NIL)
			parents = lappend_oid(parents, member);
		else if (shard == NULL)
			local = lappend_oid(local, member);
	}
	if (shards == NIL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" has no postgres_fdw shards", get_rel_name(table)),
				errhint("Use ANALYZE for a table on this server."));

	foreach (cell, shards)
		require_extension(&((ShardFacts *) lfirst(cell))->worker);
	fetch_analyze(shards);
	foreach (cell, local)
		admin_execute("ANALYZE %s", qualified_name(lfirst_oid(cell)));
	store_as_owner(table, shards, parents);
	PG_RETURN_VOID();
}

/*
 * Imports the statistics of new shards.  They are not committed yet, so it asks over the
 * connections that made and analyzed them: those of set-up, or the transaction's own.
 */
static void
import_statistics(Oid table, bool is_apart)
{
	List *shards = NIL;
	List *children;
	ListCell *cell;

	admin_require_superuser("import statistics");
	children = find_inheritance_children(table, ShareUpdateExclusiveLock);
	foreach (cell, children)
	{
		ShardFacts *shard = as_shard(lfirst_oid(cell));

		if (shard == NULL)
			continue;
		if (is_apart)
			shard->execute = session_execute;
		shards = lappend(shards, shard);
	}
	store_as_owner(table, shards, list_make1_oid(table));
}

Datum
join_opt_import_statistics(PG_FUNCTION_ARGS)
{
	import_statistics(PG_GETARG_OID(0), true);
	PG_RETURN_VOID();
}

Datum
join_opt_import_own_statistics(PG_FUNCTION_ARGS)
{
	import_statistics(PG_GETARG_OID(0), false);
	PG_RETURN_VOID();
}

/*
 * Analyzes a shard on its worker.  It raises an error for a user who lacks the rights,
 * whom ANALYZE itself would only warn.
 */
Datum
join_opt_analyze_shard(PG_FUNCTION_ARGS)
{
	require_rights(PG_GETARG_OID(0));
	admin_execute("ANALYZE %s", qualified_name(PG_GETARG_OID(0)));
	PG_RETURN_VOID();
}
