/*
 * stock_callbacks.c
 *	  Tells the commit and the guards what postgres_fdw is about to do.
 *
 * No hook of the executor's sees the partitions to which INSERT and COPY route their
 * rows.  So we wrap postgres_fdw's handler function, through the function manager's hook,
 * and every foreign table then gets our callbacks in front of postgres_fdw's.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "fmgr.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "base/plan_tree.h"
#include "base/settings.h"
#include "catalog/keys.h"
#include "catalog/workers.h"
#include "commit/commit.h"
#include "commit/own_writes.h"
#include "commit/participants.h"
#include "executor/stock/compat.h"
#include "executor/stock/copy_rows.h"
#include "executor/stock/stock_callbacks.h"
#include "executor/stock/stock_inputs.h"
#include "executor/stock/stock_new_rows.h"
#include "executor/stock/stock_rows.h"
#include "remote/borrow.h"
#include "remote/control.h"
#include "write/as_of.h"
#include "write/deferrable.h"
#include "write/early_cursors.h"
#include "write/key_timing.h"
#include "write/onlookers.h"

static needs_fmgr_hook_type next_needs_hook;
static fmgr_hook_type next_call_hook;
static PGFunction stock_handler;
static FdwRoutine stock;

static Worker
worker_of(Relation relation, Oid user)
{
	Oid table = RelationGetRelid(relation);

	return (Worker){
		.server = GetForeignTable(table)->serverid, .user = user, .table = table};
}

static List *
parameter_types(const ForeignScanState *scan)
{
	List *types = NIL;
	ListCell *cell;

	foreach (cell, ((ForeignScan *) scan->ss.ps.plan)->fdw_exprs)
		types = lappend_oid(types, exprType(lfirst(cell)));
	return types;
}

static List *
column_types(Relation relation)
{
	TupleDesc columns = RelationGetDescr(relation);
	List *types = NIL;

	for (int i = 0; i < columns->natts; i++)
		if (!TupleDescAttr(columns, i)->attisdropped)
			types = list_append_unique_oid(types, TupleDescAttr(columns, i)->atttypid);
	return types;
}

/* Returns NULL if the table is no worker's.  The types are those of any parameters. */
static Participant *
begin_write(ResultRelInfo *target, CmdType command, Oid user, EState *estate,
			bool sends_rows, List *types)
{
	Worker worker = worker_of(target->ri_RelationDesc, user);

	if (!catalog_is_worker(worker.server))
		return NULL;
	if (command != CMD_INSERT)
		keys_note_change(worker.table, command);
	if (sends_rows)
		types = list_concat(types, column_types(target->ri_RelationDesc));
	if (join_opt_settings.enabled)
		stock_inputs_protect(&worker, types);
	if (join_opt_settings.enabled && command != CMD_INSERT)
		key_timing_require_right(worker.table);
	if (!target->ri_usesFdwDirectModify || estate->es_plannedstmt->hasModifyingCTE)
		deferrable_put_off(estate, &worker, command);
	return as_of_join(&worker, estate);
}

/*
 * Has the scan use the connection that has written to its tables; see
 * commit/own_writes.h.
 */
static void
follow_own_writes(ForeignScanState *scan, int flags)
{
	EState *estate = scan->ss.ps.state;
	Worker worker;
	Oid reader;

	if ((flags & EXEC_FLAG_EXPLAIN_ONLY) || estate->es_plannedstmt == NULL)
		return;
	worker = control_worker_of_scan(scan);
	if (!own_writes_elsewhere(&worker))
		return;
	reader = own_writes_reader(&worker, plan_tables_of_scan(scan));
	if (reader != worker.user)
		compat_scan_as(scan, reader);
}

/* The scan through which we borrow a connection belongs to no statement. */
static void
begin_scan(ForeignScanState *scan, int flags)
{
	const PlannedStmt *statement = scan->ss.ps.state->es_plannedstmt;
	Worker worker;

	follow_own_writes(scan, flags);
	stock.BeginForeignScan(scan, flags);
	if ((flags & EXEC_FLAG_EXPLAIN_ONLY) || statement == NULL ||
		!catalog_is_worker(((ForeignScan *) scan->ss.ps.plan)->fs_server))
		return;
	worker = control_worker_of_scan(scan);
	borrow_note_scan(scan);
	if (join_opt_settings.enabled)
	{
		stock_inputs_protect(&worker, parameter_types(scan));
		as_of_add_scan(scan);
		key_timing_add_scan(scan);
	}

	/* A scan that locks rows writes nothing, but can be part of a deadlock. */
	if (statement->rowMarks != NIL)
		(void) commit_join(&worker);
}

static TupleTableSlot *
next_row(ForeignScanState *scan)
{
	early_cursors_check(scan);
	return stock.IterateForeignScan(scan);
}

static void
request_row(AsyncRequest *request)
{
	early_cursors_check(castNode(ForeignScanState, request->requestee));
	stock.ForeignAsyncRequest(request);
}

static bool
moves_rows(const ModifyTable *write)
{
	return write->operation != CMD_DELETE || write->returningLists != NIL;
}

static void
begin_modify(ModifyTableState *write, ResultRelInfo *target, List *plan, int number,
			 int flags)
{
	Worker worker =
		worker_of(target->ri_RelationDesc, compat_writing_user(target, write->ps.state));
	Oid user = worker.user;

	if (!(flags & EXEC_FLAG_EXPLAIN_ONLY) && write->operation != CMD_INSERT)
		user = own_writes_reader(&worker, list_make1_oid(worker.table));
	if (user != worker.user)
		compat_write_as(target, write->ps.state, user);
	stock.BeginForeignModify(write, target, plan, number, flags);
	if (user != worker.user)
		compat_write_as(target, write->ps.state, worker.user);
	if (!(flags & EXEC_FLAG_EXPLAIN_ONLY))
		(void) begin_write(target, write->operation, user, write->ps.state,
						   moves_rows((ModifyTable *) write->ps.plan), NIL);
}

static void
begin_direct_modify(ForeignScanState *scan, int flags)
{
	EState *estate = scan->ss.ps.state;
	CmdType command = ((ForeignScan *) scan->ss.ps.plan)->operation;
	Worker worker;
	ListCell *cell;

	follow_own_writes(scan, flags);
	stock.BeginDirectModify(scan, flags);
	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;
	worker = control_worker_of_scan(scan);
	if (join_opt_settings.enabled && catalog_is_worker(worker.server))
	{
		as_of_add_workers(estate, list_make1(&worker));
		foreach (cell, plan_tables_of_scan(scan))
			key_timing_require_right(lfirst_oid(cell));
	}
	(void) begin_write(scan->resultRelInfo, command, worker.user, estate,
					   command != CMD_DELETE || estate->es_plannedstmt->hasReturning ||
						   estate->es_plannedstmt->hasModifyingCTE,
					   parameter_types(scan));
}

/* The command is sent for the first row. */
static TupleTableSlot *
next_direct_row(ForeignScanState *scan)
{
	ListCell *cell;

	foreach (cell, TTS_EMPTY(scan->ss.ss_ScanTupleSlot) ? plan_tables_of_scan(scan) : NIL)
		as_of_require_alone(scan->ss.ps.state, lfirst_oid(cell));
	return stock.IterateDirectModify(scan);
}

/* A partition is begun for its first row, so a long COPY is refused early. */
static void
begin_insert(ModifyTableState *write, ResultRelInfo *target)
{
	/* Only COPY has no plan. */
	bool is_copy = write->ps.plan == NULL && join_opt_settings.enabled;
	Participant *participant;

	stock.BeginForeignInsert(write, target);
	if (is_copy && table_calls_stable_function(
					   RelationGetRelid(write->resultRelInfo->ri_RelationDesc), true))
		as_of_expect_stable_function(write->ps.state);
	participant =
		begin_write(target, CMD_INSERT, compat_writing_user(target, write->ps.state),
					write->ps.state, true, NIL);
	if (participant == NULL)
		return;
	participant_will_write(participant);
	commit_check_writers();
	if (is_copy)
		copy_rows_begin(write, target, worker_of(target->ri_RelationDesc, InvalidOid));
}

/* Joining first lets the watcher see a TRUNCATE that waits for its locks. */
static void
truncate_tables(List *relations, DropBehavior behavior, bool restarts_sequences)
{
	ListCell *cell;

	foreach (cell, relations)
	{
		Worker worker = worker_of(lfirst(cell), InvalidOid);

		if (!catalog_is_worker(worker.server))
			continue;
		(void) borrow_connection(&worker);
		participant_will_write(commit_join(&worker));
	}
	stock.ExecForeignTruncate(relations, behavior, restarts_sequences);
}

static Datum
handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = (FdwRoutine *) DatumGetPointer(stock_handler(fcinfo));

	stock = *routine;
	routine->BeginForeignScan = begin_scan;
	routine->BeginForeignModify = begin_modify;
	routine->BeginDirectModify = begin_direct_modify;
	routine->BeginForeignInsert = begin_insert;
	routine->IterateForeignScan = next_row;
	routine->ForeignAsyncRequest = request_row;
	routine->IterateDirectModify = next_direct_row;
	routine->RefetchForeignRow = stock_rows_lock;
	routine->ExecForeignTruncate = truncate_tables;
	stock_new_rows_wrap(routine);
	return PointerGetDatum(routine);
}

static bool
needs_call_hook(Oid function)
{
	return control_is_postgres_fdw_handler(function) ||
		   (next_needs_hook && next_needs_hook(function));
}

static void
on_call(FmgrHookEventType event, FmgrInfo *function, Datum *state)
{
	if (event == FHET_START && function->fn_addr != handler &&
		control_is_postgres_fdw_handler(function->fn_oid))
	{
		stock_handler = function->fn_addr;
		function->fn_addr = handler;
	}
	if (next_call_hook != NULL)
		next_call_hook(event, function, state);
}

void
stock_callbacks_init(void)
{
	next_needs_hook = needs_fmgr_hook;
	needs_fmgr_hook = needs_call_hook;
	next_call_hook = fmgr_hook;
	fmgr_hook = on_call;

	/* If postgres_fdw has been used already, its callbacks are in the relation cache. */
	if (OidIsValid(MyDatabaseId) &&
		GetConfigOptionByName("postgres_fdw.application_name", NULL, true) != NULL)
		InvalidateSystemCaches();
}
