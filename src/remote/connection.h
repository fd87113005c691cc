/*
 * connection.h
 *	  The wait loop, which drives every libpq connection that join_opt uses.
 *
 * A caller starts work on any number of connections, and then alternates between two
 * calls.  connection_next_event() reports what has happened on one connection, and never
 * waits.  connection_wait() sleeps until more may have happened on any of them:
 *
 *		do
 *			foreach (cell, connections)
 *				while ((event = connection_next_event(lfirst(cell))) != EVENT_NONE)
 *					...
 *		while (connection_wait(connections, "JoinOptSomething", true));
 *
 * Trouble with a connection is an event and not an error, so the caller decides what it
 * means.  Only an interrupt raises an error here.
 */
#ifndef JOIN_OPT_CONNECTION_H
#define JOIN_OPT_CONNECTION_H

#include "datatype/timestamp.h"
#include "libpq-fe.h"
#include "nodes/pg_list.h"

/* The wait event of the connections that we adopt from postgres_fdw. */
#define CONTROL_WAIT_NAME "JoinOptControl"

typedef enum ConnectionState
{
	STATE_IDLE,
	STATE_CONNECTING,
	STATE_SENDING, /* the rows of a COPY, to which the server does not reply */
	STATE_AWAITING /* the results of a statement, which may not all be sent yet */
} ConnectionState;

typedef enum ConnectionEvent
{
	EVENT_NONE,
	EVENT_RESULT, /* it is in Connection.result until the next event */

	/* After any of these the connection is idle. */
	EVENT_CONNECTED,
	EVENT_DONE,		  /* all results have come, or all rows have been sent */
	EVENT_WANTS_ROWS, /* a COPY FROM STDIN has begun */
	EVENT_BROKE,	  /* connection_failure() says why */
	EVENT_TIMED_OUT
} ConnectionEvent;

/* A zeroed one is closed and idle.  Callers may set only silence_limit_ms. */
typedef struct Connection
{
	PGconn *conn;
	PGresult *result;	  /* kept here, so that an error does not leak it */
	int silence_limit_ms; /* how long the socket may stay quiet; 0 for ever */

	ConnectionState state;
	ConnectionEvent outcome; /* has ended the state, and is not reported yet */
	int socket_events;
	TimestampTz deadline;
} Connection;

/* Starts to connect, with the arguments of PQconnectStartParams().  Drops notices. */
extern void connection_open(Connection *connection, const char *const *keywords,
							const char *const *values);

/* Must follow connection_open(), also after an error.  It abandons any work. */
extern void connection_close(Connection *connection);

/* Takes over an idle connection that belongs to someone else. */
extern void connection_adopt(Connection *connection, PGconn *conn);

/*
 * Must follow connection_adopt(), also after an error.  The owner gets the connection
 * back in blocking mode, with nothing left to send; a statement may still be running.
 */
extern void connection_give_back(Connection *connection);

/* Gives up on a connection, in a way that libpq, and so its owner, notices. */
extern void connection_break(Connection *connection);

/*
 * Follows a PQsendQuery(), PQsendQueryParams() or PQputCopyEnd(), with what it returned.
 */
extern void connection_expect_results(Connection *connection, int was_queued);

/* Likewise follows a PQputCopyData(). */
extern void connection_expect_sending(Connection *connection, int was_queued);

extern ConnectionEvent connection_next_event(Connection *connection);

/*
 * Returns false, at once, if all of the connections are idle.  The caller must have taken
 * the events of each until there was none.  The name is shown in pg_stat_activity.
 */
extern bool connection_wait(List *connections, const char *wait_name, bool may_sleep);

/* Waits for the next event of one connection, which must not be idle. */
extern ConnectionEvent connection_await(Connection *connection, const char *wait_name);

/* libpq's account of an EVENT_BROKE, in no known encoding. */
extern char *connection_failure(const Connection *connection);

#endif
