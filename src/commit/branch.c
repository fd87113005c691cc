/*
 * branch.c
 *	  The two phases of a commit, on postgres_fdw's connections.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/resowner.h"

#include "commit/branch.h"
#include "remote/link.h"

#define WAIT_NAME "JoinOptCommit"

/* The second phase cannot be cancelled, so it leaves a silent worker to the watcher. */
#define FINISH_SILENCE_MS 10000

Branch *
branch_make(Participant *participant)
{
	Branch *branch = palloc0(sizeof(Branch));

	branch->participant = participant;
	return branch;
}

static void
send_sql(Branch *branch)
{
	connection_expect_results(&branch->connection,
							  PQsendQuery(branch->connection.conn, branch->sql));
}

static void
handle_event(Branch *branch, ConnectionEvent event)
{
	if (branch->error == NULL)
		branch->error = remote_error_of_event(&branch->connection, event);
	if (event == EVENT_CONNECTED)
		send_sql(branch);
	else if (event == EVENT_TIMED_OUT &&
			 branch->connection.conn == branch->participant->conn)
		connection_break(&branch->connection);
	else if (event == EVENT_RESULT && PQntuples(branch->connection.result) > 0)
		branch->value = pstrdup(PQgetvalue(branch->connection.result, 0, 0));
}

/* Returns when all are idle, or else when one fails and that is to be raised. */
static void
await_branches(List *branches, bool raises)
{
	ListCell *cell;

	while (connection_wait(branches, WAIT_NAME, true))
		foreach (cell, branches)
		{
			Branch *branch = lfirst(cell);
			ConnectionEvent event;

			while ((event = connection_next_event(&branch->connection)) != EVENT_NONE)
				handle_event(branch, event);
			if (raises && branch->error != NULL && branch->connection.state == STATE_IDLE)
				remote_error_raise(branch->error, NameStr(branch->participant->name),
								   NAME_IN_CONTEXT);
		}
}

void
branches_run(List *branches)
{
	ListCell *cell;

	PG_TRY();
	{
		foreach (cell, branches)
		{
			Branch *branch = lfirst(cell);

			connection_adopt(&branch->connection, branch->participant->conn);
			send_sql(branch);
		}
		await_branches(branches, true);
	}
	PG_FINALLY();
	{
		foreach (cell, branches)
			connection_give_back(lfirst(cell));
	}
	PG_END_TRY();
}

static char *
address_of(PGconn *conn)
{
	PQconninfoOption *options = PQconninfo(conn);
	StringInfoData address;

	if (options == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	initStringInfo(&address);
	for (PQconninfoOption *option = options; option->keyword != NULL; option++)
		if (option->val != NULL)
			link_append_keyword(&address, option->keyword, option->val);
	PQconninfoFree(options);
	return address.data;
}

/*
 * postgres_fdw is about to commit each connection's transaction, so it gets an empty
 * one.
 */
void
branches_prepare(List *branches)
{
	ListCell *cell;

	foreach (cell, branches)
	{
		Branch *branch = lfirst(cell);

		branch->address = address_of(branch->participant->conn);
		branch->sql =
			psprintf("PREPARE TRANSACTION %s; BEGIN", quote_literal_cstr(branch->name));
	}
	branches_run(branches);
}

/* postgres_fdw closes a connection that failed, that it may not keep, or that is
 * outdated. */
static void
start_finishing(Branch *branch, bool is_commit)
{
	PGconn *conn = branch->participant->conn;
	const char *keywords[] = {"dbname", NULL};
	const char *values[] = {branch->address, NULL};

	branch->error = NULL;
	branch->sql = psprintf("%s PREPARED %s", is_commit ? "COMMIT" : "ROLLBACK",
						   quote_literal_cstr(branch->name));
	branch->connection.silence_limit_ms = FINISH_SILENCE_MS;
	if (PQtransactionStatus(conn) == PQTRANS_IDLE)
	{
		connection_adopt(&branch->connection, conn);
		send_sql(branch);
	}
	else
		connection_open(&branch->connection, keywords, values);
}

static void
end_finishing(Branch *branch, bool is_commit)
{
	if (branch->connection.conn == branch->participant->conn)
		connection_give_back(&branch->connection);
	else
		connection_close(&branch->connection);

	/* A rollback is also sent to those that never came to prepare. */
	if (branch->error != NULL &&
		(is_commit || branch->error->sqlstate != ERRCODE_UNDEFINED_OBJECT))
		ereport(
			WARNING, errcode(branch->error->sqlstate),
			is_commit
				? errmsg(
					  "the transaction is committed, but server \"%s\" does not show it yet",
					  NameStr(branch->participant->name))
				: errmsg(
					  "the transaction is rolled back, but may still hold locks on server \"%s\"",
					  NameStr(branch->participant->name)),
			errdetail_internal("%s", branch->error->message),
			errhint("It is settled there as soon as the server answers again."));
}

void
branches_finish(List *branches, bool is_commit)
{
	ResourceOwner owner = CurrentResourceOwner;
	ListCell *cell;

	/* The owner is being released, and would refuse to take the wait loop's resources. */
	CurrentResourceOwner = NULL;
	foreach (cell, branches)
		if (((Branch *) lfirst(cell))->sql == NULL)
			branches = foreach_delete_current(branches, cell);
		else
			start_finishing(lfirst(cell), is_commit);
	await_branches(branches, false);
	foreach (cell, branches)
		end_finishing(lfirst(cell), is_commit);
	CurrentResourceOwner = owner;
}
