/*
 * session.c
 *	  Non-blocking libpq connections that belong to a resource owner.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "common/base64.h"
#include "common/sha2.h"
#include "foreign/foreign.h"
#include "libpq/libpq-be.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "remote/error.h"
#include "remote/link.h"
#include "remote/round.h"
#include "remote/session.h"

#define CONNECT_LIMIT_MS 10000
#define WAIT_NAME "JoinOptSetup"

/*
 * The text modes are those of column_set_text_modes().  The last two settings end the
 * work of a coordinator that died, and keep rows that it is about to drop.
 */
#define BEGIN_SQL                                                                        \
	"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL search_path = pg_catalog; "         \
	"SET LOCAL datestyle = ISO; SET LOCAL intervalstyle = postgres; "                    \
	"SET LOCAL extra_float_digits = 3; SET LOCAL standard_conforming_strings = on; "     \
	"SET LOCAL array_nulls = on; SET LOCAL idle_in_transaction_session_timeout = 0; "    \
	"SET LOCAL lc_monetary = 'C'; SET LOCAL xmloption = content; "                       \
	"SELECT set_config(name, CASE vartype WHEN 'enum' THEN 'on' ELSE '1s' END, true) "   \
	"FROM pg_settings WHERE (name, setting) IN "                                         \
	"(('client_connection_check_interval', '0'), ('synchronous_commit', 'off'))"

struct Session
{
	Oid server;
	char name[NAMEDATALEN];
	ResourceOwner owner;
	Connection connection;
	int64 copied;
};

static List *sessions = NIL;

static void
close_session(Session *session)
{
	connection_close(&session->connection);
	pfree(session);
}

static void
close_owned(ResourceReleasePhase phase, bool is_commit, bool is_top, void *unused)
{
	ListCell *cell;

	foreach (cell, sessions)
		if (((Session *) lfirst(cell))->owner == CurrentResourceOwner)
		{
			close_session(lfirst(cell));
			sessions = foreach_delete_current(sessions, cell);
		}
}

static Session *
find_session(Oid server)
{
	ListCell *cell;

	foreach (cell, sessions)
		if (((Session *) lfirst(cell))->server == server)
			return lfirst(cell);
	return NULL;
}

Session *
session_of(Oid server)
{
	Session *session = find_session(server);

	if (session == NULL)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_DOES_NOT_EXIST),
				errmsg("there is no set-up connection to server \"%s\"",
					   GetForeignServer(server)->servername));
	return session;
}

static Session *
new_session(const ForeignServer *server)
{
	static bool is_registered = false;
	Session *session = find_session(server->serverid);
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	if (!is_registered)
		RegisterResourceReleaseCallback(close_owned, NULL);
	is_registered = true;
	if (session != NULL)
	{
		sessions = list_delete_ptr(sessions, session);
		close_session(session);
	}
	session = palloc(sizeof(Session));
	*session = (Session){.server = server->serverid, .owner = CurrentResourceOwner};
	strlcpy(session->name, server->servername, NAMEDATALEN);
	sessions = lappend(sessions, session);
	MemoryContextSwitchTo(caller);
	return session;
}

/* Raises any error that the event brings. */
static ConnectionEvent
next_event(Session *session)
{
	ConnectionEvent event = connection_await(&session->connection, WAIT_NAME);
	RemoteError *error = remote_error_of_event(&session->connection, event);

	if (error != NULL)
		remote_error_raise(error, session->name, NAME_IN_MESSAGE);
	return event;
}

static void
append_scram_key(StringInfo string, const char *keyword, const uint8 *key)
{
	char encoded[2 * PG_SHA256_DIGEST_LENGTH];
	int length = pg_b64_encode((const void *) key, PG_SHA256_DIGEST_LENGTH, encoded,
							   sizeof(encoded) - 1);

	Assert(length > 0);
	encoded[length] = '\0';
	link_append_keyword(string, keyword, encoded);
}

/*
 * Logs in with the keys that this session's client proved to have, as postgres_fdw does.
 */
static void
pass_scram_through(StringInfo string, List *server_options, List *user_options)
{
	const uint8 *client_key = compat_scram_key(ClientKey);
	const char *option = link_option(list_concat_copy(server_options, user_options),
									 "use_scram_passthrough");
	bool is_wanted = false;

	if (client_key == NULL || option == NULL || !parse_bool(option, &is_wanted) ||
		!is_wanted)
		return;
	append_scram_key(string, "scram_client_key", client_key);
	append_scram_key(string, "scram_server_key", compat_scram_key(ServerKey));
	link_append_keyword(string, "require_auth", "scram-sha-256");
}

/*
 * Those of the options that are libpq's; a link has its own in one string.  Where both
 * have one, such as sslcert, the user mapping's counts.
 */
static char *
connection_string(const ForeignServer *server, Oid role)
{
	List *user_options = GetUserMapping(role, server->serverid)->options;
	List *options = list_concat_copy(user_options, server->options);
	PQconninfoOption *known = PQconninfoParse("", NULL);
	StringInfoData string;

	initStringInfo(&string);
	if (link_find(server->servername) != NULL)
		appendStringInfoString(&string, link_option(options, "address"));
	for (PQconninfoOption *option = known; option && option->keyword; option++)
		if (link_option(options, option->keyword) != NULL)
			link_append_keyword(&string, option->keyword,
								link_option(options, option->keyword));
	PQconninfoFree(known);
	pass_scram_through(&string, server->options, user_options);
	link_append_keyword(&string, "application_name", "join_opt set-up");
	link_append_keyword(&string, "client_encoding", GetDatabaseEncodingName());
	return string.data;
}

Session *
session_open_as(Oid id, Oid role, int silence_limit_ms)
{
	ForeignServer *server = GetForeignServer(id);
	const char *keywords[] = {"dbname", NULL};
	const char *values[] = {connection_string(server, role), NULL};
	Session *session = new_session(server);
	Connection *connection = &session->connection;
	RemoteError *error;

	connection->silence_limit_ms = CONNECT_LIMIT_MS;
	connection_open(connection, keywords, values);
	error = remote_error_of_event(connection, connection_await(connection, WAIT_NAME));
	if (error != NULL)
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to server \"%s\"", session->name),
				errdetail_internal("%s", error->message),
				errhint("Check its address, the user mapping, and its pg_hba.conf."));
	connection->silence_limit_ms = silence_limit_ms;

	/* A link's role may run no SQL, so all that it shows is that the way is open. */
	if (link_find(server->servername) == NULL)
	{
		session_send(session, BEGIN_SQL, NULL);
		(void) session_finish(session);
	}
	return session;
}

Session *
session_open(Oid id)
{
	return session_open_as(id, GetUserId(), 0);
}

/*
 * An error that the caller caught may have left results unread.  The session's
 * transaction has then failed, and nothing more can be done in it.
 */
static void
require_idle(const Session *session)
{
	if (session->connection.state != STATE_IDLE)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the set-up connection to server \"%s\" is still busy",
					   session->name));
}

void
session_send(Session *session, const char *sql, const char *argument)
{
	PGconn *conn = session->connection.conn;

	require_idle(session);
	connection_expect_results(
		&session->connection,
		argument ? PQsendQueryParams(conn, sql, 1, NULL, &argument, NULL, NULL, 0)
				 : PQsendQuery(conn, sql));
}

char *
session_finish(Session *session)
{
	char *value = NULL;

	while (next_event(session) == EVENT_RESULT)
	{
		PGresult *result = session->connection.result;

		session->copied = strtoll(PQcmdTuples(result), NULL, 10);
		value = PQntuples(result) == 0 || PQgetisnull(result, 0, 0)
					? NULL
					: pstrdup(PQgetvalue(result, 0, 0));
	}
	return value;
}

void
session_put_rows(Session *session, const char *data, int size)
{
	connection_expect_sending(&session->connection,
							  PQputCopyData(session->connection.conn, data, size));
	(void) next_event(session);
}

void
session_end_rows(Session *session)
{
	connection_expect_results(&session->connection,
							  PQputCopyEnd(session->connection.conn, NULL));
}

int64
session_finish_rows(Session *session)
{
	(void) session_finish(session);
	return session->copied;
}

void
session_execute(List *statements)
{
	ListCell *cell;

	foreach (cell, statements)
	{
		Statement *statement = lfirst(cell);

		session_send(session_of(statement->worker->server), statement->sql,
					 statement->argument ? text_to_cstring(statement->argument) : NULL);
	}
	foreach (cell, statements)
	{
		Statement *statement = lfirst(cell);
		char *value = session_finish(session_of(statement->worker->server));

		statement->result = value ? cstring_to_text(value) : NULL;
	}
}
