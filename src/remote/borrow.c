/*
 * borrow.c
 *	  Gets at postgres_fdw's connections, and follows what is done on them.
 *
 * postgres_fdw exports no way to its connections, but a foreign scan that has begun holds
 * one in its private state.  This is the one file that knows the layout of that state,
 * of the scan's plan and of an entry in postgres_fdw's cache of connections.  It also
 * knows the statements with which postgres_fdw opens a remote transaction.
 *
 * A server cannot be asked whether its transaction has a snapshot, since asking takes
 * one.  So we watch the results that arrive on a connection, whoever sent the statement.
 * Whatever is not understood counts as a use, and a used transaction is never restarted.
 */
#include "postgres.h"

#include "access/xact.h"
#include "foreign/foreign.h"
#include "libpq-events.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "remote/borrow.h"
#include "remote/worker.h"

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
	char *connection_state; /* points at the last member of a CacheEntry */
	unsigned int cursor;
	bool has_cursor;
	int nparameters;
	FmgrInfo *outputs;
	List *parameters; /* of ExprState */
} ScanStateHead;

/* postgres_fdw's ConnCacheEntry.  An entry never moves, and is never freed. */
struct CacheEntry
{
	Oid mapping;
	PGconn *connection; /* the members below mean nothing while this is NULL */
	int depth;			/* 0 outside a transaction, and then 1 more than its savepoints */
	bool has_prepared;
	bool had_error;
	bool is_changing; /* if an error leaves this set, the connection is given up */
	bool options[4];
	Oid server;
	uint32 hashes[2];
	void *state;
};

/* The entries that we have come across, and found to be laid out as above. */
static List *known_entries = NIL;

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

static ScanStateHead *
state_of(const ForeignScanState *scan)
{
	ScanStateHead *state = scan->fdw_state;
	List *planned = ((ForeignScan *) scan->ss.ps.plan)->fdw_private;

	/* The query is another once it has a prefix. */
	if (state->query != strVal(linitial(planned)) &&
		(state->relation != scan->ss.ss_currentRelation ||
		 state->retrieved_columns != lsecond(planned)))
		elog(ERROR, "postgres_fdw's scan state is not laid out as join_opt expects");
	return state;
}

AttInMetadata *
borrow_row_parser(const ForeignScanState *scan, List **columns)
{
	*columns = state_of(scan)->retrieved_columns;
	return state_of(scan)->row_parser;
}

const PGconn *
borrow_connection_of(const ForeignScanState *scan)
{
	return state_of(scan)->connection;
}

void
borrow_prefix_query(ForeignScanState *scan, const char *prefix)
{
	ScanStateHead *state = state_of(scan);
	MemoryContext caller = MemoryContextSwitchTo(scan->ss.ps.state->es_query_cxt);

	state->query = psprintf("%s %s", prefix, state->query);
	MemoryContextSwitchTo(caller);
}

bool
borrow_has_cursor(const ForeignScanState *scan)
{
	return state_of(scan)->has_cursor;
}

void
borrow_set_cursor(ForeignScanState *scan, bool exists)
{
	state_of(scan)->has_cursor = exists;
}

char *
borrow_cursor_sql(const ForeignScanState *scan)
{
	return psprintf("DECLARE c%u CURSOR FOR\n%s", state_of(scan)->cursor,
					state_of(scan)->query);
}

List *
borrow_parameters(const ForeignScanState *scan)
{
	Assert(state_of(scan)->nparameters ==
		   list_length(((ForeignScan *) scan->ss.ps.plan)->fdw_exprs));
	return state_of(scan)->parameters;
}

/* If an entry is laid out otherwise, postgres_fdw opens its transactions itself. */
static void
remember_entry(const ScanStateHead *scan, Oid server)
{
	CacheEntry *entry =
		(CacheEntry *) (scan->connection_state - offsetof(CacheEntry, state));

	if (entry->connection == scan->connection && entry->server == server &&
		entry->depth == GetCurrentTransactionNestLevel() && !entry->is_changing)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		known_entries = list_append_unique_ptr(known_entries, entry);
		MemoryContextSwitchTo(caller);
	}
}

void
borrow_note_scan(const ForeignScanState *scan)
{
	remember_entry(state_of(scan), ((ForeignScan *) scan->ss.ps.plan)->fs_server);
}

List *
borrow_open_connections(Oid server)
{
	List *connections = NIL;
	ListCell *cell;

	foreach (cell, known_entries)
	{
		const CacheEntry *entry = lfirst(cell);

		if (entry->connection != NULL && entry->server == server && entry->depth > 0)
			connections = lappend(connections, entry->connection);
	}
	return connections;
}

/* Returns false if the connection was watched already. */
static bool
watch(PGconn *connection)
{
	return PQregisterEventProc(connection, on_connection_event, "join_opt", NULL);
}

PGconn *
borrow_connection(const Worker *worker)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	ForeignScanState *scan = begin_scan(make_scan(worker, estate), estate);
	PGconn *connection = state_of(scan)->connection;

	remember_entry(state_of(scan), worker->server);
	ExecEndNode(&scan->ss.ps);
	ExecResetTupleTable(estate->es_tupleTable, false);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(estate);

	if (watch(connection) && saw_start)
		PQsetInstanceData(connection, on_connection_event, &unused_mark);
	return connection;
}

bool
borrow_is_unused(const PGconn *connection)
{
	return PQinstanceData(connection, on_connection_event) == &unused_mark;
}

/* What postgres_fdw would send to bring a connection from that depth to ours. */
static char *
opening_sql(int depth)
{
	StringInfoData sql;

	initStringInfo(&sql);
	if (depth == 0)
		appendStringInfo(&sql, "START TRANSACTION ISOLATION LEVEL %s;",
						 IsolationIsSerializable() ? "SERIALIZABLE" : "REPEATABLE READ");
	for (int level = Max(depth, 1) + 1; level <= GetCurrentTransactionNestLevel();
		 level++)
		appendStringInfo(&sql, "SAVEPOINT s%d;", level);
	return sql.data;
}

char *
borrow_restart_sql(void)
{
	return psprintf("ROLLBACK; %s", opening_sql(0));
}

/* Is the connection sound and idle, and short of a transaction or a savepoint? */
static bool
lags_behind(const CacheEntry *entry)
{
	return entry->connection != NULL && !entry->is_changing &&
		   entry->depth < GetCurrentTransactionNestLevel() &&
		   PQtransactionStatus(entry->connection) ==
			   (entry->depth == 0 ? PQTRANS_IDLE : PQTRANS_INTRANS);
}

CacheEntry *
borrow_find_lagging(const Worker *worker)
{
	Oid mapping = GetUserMapping(worker_user(worker), worker->server)->umid;
	ListCell *cell;

	foreach (cell, known_entries)
	{
		CacheEntry *entry = lfirst(cell);

		if (entry->mapping == mapping && lags_behind(entry))
			return entry;
	}
	return NULL;
}

/*
 * postgres_fdw looks at its entries at the end of a transaction only if it has been asked
 * for a connection in it.  So we ask for one, whose entry says meanwhile that it is open.
 */
void
borrow_announce(const Worker *worker, CacheEntry *entry)
{
	int depth = entry->depth;

	Assert(lags_behind(entry));
	entry->depth = GetCurrentTransactionNestLevel();
	PG_TRY();
	{
		(void) borrow_connection(worker);
	}
	PG_FINALLY();
	{
		entry->depth = depth;
	}
	PG_END_TRY();
}

bool
borrow_start_opening(CacheEntry *entry, OpeningTask *task)
{
	if (!lags_behind(entry))
		return false;
	*task =
		(OpeningTask){entry->connection, opening_sql(entry->depth), entry->depth == 0};
	(void) watch(entry->connection);
	entry->is_changing = true;
	return true;
}

void
borrow_end_opening(CacheEntry *entry, bool is_open)
{
	Assert(entry->is_changing && (is_open || entry->depth == 0));
	if (is_open)
		entry->depth = GetCurrentTransactionNestLevel();
	entry->is_changing = false;
}
