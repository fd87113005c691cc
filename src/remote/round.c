/*
 * round.c
 *	  Runs SQL on several workers at once, over postgres_fdw's own connections.
 *
 * Each round borrows its connections afresh, and gives them back before it returns or
 * raises an error.  It never uses libpq's pipeline mode, and never leaves a COPY open,
 * because postgres_fdw's abort can clean up after neither.  It prepares no named
 * statement either, so a pooler may change the server's backend between transactions.
 *
 * The notices of a borrowed connection go where postgres_fdw's own go.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "base/compat.h"
#include "remote/borrow.h"
#include "remote/opening.h"
#include "remote/round.h"

/* A borrowed connection, and the statements that it has to carry. */
typedef struct Lane
{
	Connection connection; /* comes first, so that the wait loop takes a list of lanes */
	PGconn *borrowed;
	List *statements; /* the first is under way */
	bool is_undoing;  /* its undo_sql is under way instead */
	RemoteError *error;
	Bytes *row;
} Lane;

/* Two workers have one lane if their roles share a server's PUBLIC user mapping. */
static List *
add_to_lane(List *lanes, Statement *statement)
{
	PGconn *borrowed = borrow_connection(statement->worker);
	Lane *lane;
	ListCell *cell;

	foreach (cell, lanes)
	{
		lane = lfirst(cell);
		if (lane->borrowed == borrowed)
		{
			lane->statements = lappend(lane->statements, statement);
			return lanes;
		}
	}
	lane = palloc(sizeof(Lane));
	*lane = (Lane){.borrowed = borrowed, .statements = list_make1(statement)};
	return lappend(lanes, lane);
}

/* The server infers the types of text parameters from the SQL. */
static int
queue_command(PGconn *conn, const Statement *statement)
{
	List *arguments =
		statement->argument ? list_make1(statement->argument) : statement->arguments;
	bool is_binary = statement->form == FORM_BINARY;
	int count = list_length(arguments);
	Oid *types = palloc(count * sizeof(Oid));
	const char **values = palloc0(count * sizeof(char *));
	int *lengths = palloc0(count * sizeof(int));
	int *formats = palloc(count * sizeof(int));

	for (int i = 0; i < count; i++)
	{
		text *argument = list_nth(arguments, i);

		types[i] = is_binary ? BYTEAOID : InvalidOid;
		formats[i] = is_binary;
		if (argument == NULL)
			continue;
		values[i] = is_binary ? VARDATA_ANY(argument) : text_to_cstring(argument);
		lengths[i] = (int) VARSIZE_ANY_EXHDR(argument);
	}
	return PQsendQueryParams(conn, statement->sql, count, types, values, lengths, formats,
							 is_binary);
}

static void
send_statement(Lane *lane)
{
	Statement *statement = linitial(lane->statements);
	int was_queued = statement->form == FORM_SCRIPT
						 ? PQsendQuery(lane->borrowed, statement->sql)
						 : queue_command(lane->borrowed, statement);

	Assert(statement->argument == NULL || statement->arguments == NIL);
	Assert(statement->forgives == NULL || statement->undo_sql != NULL);
	statement->result = NULL;
	statement->error = NULL;

	/* Otherwise libpq would hold all rows in memory before it returned the first. */
	if (was_queued && statement->receive != NULL)
	{
		was_queued = PQsetSingleRowMode(lane->borrowed);
		lane->row = palloc(statement->ncolumns * sizeof(Bytes));
	}
	connection_expect_results(&lane->connection, was_queued);
}

static Bytes
value_at(const PGresult *result, int row, int column)
{
	if (PQgetisnull(result, row, column))
		return (Bytes){NULL, 0};
	return (Bytes){PQgetvalue(result, row, column), PQgetlength(result, row, column)};
}

static void
take_rows(Lane *lane, Statement *statement)
{
	const PGresult *result = lane->connection.result;
	int nrows = PQntuples(result);

	if (nrows > 0 && statement->receive == NULL)
	{
		Bytes value = value_at(result, nrows - 1, 0);

		statement->result =
			value.data ? cstring_to_text_with_len(value.data, value.size) : NULL;
		return;
	}
	for (int row = 0; row < nrows; row++)
	{
		wire_require(PQnfields(result) >= statement->ncolumns);
		for (int column = 0; column < statement->ncolumns; column++)
			lane->row[column] = value_at(result, row, column);
		statement->receive(statement->owner, lane->row);
	}
}

/* An error is raised only now, as an idle connection needs no cancelling. */
static void
finish_statement(Lane *lane, Statement *statement, bool is_broken)
{
	RemoteError *error = lane->error;

	lane->error = NULL;
	if (error == NULL)
	{
		lane->is_undoing = false;
		lane->statements = list_delete_first(lane->statements);
		if (lane->statements != NIL)
			send_statement(lane);
	}
	else if (!is_broken && !lane->is_undoing && statement->forgives != NULL &&
			 statement->forgives(error))
	{
		statement->error = error;
		lane->is_undoing = true;
		connection_expect_results(&lane->connection,
								  PQsendQuery(lane->borrowed, statement->undo_sql));
	}
	else
		remote_error_raise(error, worker_name(statement->worker), statement->naming);
}

static void
handle_event(Lane *lane, ConnectionEvent event)
{
	Statement *statement = linitial(lane->statements);

	/* A server that shuts down says why before the connection breaks. */
	if (lane->error == NULL)
		lane->error = remote_error_of_event(&lane->connection, event);

	if (event == EVENT_RESULT)
		take_rows(lane, statement);
	else if (event == EVENT_WANTS_ROWS)
		connection_expect_results(&lane->connection,
								  PQputCopyEnd(lane->borrowed, "a round has no rows"));
	else
		finish_statement(lane, statement, event != EVENT_DONE);
}

static void
run_lanes(List *lanes)
{
	ListCell *cell;

	foreach (cell, lanes)
	{
		Lane *lane = lfirst(cell);

		connection_adopt(&lane->connection, lane->borrowed);
		send_statement(lane);
	}
	while (connection_wait(lanes, CONTROL_WAIT_NAME, true))
		foreach (cell, lanes)
		{
			Lane *lane = lfirst(cell);
			ConnectionEvent event;

			while ((event = connection_next_event(&lane->connection)) != EVENT_NONE)
				handle_event(lane, event);
		}
}

List *
round_workers(List *statements)
{
	List *workers = NIL;
	ListCell *cell;

	foreach (cell, statements)
		workers =
			lappend(workers, unconstify(Worker *, ((Statement *) lfirst(cell))->worker));
	return workers;
}

static List *
borrow_lanes(List *statements)
{
	List *lanes = NIL;
	ListCell *cell;

	opening_run(round_workers(statements));
	foreach (cell, statements)
		lanes = add_to_lane(lanes, lfirst(cell));
	return lanes;
}

void
round_run(List *statements)
{
	/* Borrowing may use a connection, so nothing is sent until all are borrowed. */
	List *volatile lanes = borrow_lanes(statements);

	PG_TRY();
	{
		run_lanes(lanes);
	}
	PG_FINALLY();
	{
		ListCell *cell;

		foreach (cell, lanes)
			connection_give_back(lfirst(cell));
	}
	PG_END_TRY();
}
