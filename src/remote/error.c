/*
 * error.c
 *	  Turns another server's error into one of ours.
 *
 * The error keeps its SQLSTATE, detail, hint and context, and gains the server's name.
 * It never quotes the statement, which may be long and is of no use to the user.
 */
#include "postgres.h"

#include "remote/error.h"

static char *
copy_field(const PGresult *result, int code)
{
	const char *field = PQresultErrorField(result, code);

	return field != NULL ? pstrdup(field) : NULL;
}

RemoteError *
remote_error_of_event(const Connection *connection, ConnectionEvent event)
{
	const PGresult *result = connection->result;
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	RemoteError *error;

	if (event != EVENT_BROKE && event != EVENT_TIMED_OUT &&
		(event != EVENT_RESULT || PQresultStatus(result) != PGRES_FATAL_ERROR))
		return NULL;

	error = palloc(sizeof(RemoteError));
	if (state != NULL && strlen(state) == 5)
		*error = (RemoteError){
			.sqlstate = MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]),
			.message = copy_field(result, PG_DIAG_MESSAGE_PRIMARY),
			.detail = copy_field(result, PG_DIAG_MESSAGE_DETAIL),
			.hint = copy_field(result, PG_DIAG_MESSAGE_HINT),
			.context = copy_field(result, PG_DIAG_CONTEXT),
		};
	else
		*error = (RemoteError){
			.sqlstate = ERRCODE_CONNECTION_FAILURE,
			.is_lost_connection = true,
			.message = event == EVENT_TIMED_OUT ? pstrdup("It did not answer in time.")
												: connection_failure(connection),
		};
	if (error->message == NULL)
		error->message = pstrdup("an error without a message");
	return error;
}

void
remote_error_raise(const RemoteError *error, const char *server, ErrorNaming naming)
{
	if (error->is_lost_connection)
		ereport(ERROR, errcode(error->sqlstate),
				errmsg("lost the connection to server \"%s\"", server),
				errdetail_internal("%s", error->message));
	ereport(
		ERROR, errcode(error->sqlstate),
		naming == NAME_IN_MESSAGE ? errmsg("on server \"%s\": %s", server, error->message)
								  : errmsg_internal("%s", error->message),
		error->detail ? errdetail_internal("%s", error->detail) : 0,
		error->hint ? errhint("%s", error->hint) : 0,
		error->context && naming != NAME_AS_CONTEXT ? errcontext("%s", error->context)
													: 0,
		naming != NAME_IN_MESSAGE ? errcontext("join_opt on server \"%s\"", server) : 0);
}
