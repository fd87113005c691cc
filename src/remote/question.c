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

#include "utils/builtins.h"

#include "remote/borrow.h"
#include "remote/opening.h"
#include "remote/question.h"

#define SAVEPOINT_SQL "SAVEPOINT question; "
#define ROLLBACK_SQL "ROLLBACK TO question; RELEASE question"

/* A message of several statements takes no parameters, so $1 becomes a literal. */
static char *
with_argument(const Statement *statement)
{
	const char *place = NULL;

	if (statement->argument == NULL)
		return pstrdup(statement->sql);

	/* We take the last "$1", because a quoted name before it may hold anything. */
	for (const char *next = statement->sql; (next = strstr(next, "$1")) != NULL; next++)
		place = next;
	Assert(place != NULL);
	return psprintf("%.*s%s%s", (int) (place - statement->sql), statement->sql,
					quote_literal_cstr(text_to_cstring(statement->argument)),
					place + strlen("$1"));
}

static bool
is_denial(const RemoteError *error)
{
	return error->sqlstate == ERRCODE_INSUFFICIENT_PRIVILEGE;
}

/* A question leaves its transaction as used as it was, so several may share one. */
static Statement *
make_script(const Statement *question)
{
	bool is_unused = borrow_is_unused(borrow_connection(question->worker));
	const char *undo_sql = is_unused ? borrow_restart_sql() : ROLLBACK_SQL;
	Statement *script = palloc(sizeof(Statement));

	*script = (Statement){.worker = question->worker,
						  .sql = psprintf("%s%s; %s", is_unused ? "" : SAVEPOINT_SQL,
										  with_argument(question), undo_sql),
						  .form = FORM_SCRIPT,
						  .forgives = is_denial,
						  .undo_sql = undo_sql,
						  .naming = NAME_IN_MESSAGE};
	return script;
}

void
question_ask(List *statements)
{
	List *scripts = NIL;
	ListCell *cell;
	ListCell *script;

	opening_run(round_workers(statements));
	foreach (cell, statements)
		scripts = lappend(scripts, make_script(lfirst(cell)));
	round_run(scripts);
	forboth (cell, statements, script, scripts)
	{
		Statement *question = lfirst(cell);

		question->result = ((Statement *) lfirst(script))->result;
		question->was_denied = ((Statement *) lfirst(script))->error != NULL;
	}
}
