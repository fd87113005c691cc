/*
 * participants.c
 *	  Finds out which servers a transaction has written to, without asking them.
 *
 * An UPDATE goes to every shard that it cannot rule out, and often changes rows on only
 * one.  Its command tags tell which, and libpq shows us each of them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "foreign/foreign.h"
#include "libpq-events.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/pgstat_internal.h"

#include "commit/details.h"
#include "commit/participants.h"
#include "commit/signs.h"
#include "commit/watcher.h"
#include "remote/borrow.h"
#include "remote/worker.h"

static List *known = NIL;  /* of the session */
static List *joined = NIL; /* of the transaction */

void
participant_will_write(Participant *participant)
{
	participant->writes++;
	if (participant->write_level == 0 && participant->tables != NIL)
		participant->write_level = GetCurrentTransactionNestLevel();
}

/* A trigger that routes an inserted row to another table makes the count 0. */
static bool
is_write(PGresult *result)
{
	const char *tag = PQcmdStatus(result);

	return strncmp(tag, "INSERT", 6) == 0 ||
		   ((strncmp(tag, "UPDATE", 6) == 0 || strncmp(tag, "DELETE", 6) == 0) &&
			strcmp(PQcmdTuples(result), "0") != 0);
}

static int
on_connection_event(PGEventId event, void *information, void *argument)
{
	Participant *participant = argument;
	PGresult *result;

	if (event == PGEVT_CONNDESTROY)
		participant->conn = NULL;
	if (event != PGEVT_RESULTCREATE)
		return true;
	result = ((PGEventResultCreate *) information)->result;
	if (is_write(result))
		participant_will_write(participant);
	if (participant->hides_details)
		details_withhold(result);
	return true;
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
				  void *unused)
{
	int level = GetCurrentTransactionNestLevel();
	ListCell *cell;

	foreach (cell, joined)
	{
		Participant *participant = lfirst(cell);

		if (participant->lock_timeout.was_sent && event == SUBXACT_EVENT_ABORT_SUB)
			participant->lock_timeout.value = -1;
		if (participant->skips_keys.was_sent && event == SUBXACT_EVENT_ABORT_SUB)
			participant->skips_keys.value = -1;
		if (participant->write_level >= level && event == SUBXACT_EVENT_COMMIT_SUB)
			participant->write_level = level - 1;
		else if (participant->write_level >= level && event == SUBXACT_EVENT_ABORT_SUB)
			participant->write_level = 0;
	}
}

static void
forget_transaction(void *unused)
{
	ListCell *cell;

	foreach (cell, known)
	{
		((Participant *) lfirst(cell))->tables = NIL;
		((Participant *) lfirst(cell))->write_level = 0;
		((Participant *) lfirst(cell))->lock_timeout = (SharedSetting){0};
		((Participant *) lfirst(cell))->skips_keys = (SharedSetting){0};
		((Participant *) lfirst(cell))->hides_details = false;
	}
	joined = NIL;
}

static Participant *
participant_of(Oid mapping)
{
	MemoryContext caller;
	Participant *participant;
	ListCell *cell;

	foreach (cell, known)
		if (((Participant *) lfirst(cell))->mapping == mapping)
			return lfirst(cell);
	if (known == NIL)
		RegisterSubXactCallback(on_subtransaction, NULL);
	caller = MemoryContextSwitchTo(TopMemoryContext);
	participant = palloc0(sizeof(Participant));
	participant->mapping = mapping;
	known = lappend(known, participant);
	MemoryContextSwitchTo(caller);
	return participant;
}

static void
watch_connection(Participant *participant, const Worker *worker)
{
	PGconn *conn = borrow_connection(worker);

	if (!PQregisterEventProc(conn, on_connection_event, "join_opt commit", participant))
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	participant->conn = conn;
	participant->prepare = ABILITY_UNKNOWN;
}

static void
show_process(Oid server, const PGconn *conn)
{
	sign_show(SIGN_REMOTE_PROCESS, (uint64) server << 32 | (uint32) PQbackendPID(conn));
}

/*
 * Another role's connection may have only read, and yet hold up this one's DDL for good.
 */
static void
show_rivals(const Participant *participant)
{
	ListCell *cell;

	foreach (cell, borrow_open_connections(participant->server))
		if (lfirst(cell) != participant->conn)
		{
			show_process(participant->server, lfirst(cell));
			watcher_require();
		}
}

static void
add_to_transaction(Participant *participant, const Worker *worker)
{
	static MemoryContextCallback at_end = {.func = forget_transaction};
	bool is_first = joined == NIL;
	MemoryContext caller;

	participant->server = worker->server;
	participant->user = worker_user(worker);
	namestrcpy(&participant->name, worker_name(worker));
	show_process(worker->server, participant->conn);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	joined = list_append_unique_ptr(joined, participant);
	MemoryContextSwitchTo(caller);
	if (is_first)
		MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
}

Participant *
participants_join(const Worker *worker)
{
	Participant *participant =
		participant_of(GetUserMapping(worker_user(worker), worker->server)->umid);
	MemoryContext caller;

	if (participant->conn == NULL)
		watch_connection(participant, worker);
	if (participant->tables == NIL)
		add_to_transaction(participant, worker);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	participant->tables = list_append_unique_oid(participant->tables, worker->table);
	MemoryContextSwitchTo(caller);

	participant->hides_details =
		participant->hides_details || !details_are_allowed(worker);
	show_rivals(participant);

	/* A lone statement on one server can deadlock only where that server sees it. */
	if (list_length(joined) > 1 || IsTransactionBlock() ||
		TransactionIdIsValid(GetTopTransactionIdIfAny()))
		watcher_require();
	return participant;
}

List *
participants_that_wrote(void)
{
	List *writers = NIL;
	ListCell *cell;

	foreach (cell, joined)
		if (((Participant *) lfirst(cell))->write_level > 0)
			writers = lappend(writers, lfirst(cell));
	return writers;
}

/*
 * Having a transaction ID proves no write, since nextval() and row locks take one too.
 * The statistics have an entry for each table and catalog that a transaction has changed.
 */
bool
coordinator_wrote(void)
{
	if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return false;
	if (!pgstat_track_counts)
		return true;
	for (PgStat_SubXactStatus *level =
			 pgstat_get_xact_stack_level(GetCurrentTransactionNestLevel());
		 level != NULL; level = level->prev)
		if (level->first != NULL)
			return true;
	return false;
}
