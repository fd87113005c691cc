/*
 * question.c
 *	  Runs a statement on postgres_fdw's connection, and takes it back.
 *
 * A remote transaction is REPEATABLE READ, so its first query fixes what all later ones
 * see.  Planning must not do that.  If the transaction is unused, it is therefore
 * replaced with a new one after the question.  If it is used, it has its snapshot, and a
 * savepoint only shields it from an error.  All of that is one message, and so one round
 * trip; a pooler never sees the connection outside a transaction.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "base/compat.h"
#include "remote/borrow.h"
#include "remote/question.h"

#define SAVEPOINT_SQL "SAVEPOINT question; "
#define ROLLBACK_SQL "ROLLBACK TO question; RELEASE question"

typedef struct Question
{
	Statement *statement;
	PGconn *connection;
	const char *undo_sql;

	/* Of the first error, if there was one. */
	int sqlstate;
	char *message;
	char *detail;
} Question;

static void
require_connection(const Question *question, bool is_well)
{
	if (!is_well)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("lost the connection to server \"%s\"",
					   worker_name(question->statement->worker)),
				errdetail_internal("%s", pchomp(PQerrorMessage(question->connection))));
}

/* A message of several statements takes no parameters, so $1 becomes a literal. */
static char *
with_argument(const Statement *statement)
{
	const char *place = NULL;

	if (statement->argument == NULL)
		return pstrdup(statement->sql);

	/* The last one, as a name that comes before it may hold anything. */
	for (const char *next = statement->sql; (next = strstr(next, "$1")) != NULL; next++)
		place = next;
	Assert(place != NULL);
	return psprintf("%.*s%s%s", (int) (place - statement->sql), statement->sql,
					quote_literal_cstr(text_to_cstring(statement->argument)),
					place + strlen("$1"));
}

static void
send_question(Question *question)
{
	bool is_unused = borrow_is_unused(question->connection);

	question->undo_sql = is_unused ? borrow_restart_sql() : ROLLBACK_SQL;
	require_connection(
		question,
		PQsendQuery(question->connection,
					psprintf("%s%s; %s", is_unused ? "" : SAVEPOINT_SQL,
							 with_argument(question->statement), question->undo_sql)));
}

static PGresult *
next_result(const Question *question)
{
	while (PQisBusy(question->connection))
	{
		int ready = WaitLatchOrSocket(
			MyLatch, WL_LATCH_SET | WL_SOCKET_READABLE | WL_EXIT_ON_PM_DEATH,
			PQsocket(question->connection), -1, compat_wait_event("JoinOptQuestion"));

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ready & WL_SOCKET_READABLE)
			require_connection(question, PQconsumeInput(question->connection));
	}
	return PQgetResult(question->connection);
}

static void
note_error(Question *question, const PGresult *result)
{
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);

	question->sqlstate =
		state && strlen(state) == 5
			? MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4])
			: ERRCODE_CONNECTION_FAILURE;
	question->message = pchomp(message ? message : PQresultErrorMessage(result));
	question->detail = detail ? pstrdup(detail) : NULL;
}

static void
read_results(Question *question)
{
	for (PGresult *result; (result = next_result(question)) != NULL; PQclear(result))
	{
		if (PQresultStatus(result) == PGRES_FATAL_ERROR && question->message == NULL)
			note_error(question, result);
		else if (PQntuples(result) > 0 && !PQgetisnull(result, 0, 0))
			question->statement->result = cstring_to_text(PQgetvalue(result, 0, 0));
	}
}

static void
finish_question(Question *question)
{
	read_results(question);

	/* The error kept the rest of the message from running. */
	if (question->sqlstate == ERRCODE_INSUFFICIENT_PRIVILEGE)
	{
		question->statement->was_denied = true;
		question->message = NULL;
		require_connection(question,
						   PQsendQuery(question->connection, question->undo_sql));
		read_results(question);
	}
}

static void
raise_any_error(const Question *question)
{
	if (question->message != NULL)
		ereport(ERROR, errcode(question->sqlstate),
				errmsg("on server \"%s\": %s", worker_name(question->statement->worker),
					   question->message),
				question->detail ? errdetail_internal("%s", question->detail) : 0);
}

void
question_ask(List *statements)
{
	List *round = NIL;
	List *connections = NIL;
	List *later = NIL;
	ListCell *cell;

	/* Two workers share a connection if their users share the PUBLIC mapping. */
	foreach (cell, statements)
	{
		Question *question = palloc0(sizeof(Question));

		question->statement = lfirst(cell);
		question->connection = borrow_connection(question->statement->worker);
		if (list_member_ptr(connections, question->connection))
			later = lappend(later, question->statement);
		else
			round = lappend(round, question);
		connections = lappend(connections, question->connection);
	}
	foreach (cell, round)
		send_question(lfirst(cell));
	foreach (cell, round)
		finish_question(lfirst(cell));
	foreach (cell, round)
		raise_any_error(lfirst(cell));
	if (later != NIL)
		question_ask(later);
}
