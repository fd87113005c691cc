/*
 * early_cursors.c
 *	  Keeps a running scan of a plain worker from seeing later writes, or else stops it.
 *
 * Only the extension can set a snapshot back, but a cursor keeps the one that it was
 * declared with.  So before a write we declare the cursors that postgres_fdw has not come
 * to yet.  That reads and locks nothing.  A scan that needs another cursor afterwards, as
 * a repeated one does, cannot get the old rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "foreign/foreign.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "base/plan_tree.h"
#include "base/roll.h"
#include "base/text_modes.h"
#include "remote/borrow.h"
#include "remote/control.h"
#include "remote/round.h"
#include "write/early_cursors.h"

typedef struct Protected
{
	RollEntry entry;
	ForeignScanState *scan;
	Oid table;
	int level;		  /* the subtransaction of the write, or 0 once that is undone */
	bool is_unopened; /* we have declared its cursor, and nothing has been fetched */
} Protected;

static RollEntry *protected_scans = NULL;

/* A rollback to a savepoint takes our cursor away, along with the need for it. */
static void
on_subtransaction(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
				  void *unused)
{
	int level = GetCurrentTransactionNestLevel();

	foreach_record (Protected, entry, protected_scans)
	{
		if (entry->level >= level && event == SUBXACT_EVENT_COMMIT_SUB)
			entry->level = level - 1;
		else if (entry->level >= level && event == SUBXACT_EVENT_ABORT_SUB)
		{
			if (entry->is_unopened)
				borrow_set_cursor(entry->scan, false);
			entry->is_unopened = false;
			entry->level = 0;
		}
	}
}

static Protected *
add_protected(ForeignScanState *scan)
{
	static bool is_registered = false;
	Protected *entry = roll_add(&protected_scans, scan, scan->ss.ps.state->es_query_cxt,
								sizeof(Protected));

	if (!is_registered)
		RegisterSubXactCallback(on_subtransaction, NULL);
	is_registered = true;
	entry->scan = scan;
	return entry;
}

static void
declare_cursor(ForeignScanState *scan)
{
	Worker worker = control_worker_of_scan(scan);
	Statement declare = {.worker = &worker, .sql = borrow_cursor_sql(scan)};
	ListCell *cell;

	foreach (cell, borrow_parameters(scan))
	{
		ExprState *parameter = lfirst(cell);
		bool is_null;
		Datum value =
			ExecEvalExprSwitchContext(parameter, scan->ss.ps.ps_ExprContext, &is_null);
		int styles = text_modes_set(MODES_OF_FDW);
		Oid output;
		bool is_varlena;

		getTypeOutputInfo(exprType((Node *) parameter->expr), &output, &is_varlena);
		declare.arguments = lappend(
			declare.arguments,
			is_null ? NULL : cstring_to_text(OidOutputFunctionCall(output, value)));
		AtEOXact_GUC(true, styles);
	}
	round_run(list_make1(&declare));
	borrow_set_cursor(scan, true);
}

void
early_cursors_protect(ForeignScanState *scan, Oid table)
{
	Protected *entry = roll_find(protected_scans, scan);

	if (entry == NULL)
		entry = add_protected(scan);
	if (entry->level > 0)
		return;
	if (!borrow_has_cursor(scan) &&
		!plan_reads_plan_value((Node *) ((ForeignScan *) scan->ss.ps.plan)->fdw_exprs))
	{
		declare_cursor(scan);
		entry->is_unopened = true;
	}
	entry->table = table;
	entry->level = GetCurrentTransactionNestLevel();
}

void
early_cursors_check(const ForeignScanState *scan)
{
	Protected *entry = roll_find(protected_scans, scan);

	if (entry == NULL || entry->level == 0)
		return;
	if (!borrow_has_cursor(scan))
		early_cursors_refuse(entry->table, ((ForeignScan *) scan->ss.ps.plan)->fs_server);
	entry->is_unopened = false;
}

void
early_cursors_refuse(Oid table, Oid server)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("cannot read \"%s\" as it was when this query began", get_rel_name(table)),
		errdetail(
			"The transaction has written to it since, and server \"%s\" is used without the join_opt extension.",
			GetForeignServer(server)->servername),
		errhint("Install the extension there, or read all the rows before writing."));
}
