/*
 * error.h
 *	  Turns another server's error into one of ours.
 */
#ifndef JOIN_OPT_ERROR_H
#define JOIN_OPT_ERROR_H

#include "remote/connection.h"

/* A copy of an error's fields, which outlives the PGresult.  Absent ones are NULL. */
typedef struct RemoteError
{
	int sqlstate;
	bool is_lost_connection; /* libpq made it up, and the message is libpq's */
	char *message;
	char *detail;
	char *hint;
	char *context;
} RemoteError;

/* Where an error names its server. */
typedef enum ErrorNaming
{
	NAME_IN_CONTEXT, /* for the user's query, whose message must not change */
	NAME_IN_MESSAGE, /* for a statement of our own */
	NAME_AS_CONTEXT	 /* for the user's command, run by a script that is of no interest */
} ErrorNaming;

/* Returns NULL if the event, which the connection has just reported, is no error. */
extern RemoteError *remote_error_of_event(const Connection *connection,
										  ConnectionEvent event);

extern __attribute__((noreturn)) void
remote_error_raise(const RemoteError *error, const char *server, ErrorNaming naming);

#endif
