/*
 * data.c
 *	  The data channel, over which a worker pulls spooled bytes from its peers.
 *
 * A backend has at most one connection to each peer.  These only copy spooled bytes by
 * ticket, so they need no snapshot, and a chunk can be asked for twice without harm.
 *
 * Each connection is opened on a seat that the peer has granted (see worker/seats.c).  On
 * a lasting seat it stays open for the next query, until the peer closes it for idling.
 * On any other it is closed as soon as the transfers have ended.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "remote/connection.h"
#include "remote/data.h"
#include "remote/link.h"

/* A peer that is silent for so long has failed. */
#define SILENCE_LIMIT_MS 5000

/* A peer that has failed in any way is not tried again for so long. */
#define AVOID_MS 30000

/* The other end of a link. */
typedef struct Peer
{
	Connection connection; /* comes first, so that the wait loop takes a list of peers */
	char link[NAMEDATALEN];
	Oid link_id; /* connect_workers() makes each link anew, which changes this */
	TimestampTz avoid_until;
	char last_failure[512];

	Seat seat;		  /* of the connection */
	bool shares_seat; /* with another backend's idle connection; see start_connecting() */

	Transfer *transfer;
	int64 requested;   /* bytes, until the reply has come */
	bool may_be_stale; /* left from an earlier transfer, so worth one new try */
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

	/* We keep only ASCII, because libpq's messages are in no known encoding. */
	for (char *c = failure; *c != '\0'; c++)
		if (IS_HIGHBIT_SET(*c))
			*c = '?';
	peer->transfer->failure = failure;
	strlcpy(peer->last_failure, failure, sizeof(peer->last_failure));
	peer->avoid_until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), AVOID_MS);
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

	/*
	 * If the seat is occupied, though not by us, then a connection pooler gave the
	 * coordinator another backend last time.  Only that one's connection may stay open.
	 */
	peer->shares_seat = peer->seat.is_occupied;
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

static void
request_chunk(Peer *peer)
{
	static const int binary[] = {1, 1};
	Fetch fetch = {peer->seat, transfer_look_ahead(peer->transfer, TRANSFER_CHUNK_BYTES)};
	Bytes packed = wire_pack(fetch_wire, &fetch);
	const char *values[] = {(const char *) &peer->transfer->ticket, packed.data};
	int lengths[] = {sizeof(Ticket), packed.size};

	peer->requested = extents_size(fetch.extents);
	if (fetch.extents != NIL)
		connection_expect_results(&peer->connection,
								  PQsendQueryParams(peer->connection.conn, FETCH_SQL, 2,
													NULL, values, lengths, binary, 1));
	pfree(unconstify(char *, packed.data));
	list_free_deep(fetch.extents);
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
		give_up(peer, "the worker did not answer in time");
	else
		connection_broke(peer);
}

static void
start_transfer(Peer *peer, Transfer *transfer, Oid link_id)
{
	const Seat *seat = &transfer->pull->seat;

	/* A link that was made anew may lead elsewhere, or have a password that works. */
	if (peer->link_id != link_id)
		peer->avoid_until = 0;
	if (peer->link_id != link_id || peer->seat.number != seat->number ||
		peer->seat.key != seat->key)
		connection_close(&peer->connection);
	peer->link_id = link_id;
	peer->seat = *seat;
	peer->transfer = transfer;
	peer->may_be_stale = true;

	if (GetCurrentTimestamp() < peer->avoid_until)
		transfer->failure = psprintf("a moment ago, %s", peer->last_failure);
	else if (peer->connection.conn == NULL)
		start_connecting(peer);
	else
		request_chunk(peer);
}

/* Starts each waiting transfer whose connection is free, and returns the others. */
static List *
start_transfers(List *waiting)
{
	ListCell *cell;

	foreach (cell, waiting)
	{
		Transfer *transfer = lfirst(cell);
		ForeignServer *link = link_find(transfer->pull->link);
		Peer *peer = link != NULL ? find_peer(link->servername) : NULL;

		if (peer == NULL)
			transfer->failure = "join_opt.connect_workers() has not been run";
		else if (peer->connection.state == STATE_IDLE)
			start_transfer(peer, transfer, link->serverid);
		else
			continue;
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

void
data_stop(void)
{
	ListCell *cell;

	foreach (cell, peers)
	{
		Peer *peer = lfirst(cell);

		if (peer->connection.state != STATE_IDLE || !peer->seat.is_lasting ||
			peer->shares_seat)
			connection_close(&peer->connection);
	}
}

void
data_run(List *transfers)
{
	PG_TRY();
	{
		List *waiting = list_copy(transfers);

		while (data_step(&waiting, true))
			continue;
	}
	PG_FINALLY();
	{
		data_stop();
	}
	PG_END_TRY();
}
