/*
 * opening.c
 *	  Opens the transactions and savepoints of several workers in one round trip.
 *
 * postgres_fdw sends START TRANSACTION, and each SAVEPOINT, to one server at a time and
 * waits for the reply.  With eight workers that is most of a small query's time.  So we
 * send the same statements to all of them at once, and enter in postgres_fdw's records
 * that it has been done.  The transactions are then its own to commit or roll back.
 *
 * Connecting is left to postgres_fdw.  So is a transaction that fails to start: the
 * connection may merely be stale, in which case postgres_fdw makes a new one, and
 * otherwise it runs into the same error and raises it.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "remote/borrow.h"
#include "remote/error.h"
#include "remote/opening.h"
#include "remote/worker.h"

typedef struct Opening
{
	Connection connection; /* comes first, so that the wait loop takes a list of these */
	const Worker *worker;
	CacheEntry *entry;
	OpeningTask task;
	text **answer;
	RemoteError *error;
	bool is_rolling_back;
} Opening;

/* The question has a transaction of its own, so that the user's takes no snapshot yet. */
static void
start(Opening *opening, const char *question)
{
	const char *sql;

	if (!borrow_start_opening(opening->entry, &opening->task))
		return;
	sql = opening->task.sql;
	if (question != NULL && opening->task.starts_transaction)
		sql = psprintf("BEGIN ISOLATION LEVEL READ COMMITTED; %s; ROLLBACK; %s", question,
					   sql);
	connection_adopt(&opening->connection, opening->task.connection);
	connection_expect_results(&opening->connection,
							  PQsendQuery(opening->task.connection, sql));
}

static void
handle_event(Opening *opening, ConnectionEvent event)
{
	const PGresult *result = opening->connection.result;
	PGconn *conn = opening->task.connection;

	if (opening->error == NULL)
		opening->error = remote_error_of_event(&opening->connection, event);

	if (event == EVENT_RESULT)
	{
		if (PQntuples(result) == 1 && !PQgetisnull(result, 0, 0))
			*opening->answer = cstring_to_text(PQgetvalue(result, 0, 0));
	}
	else if (opening->error == NULL)
		borrow_end_opening(opening->entry, true);
	else if (!opening->task.starts_transaction)
		return; /* see raise_failed_savepoint() */
	else if (PQtransactionStatus(conn) == PQTRANS_INERROR && !opening->is_rolling_back)
	{
		opening->is_rolling_back = true;
		connection_expect_results(&opening->connection, PQsendQuery(conn, "ROLLBACK"));
	}
	else
	{
		/* The next connection may lead to a server that has changed. */
		*opening->answer = NULL;
		borrow_end_opening(opening->entry, false);
	}
}

/*
 * A transaction that is under way cannot be replaced, so its entry stays marked as
 * changing.  The error waits until the others are open, or they would be given up too.
 */
static void
raise_failed_savepoint(List *openings)
{
	ListCell *cell;

	foreach (cell, openings)
	{
		const Opening *opening = lfirst(cell);

		if (opening->error != NULL && !opening->task.starts_transaction)
			remote_error_raise(opening->error, worker_name(opening->worker),
							   NAME_IN_MESSAGE);
	}
}

static void
run_openings(List *openings, const char *question)
{
	ListCell *cell;

	foreach (cell, openings)
		start(lfirst(cell), question);
	while (connection_wait(openings, CONTROL_WAIT_NAME, true))
		foreach (cell, openings)
		{
			Opening *opening = lfirst(cell);
			ConnectionEvent event;

			while ((event = connection_next_event(&opening->connection)) != EVENT_NONE)
				handle_event(opening, event);
		}
}

static List *
find_openings(List *workers, text **answers)
{
	List *openings = NIL;
	ListCell *cell;

	foreach (cell, workers)
	{
		CacheEntry *entry = borrow_find_lagging(lfirst(cell));
		Opening *opening;

		if (entry == NULL)
			continue;
		if (openings == NIL)
			borrow_announce(lfirst(cell), entry);
		opening = palloc(sizeof(Opening));
		*opening = (Opening){.worker = lfirst(cell),
							 .entry = entry,
							 .answer = &answers[foreach_current_index(cell)]};
		openings = lappend(openings, opening);
	}
	return openings;
}

text **
opening_run_asking(List *workers, const char *question)
{
	text **answers = (text **) palloc0(list_length(workers) * sizeof(text *));
	List *volatile openings = find_openings(workers, answers);

	PG_TRY();
	{
		run_openings(openings, question);
	}
	PG_FINALLY();
	{
		ListCell *cell;

		foreach (cell, openings)
			connection_give_back(lfirst(cell));
	}
	PG_END_TRY();
	raise_failed_savepoint(openings);
	return answers;
}

void
opening_run(List *workers)
{
	(void) opening_run_asking(workers, NULL);
}
