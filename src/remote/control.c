/*
 * control.c
 *	  Runs our SQL through postgres_fdw, as an asynchronous Append of ForeignScans.
 *
 * postgres_fdw does not export its connections, so a plan is the only way in.  This
 * is the one file that knows the layout of that plan's fdw_private.
 *
 * Each round is initialized afresh.  postgres_fdw then opens its savepoints up to the
 * current level, so an abort at that level cancels the round, and the workers drop
 * what it spooled.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "remote/control.h"

/* With more than the one row there is, postgres_fdw sees the end without asking. */
#define FETCH_SIZE 2

bool
control_is_postgres_fdw(Oid server)
{
	Oid handler = GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwhandler;
	char *module;
	char *function;

	if (!OidIsValid(handler))
		return false;
	fmgr_symbol(handler, &module, &function);
	return module != NULL && strcmp(function, "postgres_fdw_handler") == 0;
}

char *
worker_name(const Worker *worker)
{
	return GetForeignServer(worker->server)->servername;
}

Oid
worker_user(const Worker *worker)
{
	return OidIsValid(worker->user) ? worker->user : GetUserId();
}

/* Of a scan that PostgreSQL planned; any of its tables leads to the server. */
Worker
control_worker_of_scan(const ForeignScanState *scan)
{
	const ForeignScan *plan = (ForeignScan *) scan->ss.ps.plan;

	foreach_member (relation, plan->fs_relids)
	{
		RangeTblEntry *rte = exec_rt_fetch(relation, scan->ss.ps.state);

		if (rte->rtekind == RTE_RELATION)
			return (Worker){plan->fs_server, compat_foreign_scan_user(plan, rte),
							rte->relid};
	}
	elog(ERROR, "a foreign scan has no table");
}

static Expr *
text_constant(text *value)
{
	return (Expr *) makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1,
							  PointerGetDatum(value), value == NULL, false);
}

/* Its rows are ncolumns of text, then the statement's position. */
static ForeignScan *
make_scan(const Statement *statement, int position, int ncolumns, RangeTblEntry *rte)
{
	ForeignScan *scan = makeNode(ForeignScan);
	Const *tag = makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
						   Int32GetDatum(position), false, true);
	List *fetched = NIL;
	ListCell *cell;

	rte->rtekind = RTE_RELATION;
	rte->relid = statement->worker->table;
	rte->eref = makeAlias("worker", NIL);

	scan->scan.plan.async_capable = true;
	for (int i = 0; i < ncolumns; i++)
	{
		AttrNumber column = (AttrNumber) (i + 1);
		Var *value = makeVar(INDEX_VAR, column, TEXTOID, -1, DEFAULT_COLLATION_OID, 0);

		scan->scan.plan.targetlist =
			lappend(scan->scan.plan.targetlist,
					makeTargetEntry((Expr *) value, column, NULL, false));
		scan->fdw_scan_tlist =
			lappend(scan->fdw_scan_tlist,
					makeTargetEntry(text_constant(NULL), column, NULL, false));
		if (column <= Max(statement->ncolumns, 1))
			fetched = lappend_int(fetched, column);
	}
	scan->scan.plan.targetlist =
		lappend(scan->scan.plan.targetlist,
				makeTargetEntry((Expr *) tag, (AttrNumber) (ncolumns + 1), NULL, false));
	scan->operation = CMD_SELECT;
	scan->fs_server = statement->worker->server;
	scan->fs_relids = bms_make_singleton(position + 1);
	compat_set_foreign_relation(scan, rte, statement->worker->user);

	if (statement->argument != NULL)
		scan->fdw_exprs = list_make1(text_constant(statement->argument));
	foreach (cell, statement->arguments)
		scan->fdw_exprs = lappend(scan->fdw_exprs, text_constant(lfirst(cell)));
	scan->fdw_private = list_make4(makeString(pstrdup(statement->sql)), fetched,
								   makeInteger(Max(statement->fetch_size, FETCH_SIZE)),
								   makeString("join_opt"));
	return scan;
}

static PlanState *
start_round(List *statements, EState *estate)
{
	Append *append = makeNode(Append);
	List *rtable = NIL;
	int ncolumns = 1;
	ListCell *cell;

	foreach (cell, statements)
		ncolumns = Max(ncolumns, ((Statement *) lfirst(cell))->ncolumns);

	foreach (cell, statements)
	{
		RangeTblEntry *rte = makeNode(RangeTblEntry);
		ForeignScan *scan =
			make_scan(lfirst(cell), foreach_current_index(cell), ncolumns, rte);

		rtable = lappend(rtable, rte);
		append->appendplans = lappend(append->appendplans, scan);
		append->plan.targetlist = scan->scan.plan.targetlist;
	}
	append->nasyncplans = list_length(statements);
	append->first_partial_plan = list_length(statements);
	compat_set_no_pruning(append);
	ExecInitRangeTable(estate, rtable, NIL, NULL);
	return ExecInitNode((Plan *) append, estate, 0);
}

ForeignScanState *
control_begin_scan(Statement *statement, EState *estate)
{
	AppendState *round =
		castNode(AppendState, start_round(list_make1(statement), estate));

	return castNode(ForeignScanState, round->appendplans[0]);
}

static void
name_server(void *worker)
{
	errcontext("closing a cursor on server \"%s\"", worker_name(worker));
}

/* postgres_fdw's error would quote only its own CLOSE, which names no server. */
static void
end_round(AppendState *round, List *statements)
{
	ErrorContextCallback context = {error_context_stack, name_server};
	ListCell *cell;

	foreach (cell, statements)
	{
		context.arg = unconstify(Worker *, ((Statement *) lfirst(cell))->worker);
		error_context_stack = &context;
		ExecEndNode(round->appendplans[foreach_current_index(cell)]);
	}
	error_context_stack = context.previous;
}

void
control_execute(List *statements)
{
	MemoryContext caller = CurrentMemoryContext;
	EState *estate;
	PlanState *round;

	if (statements == NIL)
		return;
	estate = CreateExecutorState();
	MemoryContextSwitchTo(estate->es_query_cxt);
	round = start_round(statements, estate);
	for (;;)
	{
		TupleTableSlot *slot = ExecProcNode(round);
		Statement *statement;

		if (TupIsNull(slot))
			break;
		slot_getallattrs(slot);
		statement =
			list_nth(statements, DatumGetInt32(slot->tts_values[slot->tts_nvalid - 1]));
		MemoryContextSwitchTo(caller);
		if (statement->receive != NULL)
			statement->receive(statement->owner, slot->tts_values, slot->tts_isnull);
		else if (!slot->tts_isnull[0])
			statement->result = DatumGetTextPCopy(slot->tts_values[0]);
		MemoryContextSwitchTo(estate->es_query_cxt);
	}
	end_round(castNode(AppendState, round), statements);
	ExecResetTupleTable(estate->es_tupleTable, false);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(estate);
}

Call *
control_new_call(const Worker *worker, RequestKind kind, void *owner)
{
	Call *call = palloc0(sizeof(Call));

	call->worker = worker;
	call->request.kind = kind;
	call->owner = owner;
	return call;
}

int64
control_call(List *calls)
{
	return control_call_beside(calls, NIL);
}

Statement *
control_statement_of_call(Call *call)
{
	Statement *statement = palloc0(sizeof(Statement));

	/* postgres_fdw quotes the SQL in its errors, so even a lost connection is named. */
	statement->worker = call->worker;
	statement->sql = psprintf("SELECT join_opt.serve(%s, $1)",
							  quote_literal_cstr(worker_name(call->worker)));
	statement->argument = request_to_text(&call->request);
	return statement;
}

void
control_read_reply(Call *call, const Statement *statement)
{
	wire_require(statement->result != NULL);
	reply_from_text(statement->result, &call->reply);
	wire_require(call->reply.kind == call->request.kind);
}

int64
control_call_beside(List *calls, List *others)
{
	List *statements = NIL;
	int64 bytes = 0;
	ListCell *cell;
	ListCell *other;

	foreach (cell, calls)
		statements = lappend(statements, control_statement_of_call(lfirst(cell)));
	control_execute(list_concat_copy(statements, others));

	forboth (cell, calls, other, statements)
	{
		Statement *statement = lfirst(other);

		control_read_reply(lfirst(cell), statement);
		bytes += VARSIZE(statement->argument) + VARSIZE(statement->result);
	}
	return bytes;
}
