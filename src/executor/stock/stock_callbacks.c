/*
 * stock_callbacks.c
 *	  Tells the commit and the guards what postgres_fdw is about to do.
 *
 * No hook of the executor's sees the partitions to which INSERT and COPY route their
 * rows.  So we wrap postgres_fdw's handler function, through the function manager's hook,
 * and every foreign table then gets our callbacks in front of postgres_fdw's.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "base/settings.h"
#include "catalog/checks.h"
#include "catalog/workers.h"
#include "commit/commit.h"
#include "commit/own_writes.h"
#include "commit/participants.h"
#include "executor/stock/compat.h"
#include "executor/stock/copy_rows.h"
#include "executor/stock/stock_callbacks.h"
#include "executor/stock/stock_inputs.h"
#include "executor/stock/stock_rows.h"
#include "remote/borrow.h"
#include "remote/control.h"
#include "write/as_of.h"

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
begin_write(ResultRelInfo *target, Oid user, EState *estate, bool sends_rows, List *types)
{
	Worker worker = worker_of(target->ri_RelationDesc, user);

	if (!catalog_is_worker(worker.server))
		return NULL;
	if (sends_rows)
		types = list_concat(types, column_types(target->ri_RelationDesc));
	if (join_opt_settings.enabled)
		stock_inputs_protect(&worker, types);
	return as_of_join(&worker, estate);
}

/* Has the scan use the connection that has written to its tables; see
 * commit/own_writes.h. */
static void
follow_own_writes(ForeignScanState *scan, int flags)
{
	EState *estate = scan->ss.ps.state;
	ForeignScan *plan = (ForeignScan *) scan->ss.ps.plan;
	List *tables = NIL;
	Worker worker;
	Oid reader;

	if ((flags & EXEC_FLAG_EXPLAIN_ONLY) || estate->es_plannedstmt == NULL)
		return;
	worker = control_worker_of_scan(scan);
	if (!own_writes_elsewhere(&worker))
		return;
	foreach_member (relation, plan->fs_relids)
		if (exec_rt_fetch(relation, estate)->rtekind == RTE_RELATION)
			tables = lappend_oid(tables, exec_rt_fetch(relation, estate)->relid);
	reader = own_writes_reader(&worker, tables);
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
	}

	/* A scan that locks rows writes nothing, but can be part of a deadlock. */
	if (statement->rowMarks != NIL)
		(void) commit_join(&worker);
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
		(void) begin_write(target, user, write->ps.state,
						   moves_rows((ModifyTable *) write->ps.plan), NIL);
}

static void
begin_direct_modify(ForeignScanState *scan, int flags)
{
	EState *estate = scan->ss.ps.state;

	follow_own_writes(scan, flags);
	stock.BeginDirectModify(scan, flags);
	if (!(flags & EXEC_FLAG_EXPLAIN_ONLY))
		(void) begin_write(scan->resultRelInfo, control_worker_of_scan(scan).user, estate,
						   ((ForeignScan *) scan->ss.ps.plan)->operation != CMD_DELETE ||
							   estate->es_plannedstmt->hasReturning ||
							   estate->es_plannedstmt->hasModifyingCTE,
						   parameter_types(scan));
}

/* A partition is begun for its first row, so a long COPY is refused early. */
static void
begin_insert(ModifyTableState *write, ResultRelInfo *target)
{
	Participant *participant;

	stock.BeginForeignInsert(write, target);
	participant = begin_write(target, compat_writing_user(target, write->ps.state),
							  write->ps.state, true, NIL);
	if (participant == NULL)
		return;
	participant_will_write(participant);
	commit_check_writers();

	/* Only COPY has no plan. */
	if (write->ps.plan == NULL && join_opt_settings.enabled)
		copy_rows_begin(write, target, worker_of(target->ri_RelationDesc, InvalidOid));
}

/* PostgreSQL checks a new row against the policies only if it stores the row itself. */
static void
check_policies(WCOKind kind, EState *estate, ResultRelInfo *target, TupleTableSlot *row)
{
	if (target->ri_WithCheckOptions != NIL &&
		catalog_is_worker(worker_of(target->ri_RelationDesc, InvalidOid).server))
		ExecWithCheckOptions(kind, target, row, estate);
}

/* It leaves constraints to the worker too, whose clock and session are not ours. */
static void
check_constraints(EState *estate, ResultRelInfo *target, TupleTableSlot **rows, int count)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	bool is_needed = catalog_unsteady_check(target->ri_RelationDesc) != NULL;

	MemoryContextSwitchTo(caller);
	for (int i = 0; is_needed && i < count; i++)
		ExecConstraints(target, rows[i], estate);
}

/* The new rows of an UPDATE that is sent whole would never come here to be checked. */
static bool
plan_direct_modify(PlannerInfo *root, ModifyTable *plan, Index relation, int subplan)
{
	Relation shard = table_open(planner_rt_fetch(relation, root)->relid, NoLock);
	bool needs_rows =
		plan->operation == CMD_UPDATE && catalog_unsteady_check(shard) != NULL;

	table_close(shard, NoLock);
	return !needs_rows && stock.PlanDirectModify(root, plan, relation, subplan);
}

static TupleTableSlot **
insert_rows(EState *estate, ResultRelInfo *target, TupleTableSlot **rows,
			TupleTableSlot **sources, int *count)
{
	check_constraints(estate, target, rows, *count);
	return stock.ExecForeignBatchInsert(estate, target, rows, sources, count);
}

static bool
reads_ctid(Node *node, void *unused)
{
	return node != NULL && ((IsA(node, Var) && ((Var *) node)->varattno ==
												   SelfItemPointerAttributeNumber) ||
							expression_tree_walker(node, reads_ctid, NULL));
}

/* The row may also be one that an UPDATE has moved out of a local partition. */
static TupleTableSlot *
insert_row(EState *estate, ResultRelInfo *target, TupleTableSlot *row,
		   TupleTableSlot *source)
{
	check_policies(WCO_RLS_INSERT_CHECK, estate, target, row);
	check_policies(WCO_RLS_UPDATE_CHECK, estate, target, row);
	check_constraints(estate, target, &row, 1);

	/* The returned row replaces this one, and only a heap tuple's slot keeps its ctid. */
	if (!TTS_IS_HEAPTUPLE(row) && reads_ctid((Node *) target->ri_returningList, NULL))
		row = ExecCopySlot(ExecGetReturningSlot(estate, target), row);
	return stock.ExecForeignInsert(estate, target, row, source);
}

/* No move could take a row out of the partition that the UPDATE names. */
static void
check_named_partition(EState *estate, ResultRelInfo *target, TupleTableSlot *row)
{
	ResultRelInfo *named = target->ri_RootResultRelInfo;
	TupleConversionMap *map;

	if (named == NULL || !named->ri_RelationDesc->rd_rel->relispartition)
		return;
	map = ExecGetChildToRootMap(target);
	if (map != NULL)
		row = execute_attr_map_slot(map->attrMap, row,
									MakeTupleTableSlot(map->outdesc, &TTSOpsVirtual));
	(void) ExecPartitionCheck(named, row, estate, true);
}

/* postgres_fdw would leave a row with a new key in a shard where no query finds it. */
static TupleTableSlot *
update_row(EState *estate, ResultRelInfo *target, TupleTableSlot *row,
		   TupleTableSlot *source)
{
	Relation shard = target->ri_RelationDesc;

	check_policies(WCO_RLS_UPDATE_CHECK, estate, target, row);
	if (join_opt_settings.enabled && shard->rd_rel->relispartition &&
		!ExecPartitionCheck(target, row, estate, false) &&
		catalog_is_worker(worker_of(shard, InvalidOid).server))
	{
		check_named_partition(estate, target, row);
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot move a row out of shard \"%s\"",
				   RelationGetRelationName(shard)),
			errdetail("This UPDATE runs through postgres_fdw, which cannot move rows."),
			errhint(
				"join_opt.advise() tells why. Or insert the new row and delete the old one."));
	}
	check_constraints(estate, target, &row, 1);
	return stock.ExecForeignUpdate(estate, target, row, source);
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
	routine->PlanDirectModify = plan_direct_modify;
	routine->BeginForeignScan = begin_scan;
	routine->BeginForeignModify = begin_modify;
	routine->BeginDirectModify = begin_direct_modify;
	routine->BeginForeignInsert = begin_insert;
	routine->ExecForeignInsert = insert_row;
	routine->ExecForeignBatchInsert = insert_rows;
	routine->ExecForeignUpdate = update_row;
	routine->RefetchForeignRow = stock_rows_lock;
	routine->ExecForeignTruncate = truncate_tables;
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
