/*
 * session.c
 *	  Non-blocking libpq connections that belong to a resource owner.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "common/base64.h"
#include "foreign/foreign.h"
#include "libpq-fe.h"
#include "libpq/libpq-be.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "remote/control.h"
#include "remote/link.h"
#include "remote/session.h"

#define CONNECT_LIMIT_MS 10000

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
	PGconn *conn;
	PGresult *result; /* kept here, so that an error does not leak it */
	int64 copied;
};

static List *sessions = NIL;

static void
close_session(Session *session)
{
	PQclear(session->result);
	PQfinish(session->conn);
	ReleaseExternalFD();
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
	ReserveExternalFD();
	MemoryContextSwitchTo(caller);
	return session;
}

/* Returns the socket's events; none if the time ran out or the latch was set. */
static int
wait_for(const Session *session, int events, long milliseconds)
{
	int ready = WaitLatchOrSocket(
		MyLatch,
		events | WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (milliseconds < 0 ? 0 : WL_TIMEOUT),
		PQsocket(session->conn), milliseconds, compat_wait_event("JoinOptSetup"));

	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	return ready & events;
}

static void
require_connection(const Session *session, bool is_well)
{
	if (!is_well)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("lost the connection to server \"%s\"", session->name),
				errdetail_internal("%s", pchomp(PQerrorMessage(session->conn))));
}

static char *
error_field(const Session *session, int code)
{
	char *field = PQresultErrorField(session->result, code);

	return field ? pstrdup(field) : NULL;
}

static void
require_success(const Session *session)
{
	char *state = error_field(session, PG_DIAG_SQLSTATE);
	char *detail = error_field(session, PG_DIAG_MESSAGE_DETAIL);
	char *hint = error_field(session, PG_DIAG_MESSAGE_HINT);

	if (PQresultStatus(session->result) != PGRES_FATAL_ERROR)
		return;
	if (state == NULL || strlen(state) != 5)
	{
		require_connection(session, false);
		pg_unreachable();
	}
	ereport(
		ERROR, errcode(MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4])),
		errmsg("on server \"%s\": %s", session->name,
			   error_field(session, PG_DIAG_MESSAGE_PRIMARY)),
		detail ? errdetail_internal("%s", detail) : 0, hint ? errhint("%s", hint) : 0);
}

static void
ignore_notice(void *arg, const char *message)
{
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

/* Logs in with the keys that this session's client proved to have, as postgres_fdw does.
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
connection_string(const ForeignServer *server)
{
	List *user_options = GetUserMapping(GetUserId(), server->serverid)->options;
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
session_open(Oid id)
{
	ForeignServer *server = GetForeignServer(id);
	char *string = connection_string(server);
	Session *session = new_session(server);
	TimestampTz deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CONNECT_LIMIT_MS);
	PostgresPollingStatusType status = PGRES_POLLING_WRITING;
	long left = CONNECT_LIMIT_MS;

	session->conn = PQconnectStart(string);
	while (status != PGRES_POLLING_OK && PQstatus(session->conn) != CONNECTION_BAD &&
		   left > 0)
	{
		if (wait_for(session,
					 status == PGRES_POLLING_READING ? WL_SOCKET_READABLE
													 : WL_SOCKET_WRITEABLE,
					 left))
			status = PQconnectPoll(session->conn);
		left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
	}
	if (status != PGRES_POLLING_OK)
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to server \"%s\"", session->name),
				errdetail_internal("%s", left > 0 ? pchomp(PQerrorMessage(session->conn))
												  : "It did not answer in time."),
				errhint("Check its address, the user mapping, and its pg_hba.conf."));

	PQsetNoticeProcessor(session->conn, ignore_notice, NULL);
	require_connection(session, PQsetnonblocking(session->conn, true) == 0);

	/* A link's role may run no SQL, so all that it shows is that the way is open. */
	if (link_find(server->servername) == NULL)
	{
		session_send(session, BEGIN_SQL, NULL);
		(void) session_finish(session);
	}
	return session;
}

/* Reads meanwhile, since a server that cannot send stops receiving. */
static void
flush(const Session *session)
{
	int pending;

	while ((pending = PQflush(session->conn)) > 0)
		if (wait_for(session, WL_SOCKET_READABLE | WL_SOCKET_WRITEABLE, -1) &
			WL_SOCKET_READABLE)
			require_connection(session, PQconsumeInput(session->conn));
	require_connection(session, pending == 0);
}

void
session_send(Session *session, const char *sql, const char *argument)
{
	require_connection(session, argument ? PQsendQueryParams(session->conn, sql, 1, NULL,
															 &argument, NULL, NULL, 0)
										 : PQsendQuery(session->conn, sql));
	flush(session);
}

char *
session_finish(Session *session)
{
	char *value = NULL;

	do
	{
		while (PQisBusy(session->conn))
			if (wait_for(session, WL_SOCKET_READABLE, -1))
				require_connection(session, PQconsumeInput(session->conn));
		PQclear(session->result);
		session->result = PQgetResult(session->conn);
		if (session->result == NULL)
			break;
		require_success(session);
		session->copied = strtoll(PQcmdTuples(session->result), NULL, 10);
		value = PQntuples(session->result) == 0 || PQgetisnull(session->result, 0, 0)
					? NULL
					: pstrdup(PQgetvalue(session->result, 0, 0));
	} while (PQresultStatus(session->result) != PGRES_COPY_IN);
	return value;
}

void
session_put_rows(Session *session, const char *data, int size)
{
	require_connection(session, PQputCopyData(session->conn, data, size) == 1);
	flush(session);
}

void
session_end_rows(Session *session)
{
	require_connection(session, PQputCopyEnd(session->conn, NULL) == 1);
	flush(session);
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
