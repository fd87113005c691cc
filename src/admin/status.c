/*
 * status.c
 *	  Each shard's size on its worker, for join_opt.table_statistics and advise().
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/subtransaction.h"
#include "catalog/workers.h"
#include "planner/estimates/choose.h"
#include "remote/control.h"
#include "statistics/fetch.h"

PG_FUNCTION_INFO_V1(join_opt_shard_sizes);

static double
recorded_rows(Oid table)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
	double rows = ((Form_pg_class) GETSTRUCT(tuple))->reltuples;

	ReleaseSysCache(tuple);
	return rows;
}

static void
fetch(void *shards)
{
	fetch_sizes(shards);
}

/*
 * Asks one server at a time, so that one which is down leaves only its own shards
 * unknown.
 */
static void
fetch_what_answers(List *shards)
{
	List *asked = list_make1_oid(InvalidOid);
	ListCell *cell;
	ListCell *other;

	foreach (cell, shards)
	{
		Oid mapping = ((ShardFacts *) lfirst(cell))->mapping;
		List *round = NIL;

		if (list_member_oid(asked, mapping) ||
			!catalog_is_worker(((ShardFacts *) lfirst(cell))->worker.server))
			continue;
		asked = lappend_oid(asked, mapping);
		foreach (other, shards)
			if (((ShardFacts *) lfirst(other))->mapping == mapping)
				round = lappend(round, lfirst(other));
		(void) subtransaction_try(fetch, round);
	}
}

static void
add_row(ReturnSetInfo *result, const ShardFacts *shard)
{
	bool is_counted = shard->has_size && shard->uncounted_pages == 0;
	double recorded = recorded_rows(shard->worker.table);
	Datum values[] = {ObjectIdGetDatum(shard->worker.server), Float8GetDatum(shard->rows),
					  Float8GetDatum(shard->pages * BLCKSZ), BoolGetDatum(recorded < 0),
					  BoolGetDatum(statistics_are_stale(recorded, shard->rows))};
	bool nulls[] = {false, !is_counted, !shard->has_size, false, !is_counted};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* _shard_sizes(relation regclass) returns table (server, rows, bytes, missing, stale) */
Datum
join_opt_shard_sizes(PG_FUNCTION_ARGS)
{
	Oid root = PG_GETARG_OID(0);
	List *shards = NIL;
	List *tables;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if (get_rel_name(root) == NULL ||
		pg_class_aclcheck(root, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		return (Datum) 0;
	LockRelationOid(root, AccessShareLock);
	if (get_rel_name(root) == NULL)
		return (Datum) 0;

	tables = find_all_inheritors(root, AccessShareLock, NULL);
	foreach (cell, tables)
	{
		Worker worker = {.table = lfirst_oid(cell)};

		if (get_rel_relkind(worker.table) != RELKIND_FOREIGN_TABLE)
			continue;
		worker.server = GetForeignTable(worker.table)->serverid;
		if (control_is_postgres_fdw(worker.server))
			shards = lappend(
				shards,
				fetch_new_facts(worker, fetch_find_mapping(worker.server, GetUserId())));
	}
	fetch_what_answers(shards);
	foreach (cell, shards)
		add_row((ReturnSetInfo *) fcinfo->resultinfo, lfirst(cell));
	return (Datum) 0;
}
