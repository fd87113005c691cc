/*
 * in_place.c
 *	  Turns an ordinary table into a partitioned one, and back, under the same OID.
 *
 * Whatever depends on the table thus stays as it is: views, functions, triggers,
 * policies, columns of its row type, and its place among another table's partitions.
 * SQL has no such command.  But the two kinds differ only in their storage, in that of
 * their indexes, and in the partition key, and PostgreSQL reads the kind anew whenever
 * it opens a table.
 */
#include "postgres.h"

#include "access/multixact.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/indexing.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_partitioned_table.h"
#include "catalog/toasting.h"
#include "commands/cluster.h"
#include "commands/defrem.h"
#include "commands/matview.h"
#include "commands/tablecmds.h"
#include "executor/spi.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "admin/ddl.h"
#include "managed/compat.h"

PG_FUNCTION_INFO_V1(join_opt_partition_like);
PG_FUNCTION_INFO_V1(join_opt_gather);
PG_FUNCTION_INFO_V1(join_opt_take_heap);
PG_FUNCTION_INFO_V1(join_opt_move_shard);

static bool
is_index(char kind)
{
	return kind == RELKIND_INDEX || kind == RELKIND_PARTITIONED_INDEX;
}

/* Gives a table or an index this kind, and either a file or none. */
static void
set_kind(Oid relation, char kind, Oid file)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple old = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relation));
	bool clears[Natts_pg_class] = {[Anum_pg_class_reloptions - 1] = !is_index(kind)};
	HeapTuple tuple = heap_modify_tuple(old, RelationGetDescr(catalog),
										(Datum[Natts_pg_class]){0}, clears, clears);
	Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);
	bool is_heap = kind == RELKIND_RELATION;

	class->relkind = kind;
	class->relfilenode = file;
	class->reltablespace = InvalidOid;
	class->relpersistence = RELPERSISTENCE_PERMANENT;
	class->reltoastrelid = InvalidOid;
	class->relhassubclass = false;
	class->relpages = 0;
	class->relallvisible = 0;
	class->relfrozenxid = is_heap ? RecentXmin : InvalidTransactionId;
	class->relminmxid = is_heap ? ReadNextMultiXactId() : InvalidMultiXactId;
	if (!is_index(kind))
	{
		class->relam = is_heap ? HEAP_TABLE_AM_OID : InvalidOid;
		deleteDependencyRecordsForClass(RelationRelationId, relation,
										AccessMethodRelationId, DEPENDENCY_NORMAL);
	}
	CatalogTupleUpdate(catalog, &old->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
}

/* A parent keeps note of which of its partitions are partitioned in turn. */
static Relation
open_for_change(Oid table)
{
	Relation relation;

	admin_require_superuser("change the kind of a table");
	relation = table_open(table, AccessExclusiveLock);
	CheckTableNotInUse(relation, "ALTER TABLE");
	if ((relation->rd_rel->relkind != RELKIND_RELATION &&
		 relation->rd_rel->relkind != RELKIND_PARTITIONED_TABLE) ||
		IsSystemRelation(relation) || find_inheritance_children(table, NoLock) != NIL)
		elog(ERROR, "\"%s\" is not a user's table without partitions",
			 RelationGetRelationName(relation));
	if (relation->rd_rel->relispartition)
		CacheInvalidateRelcacheByRelid(get_partition_parent(table, false));
	return relation;
}

static void
drop_storage(Relation table)
{
	Oid id = RelationGetRelid(table);
	Oid toast = table->rd_rel->reltoastrelid;
	ListCell *cell;

	mark_index_clustered(table, InvalidOid, true);
	RelationClearMissing(table);
	CommandCounterIncrement();
	foreach (cell, RelationGetIndexList(table))
	{
		Relation index = relation_open(lfirst_oid(cell), AccessExclusiveLock);

		RelationDropStorage(index);
		relation_close(index, NoLock);
		RemoveStatistics(lfirst_oid(cell), 0);
		set_kind(lfirst_oid(cell), RELKIND_PARTITIONED_INDEX, InvalidOid);
	}
	RelationDropStorage(table);
	set_kind(id, RELKIND_PARTITIONED_TABLE, InvalidOid);
	if (!OidIsValid(toast))
		return;
	deleteDependencyRecordsFor(RelationRelationId, toast, false);
	CommandCounterIncrement();
	performDeletion(&(ObjectAddress){RelationRelationId, toast}, DROP_RESTRICT,
					PERFORM_DELETION_INTERNAL);
}

static void
drop_partition_key(Relation table)
{
	Oid id = RelationGetRelid(table);

	/* The cache entry of a new table outlives a savepoint, with whatever key it has. */
	if (table->rd_createSubid != InvalidSubTransactionId && IsSubTransaction())
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot change the key of new table \"%s\" under a savepoint",
					   RelationGetRelationName(table)),
				errhint("Commit first."));
	RemovePartitionKeyByRelId(id);
	deleteDependencyRecordsForSpecific(RelationRelationId, id, DEPENDENCY_INTERNAL,
									   RelationRelationId, id);
	deleteDependencyRecordsForClass(RelationRelationId, id, OperatorClassRelationId,
									DEPENDENCY_NORMAL);
}

/* _partition_like(relation regclass, model regclass) returns void */
Datum
join_opt_partition_like(PG_FUNCTION_ARGS)
{
	Oid id = PG_GETARG_OID(0);
	Relation table = open_for_change(id);
	Relation model = table_open(PG_GETARG_OID(1), AccessShareLock);
	PartitionKey key = RelationGetPartitionKey(model);
	AttrNumber column;
	Oid operator_class;

	if (key == NULL || key->strategy != PARTITION_STRATEGY_HASH || key->partattrs[0] == 0)
		elog(ERROR, "the model is not partitioned by the hash of a column");
	column =
		get_attnum(id, get_attname(RelationGetRelid(model), key->partattrs[0], false));
	operator_class = GetDefaultOpClass(key->parttypid[0], HASH_AM_OID);
	if (table->rd_rel->relkind == RELKIND_RELATION)
		drop_storage(table);
	else
		drop_partition_key(table);

	/* PostgreSQL takes a key to be permanent, and would keep this one in its cache. */
	table->rd_partkey = NULL;
	CommandCounterIncrement();
	StorePartitionKey(table, PARTITION_STRATEGY_HASH, 1, &column, NIL, &operator_class,
					  key->partcollation);
	CommandCounterIncrement();
	table_close(model, NoLock);
	table_close(table, NoLock);
	PG_RETURN_VOID();
}

/* A dropped column keeps its place in a row, and a virtual one is stored as NULL. */
static char *
physical_rows_sql(Relation table)
{
	TupleDesc columns = RelationGetDescr(table);
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		bool is_stored =
			!column->attisdropped && (column->attgenerated == '\0' ||
									  column->attgenerated == ATTRIBUTE_GENERATED_STORED);

		appendStringInfo(&sql, "%s%s", i > 0 ? ", " : "",
						 is_stored ? quote_identifier(NameStr(column->attname))
								   : "NULL::int");
	}
	return psprintf(
		"SELECT %s FROM %s", sql.data,
		quote_qualified_identifier(get_namespace_name(RelationGetNamespace(table)),
								   RelationGetRelationName(table)));
}

/* _gather(sharded regclass) returns regclass */
Datum
join_opt_gather(PG_FUNCTION_ARGS)
{
	SPIExecuteOptions options = {0};
	Relation table;
	Oid heap;
	char *sql;

	admin_require_superuser("copy a table's rows from its shards");
	table = table_open(PG_GETARG_OID(0), ExclusiveLock);
	sql = physical_rows_sql(table);
	table_close(table, NoLock);
	heap = make_new_heap(PG_GETARG_OID(0), InvalidOid, HEAP_TABLE_AM_OID,
						 RELPERSISTENCE_PERMANENT, ExclusiveLock);
	NewRelationCreateToastTable(heap, (Datum) 0);
	options.dest = CreateTransientRelDestReceiver(heap);
	SPI_connect();
	if (SPI_execute_extended(sql, &options) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
	SPI_finish();
	PG_RETURN_OID(heap);
}

/* _take_heap(relation regclass, heap regclass) returns void */
Datum
join_opt_take_heap(PG_FUNCTION_ARGS)
{
	Oid id = PG_GETARG_OID(0);
	Relation table = open_for_change(id);
	ListCell *cell;

	/*
	 * The swap, and the building of the indexes, each replace a file that must be
	 * there.
	 */
	drop_partition_key(table);
	foreach (cell, RelationGetIndexList(table))
		set_kind(lfirst_oid(cell), RELKIND_INDEX, compat_create_storage());
	set_kind(id, RELKIND_RELATION, compat_create_storage());
	RemoveStatistics(id, 0);
	table->rd_partkey = NULL;
	table_close(table, NoLock);
	CommandCounterIncrement();

	finish_heap_swap(id, PG_GETARG_OID(1), false, false, true, true, RecentXmin,
					 ReadNextMultiXactId(), RELPERSISTENCE_PERMANENT);
	PG_RETURN_VOID();
}

/* _move_shard(shard regclass, server text) returns void; SQL cannot change the server. */
Datum
join_opt_move_shard(PG_FUNCTION_ARGS)
{
	Oid shard = PG_GETARG_OID(0);
	Oid server = get_foreign_server_oid(text_to_cstring(PG_GETARG_TEXT_PP(1)), false);
	Relation catalog;
	HeapTuple tuple;

	admin_require_superuser("move a shard");
	table_close(table_open(shard, AccessExclusiveLock), NoLock);
	changeDependencyFor(RelationRelationId, shard, ForeignServerRelationId,
						GetForeignTable(shard)->serverid, server);
	catalog = table_open(ForeignTableRelationId, RowExclusiveLock);
	tuple = SearchSysCacheCopy1(FOREIGNTABLEREL, ObjectIdGetDatum(shard));
	((Form_pg_foreign_table) GETSTRUCT(tuple))->ftserver = server;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);

	CacheInvalidateRelcacheByRelid(shard);
	CacheInvalidateRelcacheByRelid(get_partition_parent(shard, false));
	CommandCounterIncrement();
	PG_RETURN_VOID();
}
