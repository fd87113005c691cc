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
 * stage/pin.c.  For a worker without the extension, see early_cursors.c.
 *
 * Nothing announces some queries, such as that of a function which claims to be
 * immutable.  One that comes with an old snapshot is set back to the transaction's start
 * if that is the same, and refused otherwise.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/plan_tree.h"
#include "base/roll.h"
#include "catalog/keys.h"
#include "catalog/tables.h"
#include "commit/commit.h"
#include "remote/borrow.h"
#include "remote/control.h"
#include "remote/handshake.h"
#include "stage/pin.h"
#include "write/as_of.h"
#include "write/early_cursors.h"
#include "write/history.h"
#include "write/onlookers.h"

/* Before its first write, a transaction looks as it did at its first command. */
#define FIRST_COMMAND 1

typedef struct Mark
{
	const Participant *participant; /* each user mapping has a transaction of its own */
	int64 command;					/* as Reply.command; 0 for a plain worker */
	bool was_asked;					/* which has loaded the library there */
	uint64 writes;					/* the participant's, at that time */

	/* The foreign tables through which the reader has written since, and others have. */
	List *own_tables;
	List *tables;
	bool has_pinned; /* the scans that the reader had begun */
	bool is_missed;	 /* the writes came first, so that the command is unknown, and 0 */
} Mark;

/* A running query.  All of this lasts as long as its EState. */
typedef struct Reader
{
	RollEntry entry;
	EState *query;
	CommandId own_command; /* of its snapshot, here */
	List *servers;
	List *scans; /* those of postgres_fdw */
	List *marks;
	List *looked_at; /* the foreign tables that its volatile functions have read */
	bool hides_own_writes;
	bool calls_stable_function; /* which may read anything, with this snapshot */
} Reader;

static RollEntry *readers = NULL;

/* What the mark's former reader has written counts as written by others. */
static Mark *
add_mark(Reader *reader, Mark mark)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->query->es_query_cxt);

	mark.tables = list_copy(mark.tables);
	if (mark.participant->writes != mark.writes)
		mark.tables = list_concat_unique_oid(mark.tables, mark.own_tables);
	mark.own_tables = NIL;
	reader->marks =
		lappend(reader->marks, memcpy(palloc(sizeof(Mark)), &mark, sizeof(Mark)));
	MemoryContextSwitchTo(caller);
	return llast(reader->marks);
}

static void
note_look(Reader *caller, const EState *query)
{
	List *tables;
	MemoryContext memory;

	if (!volatile_function_may_look(caller->query->es_plannedstmt))
		return;
	tables = plan_foreign_tables(query->es_range_table);
	memory = MemoryContextSwitchTo(caller->query->es_query_cxt);
	caller->looked_at = list_concat_unique_oid(caller->looked_at, tables);
	MemoryContextSwitchTo(memory);
}

static Mark *
find_mark(const Reader *reader, const PGconn *conn)
{
	ListCell *cell;

	foreach (cell, reader->marks)
		if (((Mark *) lfirst(cell))->participant->conn == conn)
			return lfirst(cell);
	return NULL;
}

static void
add_late_marks(Reader *reader)
{
	ListCell *cell;

	foreach (cell, participants_that_wrote())
	{
		const Participant *participant = lfirst(cell);
		List *tables = history_tables_since(participant, reader->own_command);
		bool is_missed;

		if (tables == NIL || find_mark(reader, participant->conn) != NULL)
			continue;
		is_missed = history_precedes(participant, reader->own_command);
		(void) add_mark(reader, (Mark){.participant = participant,
									   .command = is_missed ? 0 : FIRST_COMMAND,
									   .was_asked = is_missed,
									   .writes = participant->writes,
									   .tables = tables,
									   .is_missed = is_missed});
	}
}

/* A write gets a command of its own, so that nothing can have been written since. */
static bool
is_write(const PlannedStmt *statement)
{
	return statement == NULL || statement->commandType != CMD_SELECT ||
		   statement->hasModifyingCTE;
}

/* COPY has no plan, and leaves its snapshot out of its EState. */
static CommandId
command_of(const EState *query)
{
	return query->es_plannedstmt != NULL ? query->es_snapshot->curcid
										 : GetActiveSnapshot()->curcid;
}

/*
 * The query of a STABLE function has its caller's snapshot, and so takes over its marks.
 */
static Reader *
reader_of(EState *query)
{
	Reader *reader = roll_find(readers, query);
	ListCell *cell;

	if (reader != NULL)
		return reader;
	reader = roll_add(&readers, query, query->es_query_cxt, sizeof(Reader));
	reader->query = query;
	reader->own_command = command_of(query);
	foreach_record (Reader, other, reader->entry.next)
	{
		if (other->own_command != reader->own_command)
			note_look(other, query);
		foreach (cell, other->own_command == reader->own_command ? other->marks : NIL)
			(void) add_mark(reader, *(Mark *) lfirst(cell));
	}
	if (!is_write(query->es_plannedstmt))
		add_late_marks(reader);
	return reader;
}

void
as_of_expect_stable_function(EState *query)
{
	reader_of(query)->calls_stable_function = true;
}

int64
as_of_now(const Worker *worker)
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
	if (!mark->was_asked && as_of_now(worker) == 0)
		mark->command = 0;
	mark->was_asked = true;
	return mark->command;
}

void
as_of_pin(ForeignScanState *scan, int64 command)
{
	Assert(command > 0);
	borrow_prefix_query(scan, psprintf(PIN_COMMENT, (CommandId) (command - 1)));
}

/* Returns the root of one of the tables that those writes may reach, or InvalidOid. */
static Oid
written_among(List *written, List *tables)
{
	ListCell *table;
	ListCell *cell;

	foreach (table, written != NIL ? tables : NIL)
	{
		Oid tree = catalog_tree_of(lfirst_oid(table));

		foreach (cell, written)
			if (catalog_tree_of(lfirst_oid(cell)) == tree)
				return tree;
		if (keys_lead_to(written, tree))
			return tree;
	}
	return InvalidOid;
}

static void
require_unwritten(const Reader *reader, const Mark *mark, List *tables)
{
	Oid tree = written_among(mark->tables, tables);

	if (!OidIsValid(tree) && reader->hides_own_writes &&
		mark->participant->writes != mark->writes)
		tree = written_among(mark->own_tables, tables);
	if (OidIsValid(tree) && mark->is_missed)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot read \"%s\" as it was when this query began",
				   get_rel_name(tree)),
			errdetail(
				"The transaction has written to it since, and nothing told that a function would read it."),
			errhint(
				"Call the function in a statement of its own, or declare it VOLATILE."));
	if (OidIsValid(tree))
		early_cursors_refuse(tree, mark->participant->server);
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
	Worker worker = control_worker_of_scan(scan);

	Assert(CurrentMemoryContext == reader->query->es_query_cxt);
	reader->servers = list_append_unique_oid(
		reader->servers, ((ForeignScan *) scan->ss.ps.plan)->fs_server);
	reader->scans = lappend(reader->scans, scan);
	if (mark == NULL)
		return;
	if (usable_command(mark, &worker) > 0)
		as_of_pin(scan, mark->command);
	else
		require_unwritten(reader, mark, plan_tables_of_scan(scan));
}

/*
 * A statement mostly has other ways to hide its writes from its own scans; see
 * executor/stock/stock_order.c.
 */
static bool
needs_mark(const Reader *reader, const Participant *participant, const EState *writer)
{
	return reader->calls_stable_function ||
		   ((reader->query != writer || reader->hides_own_writes) &&
			list_member_oid(reader->servers, participant->server));
}

static void
hide_from_scans(const Reader *reader, Mark *mark, const Worker *worker, List *tables)
{
	ListCell *cell;

	foreach (cell, mark->has_pinned ? NIL : reader->scans)
	{
		ForeignScanState *scan = lfirst(cell);
		Oid written;

		if (borrow_connection_of(scan) != mark->participant->conn)
			continue;
		if (usable_command(mark, worker) > 0)
			as_of_pin(scan, mark->command);
		else if (OidIsValid(written = written_among(tables, plan_tables_of_scan(scan))))
			early_cursors_protect(scan, written);
	}
	mark->has_pinned = mark->command > 0;
}

Participant *
as_of_join(const Worker *worker, EState *writer)
{
	Participant *participant = commit_join(worker);
	Mark now = {participant, FIRST_COMMAND, false, participant->writes};

	/* This also keeps later statements from passing for having the same snapshot. */
	CommandId current = GetCurrentCommandId(true);

	/* An UPDATE or DELETE comes here while its executor is still starting. */
	if (writer != NULL && stable_function_may_look(writer->es_plannedstmt))
		as_of_expect_stable_function(writer);
	history_note(participant, worker->table,
				 writer != NULL ? command_of(writer) : current);
	foreach_record (Reader, reader, readers)
	{
		Mark *mark = find_mark(reader, participant->conn);
		bool is_own = writer != NULL && reader->query == writer;
		MemoryContext caller;
		List **tables;

		if (!needs_mark(reader, participant, writer))
			continue;
		if (mark == NULL && !now.was_asked && (participant->write_level > 0 || !is_own))
			now = (Mark){participant, as_of_now(worker), true, participant->writes};
		if (mark == NULL)
			mark = add_mark(reader, now);
		tables = is_own ? &mark->own_tables : &mark->tables;
		caller = MemoryContextSwitchTo(reader->query->es_query_cxt);
		*tables = list_append_unique_oid(*tables, worker->table);
		MemoryContextSwitchTo(caller);
		if (!is_own || reader->hides_own_writes)
			hide_from_scans(reader, mark, worker, *tables);
	}
	return participant;
}

void
as_of_hide_own_writes(EState *query)
{
	reader_of(query)->hides_own_writes = true;
}

static List *
marks_of(const EState *query)
{
	const Reader *reader = roll_find(readers, query);

	return reader != NULL ? reader->marks : NIL;
}

bool
as_of_others_wrote(const EState *query, Oid table)
{
	ListCell *cell;

	foreach (cell, marks_of(query))
		if (OidIsValid(
				written_among(((Mark *) lfirst(cell))->tables, list_make1_oid(table))))
			return true;
	return false;
}

void
as_of_require_alone(const EState *writer, Oid table)
{
	if (as_of_others_wrote(writer, table))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"a trigger or function of this statement has written to \"%s\" before the statement came to it",
				get_rel_name(catalog_tree_of(table))),
			errdetail("The workers could not tell those changes from earlier ones."),
			errhint("Write to it in an AFTER trigger, or in another statement."));
}

void
as_of_require_unwatched(const EState *writer, Oid table)
{
	const Reader *reader = roll_find(readers, writer);
	ListCell *cell;

	foreach (cell, reader != NULL ? reader->looked_at : NIL)
		if (catalog_tree_of(lfirst_oid(cell)) == catalog_tree_of(table))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"a volatile function has read \"%s\", and missed the rows that this statement writes to it",
					get_rel_name(table)),
				errdetail(
					"A write that runs on the workers computes all of its rows first."),
				errhint(
					"Declare the function STABLE if it is, or write one row at a time."));
}

int64
as_of_command(const EState *query, const Worker *worker)
{
	ListCell *cell;

	foreach (cell, marks_of(query))
	{
		Mark *mark = lfirst(cell);

		if (mark->participant->server != worker->server ||
			mark->participant->conn != borrow_connection(worker))
			continue;
		if (usable_command(mark, worker) == 0)
			require_unwritten(roll_find(readers, query), mark,
							  plan_foreign_tables(query->es_range_table));
		return mark->command;
	}
	return 0;
}
