/*
 * data.c
 *	  The data channel: our own non-blocking libpq connections, one a link.
 *
 * They only copy spooled bytes by ticket, so they need no snapshot, and a chunk can
 * be asked for twice without harm.  The other end closes a connection that idles.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "remote/connection.h"
#include "remote/link.h"
#include "remote/transfer.h"

/* A peer that is silent for so long is given up, and then left alone for a while. */
#define SILENCE_LIMIT_MS 5000
#define AVOID_MS 30000

/* The other end of a link. */
typedef struct Peer
{
	Connection connection; /* comes first, so that the wait loop takes a list of peers */
	char link[NAMEDATALEN];
	TimestampTz avoid_until;

	Transfer *transfer;
	int64 requested;   /* bytes, until the reply has come */
	bool may_be_stale; /* left from an earlier transfer, so worth one new try */
	int64 bytes_moved;
} Peer;

static List *peers = NIL;

static Peer *
find_peer(const char *link)
{
	MemoryContext caller;
	Peer *peer;
	ListCell *cell;

	foreach (cell, peers)
		if (strcmp(((Peer *) lfirst(cell))->link, link) == 0)
			return lfirst(cell);

	caller = MemoryContextSwitchTo(TopMemoryContext);
	peer = palloc0(sizeof(Peer));
	peer->connection.silence_limit_ms = SILENCE_LIMIT_MS;
	strlcpy(peer->link, link, NAMEDATALEN);
	peers = lappend(peers, peer);
	MemoryContextSwitchTo(caller);
	return peer;
}

static void
give_up(Peer *peer, const char *why)
{
	char *failure = pnstrdup(why, strcspn(why, "\n"));

	/* libpq's text is in no known encoding. */
	for (char *c = failure; *c != '\0'; c++)
		if (IS_HIGHBIT_SET(*c))
			*c = '?';
	peer->transfer->failure = failure;
	connection_close(&peer->connection);
}

static void
start_connecting(Peer *peer)
{
	ForeignServer *link = link_find(peer->link);
	List *secrets = GetUserMapping(GetUserId(), link->serverid)->options;
	const char *keywords[] = {"dbname", "user", "password", "application_name", NULL};
	const char *values[] = {link_option(link->options, "address"),
							link_option(secrets, "user"),
							link_option(secrets, "password"), "join_opt", NULL};

	peer->may_be_stale = false;
	connection_open(&peer->connection, keywords, values);
}

static void
connection_broke(Peer *peer)
{
	if (peer->may_be_stale)
	{
		connection_close(&peer->connection);
		start_connecting(peer);
	}
	else
		give_up(peer, connection_failure(&peer->connection));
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
request_chunk(Peer *peer)
{
	List *chunks = transfer_look_ahead(peer->transfer, DATA_CHUNK_BYTES);

	/* A download asks for several small extents at once; an upload fills only one. */
	if (peer->transfer->target == NULL)
		chunks = list_truncate(chunks, 1);
	peer->requested = extents_size(chunks);
	if (chunks != NIL)
		connection_expect_results(&peer->connection, send_chunks(peer->connection.conn,
																 peer->transfer, chunks));
}

static void
take_chunk(Peer *peer)
{
	const PGresult *result = peer->connection.result;

	if (PQresultStatus(result) != PGRES_TUPLES_OK || PQntuples(result) != 1)
	{
		connection_broke(peer);
		return;
	}
	transfer_advance(peer->transfer, peer->requested,
					 (Bytes){PQgetvalue(result, 0, 0), PQgetlength(result, 0, 0)});
	peer->bytes_moved += peer->requested;
	peer->requested = 0;
	peer->may_be_stale = false;
}

static void
handle_event(Peer *peer, ConnectionEvent event)
{
	if (event == EVENT_RESULT)
		take_chunk(peer);
	else if (event == EVENT_CONNECTED || (event == EVENT_DONE && peer->requested == 0))
		request_chunk(peer);
	else if (event == EVENT_TIMED_OUT)
	{
		give_up(peer, "the worker did not answer in time");
		peer->avoid_until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), AVOID_MS);
	}
	else
		connection_broke(peer);
}

/* Starts each waiting transfer whose connection is free, and returns the others. */
static List *
start_transfers(List *waiting)
{
	ListCell *cell;

	foreach (cell, waiting)
	{
		Transfer *transfer = lfirst(cell);

		if (link_find(transfer->link) == NULL)
			transfer->failure = "join_opt.connect_workers() has not been run";
		else
		{
			Peer *peer = find_peer(transfer->link);

			if (peer->connection.state != STATE_IDLE)
				continue;
			peer->transfer = transfer;
			peer->may_be_stale = true;
			if (GetCurrentTimestamp() < peer->avoid_until)
				give_up(peer, "the worker did not answer a moment ago");
			else if (peer->connection.conn == NULL)
				start_connecting(peer);
			else
				request_chunk(peer);
		}
		waiting = foreach_delete_current(waiting, cell);
	}
	return waiting;
}

bool
data_step(List **waiting, bool may_wait)
{
	bool was_busy;
	ListCell *cell;

	*waiting = start_transfers(*waiting);
	was_busy = connection_wait(peers, "JoinOptTransfer", may_wait);
	foreach (cell, peers)
	{
		Peer *peer = lfirst(cell);
		ConnectionEvent event;

		while ((event = connection_next_event(&peer->connection)) != EVENT_NONE)
			handle_event(peer, event);
	}
	return was_busy || *waiting != NIL;
}

int64
data_stop(void)
{
	int64 bytes = 0;
	ListCell *cell;

	foreach (cell, peers)
	{
		Peer *peer = lfirst(cell);

		bytes += peer->bytes_moved;
		peer->bytes_moved = 0;
		if (peer->connection.state != STATE_IDLE)
			connection_close(&peer->connection);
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
