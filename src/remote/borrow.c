/*
 * borrow.c
 *	  Gets at postgres_fdw's connections, and follows what is done on them.
 *
 * postgres_fdw exports no way to its connections, but a foreign scan that has begun holds
 * one in its private state.  This is the one file that knows the layout of that state
 * and of the scan's plan, and the statements with which postgres_fdw opens a remote
 * transaction.
 *
 * A server cannot be asked whether its transaction has a snapshot, since asking takes
 * one.  So we watch the results that arrive on a connection, whoever sent the statement.
 * Whatever is not understood counts as a use, and a used transaction is never restarted.
 */
#include "postgres.h"

#include "access/xact.h"
#include "libpq-events.h"
#include "utils/guc.h"

#include "base/compat.h"
#include "remote/borrow.h"

/* What postgres_fdw logs, at DEBUG3, as it sends START TRANSACTION. */
#define STARTING_MESSAGE "starting remote transaction on connection %p"

/* The leading members of postgres_fdw's PgFdwScanState. */
typedef struct ScanStateHead
{
	void *relation;
	void *columns;
	AttInMetadata *row_parser;
	char *query;
	List *retrieved_columns;
	PGconn *connection;
} ScanStateHead;

/* A connection's instance data points here while its transaction is unused. */
static char unused_mark;

/* These three are valid only during begin_scan(). */
static emit_log_hook_type next_log_hook;
static int own_log_level;
static bool saw_start;

static bool
leaves_unused(const char *command)
{
	return strcmp(command, "SAVEPOINT") == 0 || strcmp(command, "RELEASE") == 0 ||
		   strcmp(command, "ROLLBACK") == 0;
}

static int
on_connection_event(PGEventId event, void *information, void *argument)
{
	if (event == PGEVT_RESULTCREATE)
	{
		PGEventResultCreate *created = information;
		const char *command = PQcmdStatus(created->result);

		if (strcmp(command, "START TRANSACTION") == 0)
			PQsetInstanceData(created->conn, on_connection_event, &unused_mark);
		else if (!leaves_unused(command))
			PQsetInstanceData(created->conn, on_connection_event, NULL);
	}
	return true;
}

static void
on_log_message(ErrorData *message)
{
	saw_start |=
		message->message_id != NULL && strcmp(message->message_id, STARTING_MESSAGE) == 0;
	if (message->elevel < own_log_level && message->elevel != LOG)
		message->output_to_server = false;
	else if (next_log_hook != NULL)
		next_log_hook(message);
}

/* Makes a plan for a scan of the worker's table, with no columns, that is never run. */
static Plan *
make_scan(const Worker *worker, EState *estate)
{
	ForeignScan *scan = makeNode(ForeignScan);
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_RELATION;
	rte->relid = worker->table;
	rte->eref = makeAlias("worker", NIL);
	scan->operation = CMD_SELECT;
	scan->fs_server = worker->server;
	scan->fs_relids = bms_make_singleton(1);
	compat_set_foreign_relation(scan, rte, worker->user);

	/* The members are the SQL, the columns to fetch, the fetch size and a description. */
	scan->fdw_private = list_make4(makeString(pstrdup("never sent")), NIL, makeInteger(1),
								   makeString("join_opt"));
	ExecInitRangeTable(estate, list_make1(rte), NIL, NULL);
	return &scan->scan.plan;
}

/*
 * A connection can be watched only once we have it, and getting it starts a transaction
 * unless there is one.  The one sign of which it was is a debug message, so we listen for
 * that, and keep it out of the log.
 */
static ForeignScanState *
begin_scan(Plan *plan, EState *estate)
{
	ForeignScanState *volatile scan = NULL;

	saw_start = false;
	own_log_level = log_min_messages;
	next_log_hook = emit_log_hook;
	log_min_messages = Min(log_min_messages, DEBUG3);
	emit_log_hook = on_log_message;
	PG_TRY();
	{
		scan = castNode(ForeignScanState, ExecInitNode(plan, estate, 0));
	}
	PG_FINALLY();
	{
		emit_log_hook = next_log_hook;
		log_min_messages = own_log_level;
	}
	PG_END_TRY();
	return scan;
}

static const ScanStateHead *
state_of(const ForeignScanState *scan)
{
	const ScanStateHead *state = scan->fdw_state;

	if (state->query != strVal(linitial(((ForeignScan *) scan->ss.ps.plan)->fdw_private)))
		elog(ERROR, "postgres_fdw's scan state is not laid out as join_opt expects");
	return state;
}

AttInMetadata *
borrow_row_parser(const ForeignScanState *scan, List **columns)
{
	*columns = state_of(scan)->retrieved_columns;
	return state_of(scan)->row_parser;
}

PGconn *
borrow_connection(const Worker *worker)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	ForeignScanState *scan = begin_scan(make_scan(worker, estate), estate);
	PGconn *connection = state_of(scan)->connection;

	ExecEndNode(&scan->ss.ps);
	ExecResetTupleTable(estate->es_tupleTable, false);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(estate);

	/* Registering fails if the connection is watched already. */
	if (PQregisterEventProc(connection, on_connection_event, "join_opt", NULL) &&
		saw_start)
		PQsetInstanceData(connection, on_connection_event, &unused_mark);
	return connection;
}

bool
borrow_is_unused(const PGconn *connection)
{
	return PQinstanceData(connection, on_connection_event) == &unused_mark;
}

char *
borrow_restart_sql(void)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "ROLLBACK; START TRANSACTION ISOLATION LEVEL %s",
					 IsolationIsSerializable() ? "SERIALIZABLE" : "REPEATABLE READ");
	for (int level = 2; level <= GetCurrentTransactionNestLevel(); level++)
		appendStringInfo(&sql, "; SAVEPOINT s%d", level);
	return sql.data;
}
