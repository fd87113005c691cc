/*
 * as_of.c
 *	  Keeps a running query from seeing what its transaction writes after it has begun.
 *
 * To a worker each scan and stage is a command of its own, which sees all earlier ones.
 * So a cursor or a FOR loop would find, in its later shards, the rows that were written
 * between its fetches.  And a STABLE function would see those of the statement that calls
 * it.
 *
 * Before a write we therefore ask the worker how far its transaction has come, if any
 * running query might still read there.  That query then reads as of this command; see
 * stage/pin.c.  A worker without the extension can do neither.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"

#include "commit/commit.h"
#include "remote/borrow.h"
#include "remote/control.h"
#include "remote/handshake.h"
#include "stage/pin.h"
#include "write/as_of.h"
#include "write/onlookers.h"

typedef struct Mark
{
	Oid server;
	const PGconn *conn; /* each user mapping has a transaction of its own */
	int64 command;		/* as Reply.command; 0 for a plain worker */
	bool was_asked;		/* which has loaded the library there */
} Mark;

/* A running query.  All of this lasts as long as its EState. */
typedef struct Reader
{
	dlist_node node;
	MemoryContextCallback on_end;
	EState *query;
	CommandId own_command; /* of its snapshot, here */
	List *servers;
	List *scans; /* those of postgres_fdw */
	List *marks;
} Reader;

static dlist_head readers = DLIST_STATIC_INIT(readers);

static void
forget_reader(void *node)
{
	dlist_delete(node);
}

static Reader *
find_reader(const EState *query)
{
	dlist_iter iter;

	dlist_foreach (iter, &readers)
		if (dlist_container(Reader, node, iter.cur)->query == query)
			return dlist_container(Reader, node, iter.cur);
	return NULL;
}

static Mark *
add_mark(Reader *reader, Mark mark)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->query->es_query_cxt);

	reader->marks =
		lappend(reader->marks, memcpy(palloc(sizeof(Mark)), &mark, sizeof(Mark)));
	MemoryContextSwitchTo(caller);
	return llast(reader->marks);
}

/*
 * The query of a STABLE function has its caller's snapshot, and so takes over its marks.
 */
static Reader *
reader_of(EState *query)
{
	Reader *reader = find_reader(query);
	dlist_iter iter;
	ListCell *cell;

	if (reader != NULL)
		return reader;
	reader = MemoryContextAlloc(query->es_query_cxt, sizeof(Reader));
	*reader = (Reader){.on_end = {forget_reader, &reader->node},
					   .query = query,
					   .own_command = query->es_snapshot->curcid};
	dlist_foreach (iter, &readers)
	{
		const Reader *other = dlist_container(Reader, node, iter.cur);

		foreach (cell, other->own_command == reader->own_command ? other->marks : NIL)
			(void) add_mark(reader, *(Mark *) lfirst(cell));
	}
	dlist_push_head(&readers, &reader->node);
	MemoryContextRegisterResetCallback(query->es_query_cxt, &reader->on_end);
	return reader;
}

static Mark *
find_mark(const Reader *reader, const PGconn *conn)
{
	ListCell *cell;

	foreach (cell, reader->marks)
		if (((Mark *) lfirst(cell))->conn == conn)
			return lfirst(cell);
	return NULL;
}

static int64
ask_command(const Worker *worker)
{
	Call *call = control_new_call(worker, REQUEST_RELEASE, NULL);

	handshake_confirm(list_make1(unconstify(Worker *, worker)));
	if (handshake_facts(worker)->problem != NULL)
		return 0;
	(void) control_call(list_make1(call));
	return call->reply.command;
}

static int64
usable_command(Mark *mark, const Worker *worker)
{
	if (!mark->was_asked && ask_command(worker) == 0)
		mark->command = 0;
	mark->was_asked = true;
	return mark->command;
}

/* This concerns the cursors that the scan has yet to declare. */
static void
pin_scan(ForeignScanState *scan, Mark *mark)
{
	Worker worker = control_worker_of_scan(scan);

	if (usable_command(mark, &worker) > 0)
		borrow_prefix_query(scan, psprintf(PIN_COMMENT, (CommandId) (mark->command - 1)));
}

void
as_of_add_workers(EState *query, List *workers)
{
	Reader *reader = reader_of(query);
	ListCell *cell;

	Assert(CurrentMemoryContext == query->es_query_cxt);
	foreach (cell, workers)
		reader->servers =
			list_append_unique_oid(reader->servers, ((Worker *) lfirst(cell))->server);
}

void
as_of_add_scan(ForeignScanState *scan)
{
	Reader *reader = reader_of(scan->ss.ps.state);
	Mark *mark = find_mark(reader, borrow_connection_of(scan));

	Assert(CurrentMemoryContext == reader->query->es_query_cxt);
	reader->servers = list_append_unique_oid(
		reader->servers, ((ForeignScan *) scan->ss.ps.plan)->fs_server);
	reader->scans = lappend(reader->scans, scan);
	if (mark != NULL)
		pin_scan(scan, mark);
}

/*
 * A statement has other ways to hide its writes from its own scans; see
 * executor/stock/stock_order.c.
 */
static bool
needs_mark(const Reader *reader, const Participant *participant, const EState *writer)
{
	return (stable_function_may_look(reader->query->es_plannedstmt) ||
			(reader->query != writer &&
			 list_member_oid(reader->servers, participant->server))) &&
		   find_mark(reader, participant->conn) == NULL;
}

Participant *
as_of_join(const Worker *worker, EState *writer)
{
	Participant *participant = commit_join(worker);

	/* Before its first write, a transaction looks as it did at its first command. */
	Mark now = {participant->server, participant->conn, 1, false};
	dlist_iter iter;
	ListCell *cell;

	if (writer != NULL && stable_function_may_look(writer->es_plannedstmt))
		(void) reader_of(writer);
	dlist_foreach (iter, &readers)
	{
		Reader *reader = dlist_container(Reader, node, iter.cur);
		Mark *mark;

		if (!needs_mark(reader, participant, writer))
			continue;
		if (!now.was_asked && (participant->write_level > 0 || reader->query != writer))
			now =
				(Mark){participant->server, participant->conn, ask_command(worker), true};
		mark = add_mark(reader, now);

		/* Later statements must not pass for having this snapshot. */
		(void) GetCurrentCommandId(true);
		foreach (cell, reader->query != writer ? reader->scans : NIL)
			if (borrow_connection_of(lfirst(cell)) == participant->conn)
				pin_scan(lfirst(cell), mark);
	}
	return participant;
}

int64
as_of_command(const EState *query, const Worker *worker)
{
	const Reader *reader = find_reader(query);
	ListCell *cell;

	foreach (cell, reader != NULL ? reader->marks : NIL)
	{
		Mark *mark = lfirst(cell);

		if (mark->server == worker->server && mark->conn == borrow_connection(worker))
			return usable_command(mark, worker);
	}
	return 0;
}
