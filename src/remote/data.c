/*
 * data.c
 *	  The data channel: our own non-blocking libpq connections, one a link.
 *
 * They only copy spooled bytes by ticket, so they need no snapshot, and a chunk can
 * be asked for twice without harm.  The other end closes a connection that idles.
 */
#include "postgres.h"

#include "libpq-fe.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "port/pg_bswap.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "remote/link.h"
#include "remote/transfer.h"

/* A peer that is silent for so long is given up, and then left alone for a while. */
#define SILENCE_LIMIT_MS 5000
#define AVOID_MS 30000

typedef enum ConnectionState
{
	DATA_IDLE,
	DATA_CONNECTING,
	DATA_AWAITING /* the result for a chunk */
} ConnectionState;

typedef struct Connection
{
	char link[NAMEDATALEN];
	PGconn *conn;
	TimestampTz avoid_until;

	ConnectionState state;
	Transfer *transfer;
	int64 requested; /* bytes */
	PGresult *result;
	bool may_be_stale; /* left from an earlier transfer, so worth one new try */
	int wait_for;	   /* socket events */
	TimestampTz deadline;
	int64 bytes_moved;
} Connection;

static List *connections = NIL;

static Connection *
find_connection(const char *link)
{
	MemoryContext caller;
	Connection *connection;
	ListCell *cell;

	foreach (cell, connections)
		if (strcmp(((Connection *) lfirst(cell))->link, link) == 0)
			return lfirst(cell);

	caller = MemoryContextSwitchTo(TopMemoryContext);
	connection = palloc0(sizeof(Connection));
	strlcpy(connection->link, link, NAMEDATALEN);
	connections = lappend(connections, connection);
	MemoryContextSwitchTo(caller);
	return connection;
}

static void
disconnect(Connection *connection)
{
	PQclear(connection->result);
	connection->result = NULL;
	if (connection->conn != NULL)
	{
		PQfinish(connection->conn);
		ReleaseExternalFD();
	}
	connection->conn = NULL;
	connection->state = DATA_IDLE;
}

static void
give_up(Connection *connection, const char *why)
{
	char *failure = pnstrdup(why, strcspn(why, "\n"));

	/* libpq's text is in no known encoding. */
	for (char *c = failure; *c != '\0'; c++)
		if (IS_HIGHBIT_SET(*c))
			*c = '?';
	connection->transfer->failure = failure;
	disconnect(connection);
}

static void
ignore_notice(void *arg, const char *message)
{
}

static void
wait_for(Connection *connection, ConnectionState state, int events)
{
	connection->state = state;
	connection->wait_for = events;
	connection->deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), SILENCE_LIMIT_MS);
}

static void
start_connecting(Connection *connection)
{
	ForeignServer *link = link_find(connection->link);
	List *secrets = GetUserMapping(GetUserId(), link->serverid)->options;
	const char *keywords[] = {"dbname", "user", "password", "application_name", NULL};
	const char *values[] = {link_option(link->options, "address"),
							link_option(secrets, "user"),
							link_option(secrets, "password"), "join_opt", NULL};

	connection->may_be_stale = false;
	if (!AcquireExternalFD())
	{
		give_up(connection, "too many open files");
		return;
	}
	connection->conn = PQconnectStartParams(keywords, values, true);
	if (connection->conn == NULL)
		ReleaseExternalFD();
	if (PQstatus(connection->conn) == CONNECTION_BAD)
	{
		give_up(connection, PQerrorMessage(connection->conn));
		return;
	}
	PQsetNoticeProcessor(connection->conn, ignore_notice, NULL);
	wait_for(connection, DATA_CONNECTING, WL_SOCKET_WRITEABLE);
}

static void
connection_broke(Connection *connection)
{
	if (connection->may_be_stale)
	{
		disconnect(connection);
		start_connecting(connection);
	}
	else
		give_up(connection, PQerrorMessage(connection->conn));
}

static void
flush(Connection *connection)
{
	int pending = PQflush(connection->conn);

	if (pending < 0)
		connection_broke(connection);
	else
		wait_for(connection, DATA_AWAITING,
				 WL_SOCKET_READABLE | (pending ? WL_SOCKET_WRITEABLE : 0));
}

static bool
send_chunks(PGconn *conn, const Transfer *transfer, List *chunks)
{
	static const int binary[] = {1, 1, 1};
	bool downloads = transfer->target != NULL;
	uint64 offset = pg_hton64(((Extent *) linitial(chunks))->offset);
	Bytes payload = downloads ? wire_pack(extents_wire, (void *) &chunks)
							  : transfer_payload(transfer, linitial(chunks));
	const char *values[] = {(const char *) &transfer->remote.ticket, payload.data,
							(const char *) &offset};
	int lengths[] = {sizeof(Ticket), payload.size, sizeof(offset)};
	bool sent = PQsendQueryParams(conn, downloads ? FETCH_SQL : DELIVER_SQL,
								  downloads ? 2 : 3, NULL, values, lengths, binary, 1);

	pfree(unconstify(char *, payload.data));
	return sent;
}

static void
request_chunk(Connection *connection)
{
	List *chunks = transfer_look_ahead(connection->transfer, DATA_CHUNK_BYTES);

	/* A download asks for several small extents at once; an upload fills only one. */
	if (connection->transfer->target == NULL)
		chunks = list_truncate(chunks, 1);
	connection->requested = extents_size(chunks);
	if (chunks == NIL)
		connection->state = DATA_IDLE;
	else if (send_chunks(connection->conn, connection->transfer, chunks))
		flush(connection);
	else
		connection_broke(connection);
}

static void
continue_connecting(Connection *connection)
{
	PostgresPollingStatusType status = PQconnectPoll(connection->conn);

	if (status == PGRES_POLLING_READING)
		wait_for(connection, DATA_CONNECTING, WL_SOCKET_READABLE);
	else if (status == PGRES_POLLING_WRITING)
		wait_for(connection, DATA_CONNECTING, WL_SOCKET_WRITEABLE);
	else if (status == PGRES_POLLING_OK && PQsetnonblocking(connection->conn, 1) == 0)
		request_chunk(connection);
	else
		connection_broke(connection);
}

static void
finish_chunk(Connection *connection)
{
	PGresult *result = connection->result;

	if (PQresultStatus(result) != PGRES_TUPLES_OK || PQntuples(result) != 1)
	{
		connection_broke(connection);
		return;
	}
	transfer_advance(connection->transfer, connection->requested,
					 (Bytes){PQgetvalue(result, 0, 0), PQgetlength(result, 0, 0)});
	connection->bytes_moved += connection->requested;
	connection->may_be_stale = false;
	connection->result = NULL;
	PQclear(result);
	request_chunk(connection);
}

static void
continue_awaiting(Connection *connection)
{
	if (!PQconsumeInput(connection->conn))
	{
		connection_broke(connection);
		return;
	}
	while (!PQisBusy(connection->conn))
	{
		PGresult *result = PQgetResult(connection->conn);

		if (result == NULL)
		{
			finish_chunk(connection);
			return;
		}
		PQclear(connection->result);
		connection->result = result;
	}
	flush(connection);
}

/* Starts each waiting transfer whose connection is free, and returns the others. */
static List *
start_transfers(List *waiting)
{
	ListCell *cell;

	foreach (cell, waiting)
	{
		Transfer *transfer = lfirst(cell);
		Connection *connection = NULL;

		if (link_find(transfer->link) == NULL)
			transfer->failure = "join_opt.connect_workers() has not been run";
		else
		{
			connection = find_connection(transfer->link);
			if (connection->state != DATA_IDLE)
				continue;
			connection->transfer = transfer;
			connection->may_be_stale = true;
			if (GetCurrentTimestamp() < connection->avoid_until)
				give_up(connection, "the worker did not answer a moment ago");
			else if (connection->conn == NULL)
				start_connecting(connection);
			else
				request_chunk(connection);
		}
		waiting = foreach_delete_current(waiting, cell);
	}
	return waiting;
}

/* Serves the connections that are ready; false if none is busy. */
static bool
serve_connections(bool may_wait)
{
	WaitEvent *events = palloc((list_length(connections) + 2) * sizeof(WaitEvent));
	WaitEventSet *set;
	TimestampTz deadline = DT_NOEND;
	TimestampTz start = GetCurrentTimestamp();
	int nevents = 0;
	ListCell *cell;

	/* Sockets change while libpq connects, so the set is not kept. */
	set = CreateWaitEventSet(CurrentResourceOwner, list_length(connections) + 2);
	AddWaitEventToSet(set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	AddWaitEventToSet(set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
	foreach (cell, connections)
	{
		Connection *connection = lfirst(cell);

		if (connection->state == DATA_IDLE)
			continue;
		AddWaitEventToSet(set, connection->wait_for, PQsocket(connection->conn), NULL,
						  connection);
		deadline = Min(deadline, connection->deadline);
	}
	if (deadline != DT_NOEND)
		nevents = WaitEventSetWait(
			set, may_wait ? TimestampDifferenceMilliseconds(start, deadline) : 0, events,
			list_length(connections) + 2, compat_wait_event("JoinOptTransfer"));
	FreeWaitEventSet(set);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();

	for (int i = 0; i < nevents; i++)
	{
		Connection *connection = events[i].user_data;

		if (connection != NULL && connection->state == DATA_CONNECTING)
			continue_connecting(connection);
		else if (connection != NULL)
			continue_awaiting(connection);
	}
	foreach (cell, connections)
	{
		Connection *connection = lfirst(cell);

		if (connection->state == DATA_IDLE || connection->deadline > start)
			continue;
		give_up(connection, "the worker did not answer in time");
		connection->avoid_until = TimestampTzPlusMilliseconds(start, AVOID_MS);
	}
	pfree(events);
	return deadline != DT_NOEND;
}

bool
data_step(List **waiting, bool may_wait)
{
	*waiting = start_transfers(*waiting);
	return serve_connections(may_wait) || *waiting != NIL;
}

int64
data_stop(void)
{
	int64 bytes = 0;
	ListCell *cell;

	foreach (cell, connections)
	{
		Connection *connection = lfirst(cell);

		bytes += connection->bytes_moved;
		connection->bytes_moved = 0;
		if (connection->state != DATA_IDLE)
			disconnect(connection);
	}
	return bytes;
}

int64
data_run(List *transfers)
{
	volatile int64 bytes;

	PG_TRY();
	{
		List *waiting = list_copy(transfers);

		while (data_step(&waiting, true))
			continue;
	}
	PG_FINALLY();
	{
		bytes = data_stop();
	}
	PG_END_TRY();
	return bytes;
}
