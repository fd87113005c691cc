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

#include "compat.h"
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

static Expr *
text_constant(text *value)
{
	return (Expr *) makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1,
							  PointerGetDatum(value), value == NULL, false);
}

/* Its rows are (result, the statement's position). */
static ForeignScan *
make_scan(const Statement *statement, int position, RangeTblEntry *rte)
{
	ForeignScan *scan = makeNode(ForeignScan);
	Var *result = makeVar(INDEX_VAR, 1, TEXTOID, -1, DEFAULT_COLLATION_OID, 0);
	Const *tag = makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
						   Int32GetDatum(position), false, true);

	rte->rtekind = RTE_RELATION;
	rte->relid = statement->worker->table;
	rte->eref = makeAlias("worker", NIL);

	scan->scan.plan.async_capable = true;
	scan->scan.plan.targetlist =
		list_make2(makeTargetEntry((Expr *) result, 1, NULL, false),
				   makeTargetEntry((Expr *) tag, 2, NULL, false));
	scan->operation = CMD_SELECT;
	scan->fs_server = statement->worker->server;
	scan->fs_relids = bms_make_singleton(position + 1);
	compat_set_foreign_relation(scan, rte, statement->worker->user);
	scan->fdw_scan_tlist =
		list_make1(makeTargetEntry(text_constant(NULL), 1, NULL, false));
	if (statement->argument != NULL)
		scan->fdw_exprs = list_make1(text_constant(statement->argument));
	scan->fdw_private = list_make4(makeString(pstrdup(statement->sql)), list_make1_int(1),
								   makeInteger(FETCH_SIZE), makeString("join_opt"));
	return scan;
}

static PlanState *
start_round(List *statements, EState *estate)
{
	Append *append = makeNode(Append);
	List *rtable = NIL;
	ListCell *cell;

	foreach (cell, statements)
	{
		RangeTblEntry *rte = makeNode(RangeTblEntry);
		ForeignScan *scan = make_scan(lfirst(cell), foreach_current_index(cell), rte);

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
		statement = list_nth(statements, DatumGetInt32(slot->tts_values[1]));
		MemoryContextSwitchTo(caller);
		if (!slot->tts_isnull[0])
			statement->result = DatumGetTextPCopy(slot->tts_values[0]);
		MemoryContextSwitchTo(estate->es_query_cxt);
	}
	ExecEndNode(round);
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
	List *statements = NIL;
	int64 bytes = 0;
	ListCell *cell;
	ListCell *other;

	foreach (cell, calls)
	{
		Call *call = lfirst(cell);
		Statement *statement = palloc0(sizeof(Statement));

		/* postgres_fdw quotes the SQL in its errors, so even a lost connection is named.
		 */
		statement->worker = call->worker;
		statement->sql = psprintf("SELECT join_opt.serve(%s, $1)",
								  quote_literal_cstr(worker_name(call->worker)));
		statement->argument = request_to_text(&call->request);
		statements = lappend(statements, statement);
	}
	control_execute(statements);

	forboth (cell, calls, other, statements)
	{
		Call *call = lfirst(cell);
		Statement *statement = lfirst(other);

		wire_require(statement->result != NULL);
		reply_from_text(statement->result, &call->reply);
		wire_require(call->reply.kind == call->request.kind);
		bytes += VARSIZE(statement->argument) + VARSIZE(statement->result);
	}
	return bytes;
}
