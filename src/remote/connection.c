/*
 * connection.c
 *	  The wait loop, which drives every libpq connection that join_opt uses.
 *
 * No libpq call is allowed to block, because a backend that is blocked in libpq cannot be
 * cancelled.  The exception is the lookup of a host's name, which libpq does while it
 * connects.  This file knows nothing of what the connections carry.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "remote/connection.h"

/* After an error, a server gets so long to take more of a message that is half sent. */
#define GIVE_BACK_SILENCE_MS 5000

static void
expect(Connection *connection, ConnectionState state, int socket_events)
{
	connection->state = state;
	connection->socket_events = socket_events;
	connection->deadline = connection->silence_limit_ms == 0
							   ? DT_NOEND
							   : TimestampTzPlusMilliseconds(
									 GetCurrentTimestamp(), connection->silence_limit_ms);
}

static void
clear_result(Connection *connection)
{
	PQclear(connection->result);
	connection->result = NULL;
}

static void
ignore_notice(void *argument, const char *message)
{
}

void
connection_open(Connection *connection, const char *const *keywords,
				const char *const *values)
{
	Assert(connection->conn == NULL && connection->state == STATE_IDLE);
	expect(connection, STATE_CONNECTING, WL_SOCKET_WRITEABLE);
	if (AcquireExternalFD())
	{
		connection->conn = PQconnectStartParams(keywords, values, true);
		if (connection->conn == NULL)
			ReleaseExternalFD();
	}
	if (PQstatus(connection->conn) == CONNECTION_BAD)
		connection->outcome = EVENT_BROKE;
	else
		PQsetNoticeProcessor(connection->conn, ignore_notice, NULL);
}

static void
forget(Connection *connection)
{
	clear_result(connection);
	*connection = (Connection){.silence_limit_ms = connection->silence_limit_ms};
}

void
connection_close(Connection *connection)
{
	if (connection->conn != NULL)
	{
		PQfinish(connection->conn);
		ReleaseExternalFD();
	}
	forget(connection);
}

void
connection_adopt(Connection *connection, PGconn *conn)
{
	Assert(connection->conn == NULL);
	connection->conn = conn;

	/* This fails only on a broken connection, where the first send will fail as well. */
	(void) PQsetnonblocking(conn, true);
}

/*
 * Sends what the socket takes.  A server that cannot send stops receiving, so we read
 * too.
 */
static void
flush(Connection *connection, ConnectionState state)
{
	int unsent = PQflush(connection->conn);

	expect(connection, state, WL_SOCKET_READABLE | (unsent ? WL_SOCKET_WRITEABLE : 0));
	if (unsent < 0)
		connection->outcome = EVENT_BROKE;
	else if (unsent == 0 && state == STATE_SENDING)
		connection->outcome = EVENT_DONE;
}

static void
start_sending(Connection *connection, ConnectionState state, int was_queued)
{
	Assert(connection->state == STATE_IDLE);
	if (was_queued == 1)
		flush(connection, state);
	else
	{
		connection->state = state;
		connection->outcome = EVENT_BROKE;
	}
}

void
connection_expect_results(Connection *connection, int was_queued)
{
	start_sending(connection, STATE_AWAITING, was_queued);
}

void
connection_expect_sending(Connection *connection, int was_queued)
{
	start_sending(connection, STATE_SENDING, was_queued);
}

static void
continue_connecting(Connection *connection)
{
	PostgresPollingStatusType status = PQconnectPoll(connection->conn);

	if (status == PGRES_POLLING_READING)
		expect(connection, STATE_CONNECTING, WL_SOCKET_READABLE);
	else if (status == PGRES_POLLING_WRITING)
		expect(connection, STATE_CONNECTING, WL_SOCKET_WRITEABLE);
	else if (status == PGRES_POLLING_OK && PQsetnonblocking(connection->conn, true) == 0)
		connection->outcome = EVENT_CONNECTED;
	else
		connection->outcome = EVENT_BROKE;
}

static void
use_socket(Connection *connection)
{
	if (connection->state == STATE_CONNECTING)
		continue_connecting(connection);
	else if (PQconsumeInput(connection->conn))
		flush(connection, connection->state);
	else
		connection->outcome = EVENT_BROKE;
}

ConnectionEvent
connection_next_event(Connection *connection)
{
	ConnectionEvent event = connection->outcome;

	clear_result(connection);
	if (event == EVENT_NONE && connection->state == STATE_AWAITING &&
		!PQisBusy(connection->conn))
	{
		connection->result = PQgetResult(connection->conn);
		if (connection->result == NULL)
			event = EVENT_DONE;
		else if (PQresultStatus(connection->result) == PGRES_COPY_IN)
			event = EVENT_WANTS_ROWS;
		else
			return EVENT_RESULT;
	}
	if (event != EVENT_NONE)
	{
		connection->state = STATE_IDLE;
		connection->outcome = EVENT_NONE;
	}
	return event;
}

/*
 * The set is made anew for each wait, because a socket changes while libpq connects.
 * Before PostgreSQL 17 nothing would close its descriptor after an error.
 */
static int
wait_for_sockets(List *busy, long timeout, const char *wait_name, WaitEvent *events)
{
	int capacity = list_length(busy) + 2;
	WaitEventSet *set = CreateWaitEventSet(CurrentResourceOwner, capacity);
	volatile int nevents = 0;

	PG_TRY();
	{
		ListCell *cell;

		AddWaitEventToSet(set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
		AddWaitEventToSet(set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
		foreach (cell, busy)
		{
			Connection *connection = lfirst(cell);

			AddWaitEventToSet(set, connection->socket_events, PQsocket(connection->conn),
							  NULL, connection);
		}
		nevents = WaitEventSetWait(set, timeout, events, capacity,
								   compat_wait_event(wait_name));
	}
	PG_FINALLY();
	{
		FreeWaitEventSet(set);
	}
	PG_END_TRY();
	return nevents;
}

static void
serve_sockets(List *busy, const char *wait_name, bool may_sleep)
{
	WaitEvent *events = palloc((list_length(busy) + 2) * sizeof(WaitEvent));
	TimestampTz start = GetCurrentTimestamp();
	TimestampTz deadline = may_sleep ? DT_NOEND : start;
	bool saw_latch = false;
	int nevents;
	ListCell *cell;

	foreach (cell, busy)
		deadline = Min(deadline, ((Connection *) lfirst(cell))->deadline);
	nevents = wait_for_sockets(
		busy,
		deadline == DT_NOEND ? -1 : TimestampDifferenceMilliseconds(start, deadline),
		wait_name, events);
	for (int i = 0; i < nevents; i++)
		if (events[i].user_data != NULL)
			use_socket(events[i].user_data);
		else
			saw_latch = true;
	pfree(events);

	/* A latch that is set hides the sockets' events, so it proves no silence. */
	if (saw_latch)
	{
		ResetLatch(MyLatch);
		return;
	}

	/*
	 * The caller may have been busy elsewhere, so only a look after the deadline counts.
	 */
	foreach (cell, busy)
	{
		Connection *connection = lfirst(cell);

		if (connection->outcome == EVENT_NONE && connection->deadline <= start)
			connection->outcome = EVENT_TIMED_OUT;
	}
}

bool
connection_wait(List *connections, const char *wait_name, bool may_sleep)
{
	List *busy = NIL;
	bool has_outcome = false;
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	foreach (cell, connections)
	{
		Connection *connection = lfirst(cell);

		if (connection->outcome != EVENT_NONE)
			has_outcome = true;
		else if (connection->state != STATE_IDLE)
			busy = lappend(busy, connection);
	}
	if (busy == NIL)
		return has_outcome;
	serve_sockets(busy, wait_name, may_sleep && !has_outcome);
	list_free(busy);
	CHECK_FOR_INTERRUPTS();
	return true;
}

ConnectionEvent
connection_await(Connection *connection, const char *wait_name)
{
	List *only = list_make1(connection);
	ConnectionEvent event;

	Assert(connection->state != STATE_IDLE);
	while ((event = connection_next_event(connection)) == EVENT_NONE)
		(void) connection_wait(only, wait_name, true);
	list_free(only);
	return event;
}

void
connection_break(Connection *connection)
{
	(void) shutdown(PQsocket(connection->conn), SHUT_RDWR);
	while (PQconsumeInput(connection->conn) &&
		   PQstatus(connection->conn) != CONNECTION_BAD)
		continue;
}

/*
 * A server takes no notice of a cancel request while it waits for the rest of a message,
 * and libpq does not change modes with bytes unsent.  So the message must be completed.
 * If the server will not take it, all that we can do is to break the connection.
 */
static void
complete_message(Connection *connection)
{
	ConnectionEvent event;

	HOLD_INTERRUPTS();
	connection->silence_limit_ms = GIVE_BACK_SILENCE_MS;
	connection->outcome = EVENT_NONE;
	flush(connection, STATE_SENDING);
	event = connection_await(connection, CONTROL_WAIT_NAME);
	RESUME_INTERRUPTS();
	if (event == EVENT_TIMED_OUT)
		connection_break(connection);
}

void
connection_give_back(Connection *connection)
{
	if (connection->conn != NULL && PQsetnonblocking(connection->conn, false) != 0 &&
		PQstatus(connection->conn) != CONNECTION_BAD)
	{
		complete_message(connection);
		(void) PQsetnonblocking(connection->conn, false);
	}
	forget(connection);
}

char *
connection_failure(const Connection *connection)
{
	return connection->conn == NULL ? pstrdup("too many open files")
									: pchomp(PQerrorMessage(connection->conn));
}
