/*
 * stock_rows.c
 *	  Locks one row of a shard, or looks at its header, at the price of a round trip.
 *
 * This uses the connection that fetched the row, under whose snapshot its ctid holds.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/heap.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "base/row_locks.h"
#include "commit/own_writes.h"
#include "deparse/sql_text.h"
#include "executor/stock/stock_rows.h"
#include "remote/round.h"

PG_FUNCTION_INFO_V1(join_opt_row_header);

static char *
row_sql(const char *value, Oid shard, Datum ctid)
{
	return psprintf("SELECT %s FROM %s WHERE ctid = '%s'", value, sql_shard_name(shard),
					DatumGetCString(DirectFunctionCall1(tidout, ctid)));
}

Worker
stock_rows_writer(ResultRelInfo *target, EState *estate)
{
	Oid shard = RelationGetRelid(target->ri_RelationDesc);
	Worker worker = {GetForeignTable(shard)->serverid,
					 compat_writing_user(target, estate), shard};

	worker.user = own_writes_reader(&worker, list_make1_oid(shard));
	return worker;
}

bool
stock_rows_is_unchanged(ResultRelInfo *target, EState *estate, ItemPointer ctid)
{
	Worker worker = stock_rows_writer(target, estate);
	Statement read = {.worker = &worker,
					  .sql = row_sql("1", worker.table, PointerGetDatum(ctid))};

	round_run(list_make1(&read));
	return read.result != NULL;
}

static bool
is_concurrent_change(const RemoteError *error)
{
	return error->sqlstate == ERRCODE_T_R_SERIALIZATION_FAILURE;
}

void
stock_rows_lock(EState *estate, ExecRowMark *mark, Datum ctid, TupleTableSlot *slot,
				bool *was_updated)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext memory =
		AllocSetContextCreate(caller, "join_opt row lock", ALLOCSET_SMALL_SIZES);
	Worker worker = {.table = mark->relid};
	Statement lock = {.worker = &worker, .form = FORM_SCRIPT};

	MemoryContextSwitchTo(memory);
	worker.server = GetForeignTable(mark->relid)->serverid;
	(void) compat_is_checked(estate->es_plannedstmt, exec_rt_fetch(mark->prti, estate),
							 &worker.user);
	worker.user = own_writes_reader(&worker, list_make1_oid(worker.table));
	lock.sql = psprintf("%s%s", row_sql("1", mark->relid, ctid),
						row_lock_sql(mark->strength, mark->waitPolicy));

	/*
	 * The worker is at REPEATABLE READ, so it fails for a row that has changed since its
	 * snapshot.  Somebody has held that row's lock meanwhile, which is reason to skip it.
	 */
	if (mark->waitPolicy == LockWaitSkip && !IsolationUsesXactSnapshot())
	{
		lock.sql = psprintf("SAVEPOINT row_lock; %s; RELEASE row_lock", lock.sql);
		lock.forgives = is_concurrent_change;
		lock.undo_sql = "ROLLBACK TO row_lock; RELEASE row_lock";
	}
	round_run(list_make1(&lock));
	MemoryContextSwitchTo(caller);

	/*
	 * An empty slot means that the row is skipped.  Nothing reads the values of a full
	 * one.
	 */
	if (lock.result != NULL)
		ExecStoreAllNullTuple(slot);
	else
		ExecClearTuple(slot);
	*was_updated = false;
	MemoryContextDelete(memory);
}

/* _row_header(role oid, attribute int2, shard oid, ctid tid) returns xid */
Datum
join_opt_row_header(PG_FUNCTION_ARGS)
{
	const FuncExpr *call = (FuncExpr *) fcinfo->flinfo->fn_expr;
	Worker worker = {.user = PG_GETARG_OID(0), .table = PG_GETARG_OID(2)};
	Statement read = {.worker = &worker};
	const char *column;

	/* Only managed/system_columns.c makes such a call.  Others could choose the role. */
	if (call == NULL || !IsA(call, FuncExpr) || call->funcformat != COERCE_SQL_SYNTAX)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("join_opt._row_header() cannot be called directly"));
	column = NameStr(SystemAttributeDefinition(PG_GETARG_INT16(1))->attname);
	worker.server = GetForeignTable(worker.table)->serverid;
	worker.user = own_writes_reader(&worker, list_make1_oid(worker.table));

	/* A hand-made shard may have partitions or children, among which a ctid repeats. */
	read.sql = row_sql(
		psprintf("CASE WHEN bool_and(tableoid = %s::regclass) THEN min(%s::text) END",
				 quote_literal_cstr(sql_shard_name(worker.table)), column),
		worker.table, PG_GETARG_DATUM(3));
	round_run(list_make1(&read));
	if (read.result == NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot read %s of this row of \"%s\"", column,
				   get_rel_name(worker.table)),
			errdetail(
				"The transaction has changed it since it read it, or the worker's table has partitions or children."),
			errhint("Read it in a statement of its own, or on the worker."));
	return DirectFunctionCall1(xidin, CStringGetDatum(text_to_cstring(read.result)));
}
