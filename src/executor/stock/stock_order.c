/*
 * stock_order.c
 *	  Keeps a statement from reading what it writes through postgres_fdw.
 *
 * A scan's cursor sees all that was written before it was declared, and it is declared
 * only for the scan's first row, and again for each rescan.  So INSERT ... SELECT would
 * find its own rows in the later shards.
 *
 * A write therefore reads its source to the end before it changes a row.  Other parts of
 * the statement may need the rows that it returns, and cannot finish first.  Their scans
 * declare their cursors at once, and repeat a scan from a copy.  The planner has seen to
 * it that these send no value which is known only later; see attempt_holds_reads().
 *
 * A volatile function in the source must see the rows written so far, so such a write
 * cannot read ahead.  It has the workers set its scans back instead.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "base/plan_tree.h"
#include "base/roll.h"
#include "catalog/keys.h"
#include "catalog/tables.h"
#include "catalog/workers.h"
#include "executor/stock/stock_order.h"
#include "executor/stock/stock_repeats.h"
#include "executor/stock/stock_rows.h"
#include "write/as_of.h"
#include "write/onlookers.h"

typedef struct Source
{
	RollEntry entry;
	ExecProcNodeMtd next_row;
	bool reads_ahead;
	Tuplestorestate *rows; /* NULL until the first is asked for */
	TupleTableSlot *stored;
	TupleTableSlot *row; /* of the kind that the write expects of this plan */
	Repeats *repeats;	 /* or NULL */
} Source;

typedef struct HeldScan
{
	FdwRoutine routine; /* first, as the executor has a pointer to it */
	const FdwRoutine *stock;
	Tuplestorestate *rows; /* each as its ctid and its bytes */
	TupleTableSlot *stored;
} HeldScan;

static RollEntry *sources = NULL;

/* A write always reads to the end, and never again. */
static TupleTableSlot *
read_ahead(Source *source, PlanState *plan)
{
	if (source->rows == NULL)
	{
		source->rows = tuplestore_begin_heap(false, false, work_mem);
		for (TupleTableSlot *row; row = source->next_row(plan), !TupIsNull(row);)
			tuplestore_puttupleslot(source->rows, row);
	}
	if (tuplestore_gettupleslot(source->rows, true, false, source->stored))
		return ExecCopySlot(source->row, source->stored);
	tuplestore_end(source->rows);
	return NULL;
}

static TupleTableSlot *
next_of_source(PlanState *plan)
{
	Source *source = roll_find(sources, plan);
	TupleTableSlot *row;

	while (row = source->reads_ahead ? read_ahead(source, plan) : source->next_row(plan),
		   !TupIsNull(row))
	{
		MemoryContext caller =
			MemoryContextSwitchTo(GetPerTupleMemoryContext(plan->state));
		bool is_wanted =
			source->repeats == NULL || !stock_repeats_is_done(source->repeats, row);

		MemoryContextSwitchTo(caller);
		if (is_wanted)
			return row;
		ResetPerTupleExprContext(plan->state);
	}
	return NULL;
}

static void
wrap_source(PlanState *plan, Repeats *repeats, bool reads_ahead)
{
	Source *source = roll_add(&sources, plan, CurrentMemoryContext, sizeof(Source));
	TupleDesc columns = ExecGetResultType(plan);

	*source = (Source){
		.entry = source->entry,
		.repeats = repeats,
		.reads_ahead = reads_ahead,
		.next_row = plan->ExecProcNodeReal,
		.stored = ExecInitExtraTupleSlot(plan->state, columns, &TTSOpsMinimalTuple),
		.row = ExecInitExtraTupleSlot(plan->state, columns,
									  ExecGetResultSlotOps(plan, NULL))};
	ExecSetExecProcNode(plan, next_of_source);
}

static TupleTableSlot *
fetch_and_keep(ForeignScanState *scan)
{
	HeldScan *held = (HeldScan *) scan->fdwroutine;
	TupleTableSlot *row = held->stock->IterateForeignScan(scan);
	HeapTuple tuple;

	if (TupIsNull(row))
		return row;
	tuple = ExecFetchSlotHeapTuple(row, false, NULL);
	tuplestore_putvalues(held->rows, held->stored->tts_tupleDescriptor,
						 (Datum[]){PointerGetDatum(&tuple->t_self),
								   PointerGetDatum(cstring_to_text_with_len(
									   (char *) tuple->t_data, (int) tuple->t_len))},
						 (bool[]){false, false});
	return row;
}

static TupleTableSlot *
next_of_held_scan(ForeignScanState *scan)
{
	HeldScan *held = (HeldScan *) scan->fdwroutine;
	HeapTupleData tuple = {0};
	text *bytes;

	if (tuplestore_ateof(held->rows) ||
		!tuplestore_gettupleslot(held->rows, true, true, held->stored))
		return fetch_and_keep(scan);
	slot_getallattrs(held->stored);
	bytes = DatumGetTextPP(held->stored->tts_values[1]);
	tuple.t_self = *(ItemPointer) DatumGetPointer(held->stored->tts_values[0]);
	tuple.t_len = VARSIZE_ANY_EXHDR(bytes);
	tuple.t_data = (HeapTupleHeader) VARDATA_ANY(bytes);
	ExecStoreHeapTuple(heap_copytuple(&tuple), scan->ss.ss_ScanTupleSlot, false);
	ExecClearTuple(held->stored);
	return scan->ss.ss_ScanTupleSlot;
}

static void
rescan_held_scan(ForeignScanState *scan)
{
	tuplestore_rescan(((HeldScan *) scan->fdwroutine)->rows);
}

static void
end_held_scan(ForeignScanState *scan)
{
	HeldScan *held = (HeldScan *) scan->fdwroutine;

	tuplestore_end(held->rows);
	held->stock->EndForeignScan(scan);
}

static void
hold_scan(ForeignScanState *scan)
{
	HeldScan *held = palloc(sizeof(HeldScan));
	TupleDesc columns = CreateTemplateTupleDesc(2);

	TupleDescInitEntry(columns, 1, NULL, TIDOID, -1, 0);
	TupleDescInitEntry(columns, 2, NULL, BYTEAOID, -1, 0);
	*held = (HeldScan){
		*scan->fdwroutine, scan->fdwroutine,
		tuplestore_begin_heap(false, false, work_mem),
		ExecInitExtraTupleSlot(scan->ss.ps.state, columns, &TTSOpsMinimalTuple)};
	held->routine.IterateForeignScan = next_of_held_scan;
	held->routine.ReScanForeignScan = rescan_held_scan;
	held->routine.EndForeignScan = end_held_scan;
	scan->fdwroutine = &held->routine;
	(void) fetch_and_keep(scan);
}

static bool
hold_scans(PlanState *node, void *trees)
{
	ForeignScanState *scan = (ForeignScanState *) node;
	const ForeignScan *plan = (ForeignScan *) node->plan;

	if (IsA(node, ForeignScanState) && plan->operation == CMD_SELECT &&
		plan->scan.scanrelid != 0 && !node->async_capable &&
		scan->fdwroutine->IterateForeignScan != next_of_held_scan &&
		!plan_reads_plan_value((Node *) plan->fdw_exprs) &&
		catalog_is_worker(plan->fs_server) &&
		list_member_oid(trees,
						catalog_tree_of(RelationGetRelid(scan->ss.ss_currentRelation))))
		hold_scan(scan);
	return planstate_tree_walker(node, hold_scans, trees);
}

/* The entries of a target, and of its partitions, have a stronger lock. */
static bool
is_read(const PlannedStmt *statement, List *trees)
{
	ListCell *cell;

	foreach (cell, statement->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->relkind == RELKIND_FOREIGN_TABLE &&
			entry->rellockmode < RowExclusiveLock &&
			list_member_oid(trees, catalog_tree_of(entry->relid)))
			return true;
	}
	return false;
}

static bool
may_rescan_target(const ModifyTable *write)
{
	ListCell *cell;

	foreach (cell, write->operation == CMD_UPDATE
					   ? plan_nodes(list_make1(outerPlan(write)))
					   : NIL)
		if (IsA(lfirst(cell), NestLoop))
			return true;
	return false;
}

/* An INSERT joins each worker when it has a row for it.  The others have done so. */
static void
set_scans_back(ModifyTableState *write)
{
	EState *estate = write->ps.state;

	as_of_hide_own_writes(estate);
	for (int i = 0; i < write->mt_nrels; i++)
		if (write->resultRelInfo[i].ri_FdwRoutine != NULL)
		{
			Worker worker = stock_rows_writer(&write->resultRelInfo[i], estate);

			if (catalog_is_worker(worker.server))
				(void) as_of_join(&worker, estate);
		}
}

void
stock_order_reads_first(QueryDesc *query)
{
	const PlannedStmt *statement = query->plannedstmt;
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	bool has_other_parts = statement->subplans != NIL &&
						   (statement->hasModifyingCTE || statement->hasReturning);
	List *trees = NIL;
	ListCell *cell;

	foreach (cell, lcons(query->planstate, list_copy(query->estate->es_auxmodifytables)))
	{
		const ModifyTable *write = (ModifyTable *) ((PlanState *) lfirst(cell))->plan;
		Repeats *repeats;
		List *written;
		Bitmapset *assigned;
		List *reached;
		Oid table;
		bool may_see_itself;

		if (!IsA(write, ModifyTable))
			continue;
		table = rt_fetch(write->nominalRelation, statement->rtable)->relid;
		if (get_rel_relkind(table) == RELKIND_RELATION &&
			!get_rel_relispartition(table) && !has_subclass(table))
			continue;

		/* Under inheritance each child counts as a tree of its own. */
		written = get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE ||
						  get_rel_relispartition(table)
					  ? list_make1_oid(catalog_tree_of(table))
					  : find_all_inheritors(table, NoLock, NULL);
		assigned = keys_assigned(ExecGetUpdatedCols(
			((ModifyTableState *) lfirst(cell))->rootResultRelInfo, query->estate));
		reached = keys_reach_of_write(table, write->operation == CMD_DELETE, assigned);
		if (has_other_parts)
			trees = list_concat(
				list_concat(trees, written),
				keys_reach_at_most(table, write->operation == CMD_DELETE, assigned));

		repeats = stock_repeats_begin(lfirst(cell),
									  list_member_oid(reached, linitial_oid(written)));

		/* What is sent whole reads and writes in one command. */
		if (write->fdwDirectModifyPlans != NULL)
			continue;
		may_see_itself =
			reached != NIL || is_read(statement, written) || may_rescan_target(write);
		if (!volatile_function_may_look(statement) &&
			(may_see_itself || stable_function_may_look(statement)))
			wrap_source(outerPlanState(lfirst(cell)), repeats, true);
		else if (repeats != NULL)
			wrap_source(outerPlanState(lfirst(cell)), repeats, false);
		if (volatile_function_may_look(statement) && may_see_itself)
			set_scans_back(lfirst(cell));
	}
	if (trees != NIL)
		(void) hold_scans(query->planstate, trees);
	MemoryContextSwitchTo(caller);
}
