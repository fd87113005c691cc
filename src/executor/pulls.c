/*
 * pulls.c
 *	  Decides whether workers pull rows from each other, and schedules their connections.
 *
 * A consumer may connect to a producer only with a seat that the producer's server has
 * granted (see worker/seats.c).  If every pair of workers gets a lasting seat at the
 * first asking, the stages pull while they run, and the connections stay open for the
 * next query.  Otherwise the rows are pulled before the stage, in waves: the pairs that
 * have a seat copy their rows, disconnect and return it, and the others ask again.
 *
 * Sessions cannot deadlock over seats.  A wave waits for no lock and for no other seat,
 * so its seats come free by themselves, and each server keeps some that only waves can
 * get.  Even so a session waits only for a limited time, and then has its rows relayed,
 * which takes no seat.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "executor/channel.h"
#include "executor/pulls.h"
#include "executor/release.h"
#include "remote/handshake.h"
#include "remote/link.h"

/* A session waits for a seat about as long as it would take to relay the rows. */
#define RELAYED_BYTES_PER_MS (INT64CONST(100) * 1024)
#define MIN_PATIENCE_MS 1000

#define MAX_PAUSE_MS 64

/* Two workers, and so one data connection. */
typedef struct Pair
{
	int consumer;
	int producer;
	List *shares;
	Seat seat;
	bool is_reused;	   /* the seat is that of one of the run's seated_pairs */
	Shortage shortage; /* why it has no seat */
} Pair;

/*
 * Returns the Pairs of the shares.  Each producer's come in an order that starts with its
 * next neighbour, so that a wave has as many different consumers as it can.
 */
static List *
make_pairs(Run *run, List *shares)
{
	int nworkers = run_nworkers(run);
	Pair **table = palloc0((Size) nworkers * nworkers * sizeof(Pair *));
	List *pairs = NIL;
	ListCell *cell;

	foreach (cell, shares)
	{
		Share *share = lfirst(cell);
		int producer = share->output->worker;
		int distance = (share->consumer - producer + nworkers) % nworkers;
		Pair **pair = &table[distance * nworkers + producer];

		Assert(producer != COORDINATOR && distance != 0);
		if (*pair == NULL)
		{
			*pair = palloc(sizeof(Pair));
			**pair = (Pair){share->consumer, producer};
		}
		(*pair)->shares = lappend((*pair)->shares, share);
	}
	for (int i = 0; i < nworkers * nworkers; i++)
		if (table[i] != NULL)
			pairs = lappend(pairs, table[i]);
	pfree((void *) table);
	return pairs;
}

static int64
bytes_of(List *pairs)
{
	int64 bytes = 0;
	ListCell *cell;
	ListCell *share;

	foreach (cell, pairs)
		foreach (share, ((Pair *) lfirst(cell))->shares)
			bytes += extents_size(((Share *) lfirst(share))->extents);
	return bytes;
}

/* Returns, for each worker, the first one that is a database of the same server. */
static int *
find_servers(Run *run)
{
	uint64 *instances = palloc(run_nworkers(run) * sizeof(uint64));
	int *servers = palloc0(run_nworkers(run) * sizeof(int));

	/* A cached plan may outlive what the session knew of the workers. */
	handshake_meet(run->workers);
	for (int worker = 0; worker < run_nworkers(run); worker++)
	{
		instances[worker] = handshake_facts(run_worker(run, worker))->instance;
		while (instances[servers[worker]] != instances[worker])
			servers[worker]++;
	}
	return servers;
}

/*
 * The servers open their connections at the same time, so the delay is that of the server
 * with the most.  The coordinator, though, would have to pass on all of the bytes.
 */
bool
pulls_are_worthwhile(Run *run, List *shares)
{
	List *pairs = make_pairs(run, shares);
	int *servers = find_servers(run);
	int *opened = palloc0(run_nworkers(run) * sizeof(int));
	int *accepted = palloc0(run_nworkers(run) * sizeof(int));
	int most = 0;
	ListCell *cell;

	foreach (cell, pairs)
	{
		opened[servers[((Pair *) lfirst(cell))->consumer]]++;
		accepted[servers[((Pair *) lfirst(cell))->producer]]++;
	}
	for (int server = 0; server < run_nworkers(run); server++)
		most = Max(most, Max(opened[server], accepted[server]));
	return bytes_of(pairs) > join_opt_settings.direct_threshold * INT64CONST(1024) * most;
}

/*
 * The key names a pair's connection, in each of this session's queries.  It is no secret.
 */
static int
key_of(Run *run, const Pair *pair)
{
	const Worker *consumer = run_worker(run, pair->consumer);
	int64 parts[] = {MyProcPid, MyStartTimestamp, consumer->server, consumer->user,
					 run_worker(run, pair->producer)->server};

	return (int) (hash_bytes((const unsigned char *) parts, sizeof(parts)) >> 1);
}

/* Finds the round's call to a worker, or adds one.  Its owner is a List. */
static Call *
call_to(Run *run, List **calls, int worker, RequestKind kind)
{
	ListCell *cell;

	foreach (cell, *calls)
		if (((Call *) lfirst(cell))->worker == run_worker(run, worker))
			return lfirst(cell);
	*calls = lappend(*calls, control_new_call(run_worker(run, worker), kind, NIL));
	return llast(*calls);
}

/* Makes the calls that give these pairs' seats back. */
static List *
make_returns(Run *run, List *done)
{
	List *calls = NIL;
	ListCell *cell;

	foreach (cell, done)
	{
		Pair *pair = lfirst(cell);
		Request *request;

		if (pair->is_reused)
			continue;
		request = &call_to(run, &calls, pair->producer, REQUEST_SEATS)->request;
		request->returned_seats = lappend_int(request->returned_seats, pair->seat.number);
	}
	return calls;
}

/*
 * In one round, gives back the seats of some pairs and asks for those that others lack.
 */
static void
exchange_seats(Run *run, List *done, List *waiting)
{
	MemoryContext round = AllocSetContextCreate(CurrentMemoryContext, "join_opt seats",
												ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(round);
	List *calls = make_returns(run, done);
	ListCell *cell;

	foreach (cell, waiting)
	{
		Pair *pair = lfirst(cell);
		Call *call;

		if (pair->seat.number != 0)
			continue;
		call = call_to(run, &calls, pair->producer, REQUEST_SEATS);
		call->request.seat_keys = lappend_int(call->request.seat_keys, key_of(run, pair));
		call->owner = lappend(call->owner, pair);
	}
	channel_call(run, calls);

	foreach (cell, calls)
	{
		Call *call = lfirst(cell);
		ListCell *pair;
		ListCell *seat;

		wire_require(list_length(call->reply.seats) == list_length(call->owner));
		forboth (pair, (List *) call->owner, seat, call->reply.seats)
		{
			((Pair *) lfirst(pair))->seat = *(Seat *) lfirst(seat);
			((Pair *) lfirst(pair))->shortage = call->reply.shortage;
		}
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(round);
}

/* Gives the pairs the seats that this run holds already, for the stages to come. */
static void
reuse_seats(Run *run, List *pairs)
{
	ListCell *cell;
	ListCell *other;

	foreach (cell, pairs)
		foreach (other, run->seated_pairs)
		{
			Pair *pair = lfirst(cell);
			const Pair *seated = lfirst(other);

			if (pair->consumer != seated->consumer || pair->producer != seated->producer)
				continue;
			pair->seat = seated->seat;
			pair->is_reused = true;
			break;
		}
}

static Pull *
make_pull(Run *run, const Pair *pair, const Share *share)
{
	const Secret *key = &handshake_facts(run_worker(run, pair->consumer))->sealing_key;
	Pull *pull = palloc(sizeof(Pull));

	Assert(pair->seat.number != 0);
	*pull =
		(Pull){.link = link_name(run_worker(run, pair->producer)->server, LINK_OF_PEER),
			   .seat = pair->seat,
			   .ticket = secret_seal(key, &share->output->spool.ticket, sizeof(Ticket)),
			   .extents = share->extents};
	return pull;
}

static void
leave_to_stages(Run *run, List *pairs)
{
	ListCell *cell;
	ListCell *share;

	foreach (cell, pairs)
	{
		Pair *pair = lfirst(cell);

		foreach (share, pair->shares)
			((Share *) lfirst(share))->pull = make_pull(run, pair, lfirst(share));
		if (!pair->is_reused)
			run->seated_pairs = lappend(run->seated_pairs, pair);
	}
}

static void
give_up(Run *run, Share *share, const char *why)
{
	share->failure = psprintf("server \"%s\" cannot pull from \"%s\": %s",
							  worker_name(run_worker(run, share->consumer)),
							  worker_name(run_worker(run, share->output->worker)), why);
}

static void
run_wave(Run *run, List *pairs)
{
	List *calls = NIL;
	ListCell *cell;
	ListCell *share;

	foreach (cell, pairs)
	{
		Pair *pair = lfirst(cell);
		Call *call = call_to(run, &calls, pair->consumer, REQUEST_PULL);

		foreach (share, pair->shares)
			call->request.pulls =
				lappend(call->request.pulls, make_pull(run, pair, lfirst(share)));
		call->owner = list_concat(call->owner, pair->shares);
	}
	channel_call(run, calls);

	foreach (cell, calls)
	{
		Call *call = lfirst(cell);
		ListCell *result;

		wire_require(list_length(call->reply.pulled) == list_length(call->owner));
		forboth (share, (List *) call->owner, result, call->reply.pulled)
		{
			const Pulled *pulled = lfirst(result);

			if (pulled->failure != NULL)
				give_up(run, lfirst(share), pulled->failure);
			else
				((Share *) lfirst(share))->spool = pulled->spool;
		}
	}
}

/* Gives up the pairs that have no seat and should not wait for one; returns the rest. */
static List *
drop_hopeless(Run *run, List *pairs, bool may_wait)
{
	static const char *const reasons[] = {
		[SHORTAGE_OF_FREE_SEATS] =
			"other sessions use all of join_opt.max_data_connections",
		[SHORTAGE_OF_SLOTS] = "its last connection slots are kept for ordinary logins",
		[SHORTAGE_BY_SETTING] = "join_opt.max_data_connections is 0 there",
	};
	ListCell *cell;
	ListCell *share;

	foreach (cell, pairs)
	{
		Pair *pair = lfirst(cell);

		if (pair->seat.number != 0 ||
			(may_wait && pair->shortage == SHORTAGE_OF_FREE_SEATS))
			continue;
		foreach (share, pair->shares)
			give_up(run, lfirst(share), reasons[pair->shortage]);
		pairs = foreach_delete_current(pairs, cell);
	}
	return pairs;
}

/* Moves the pairs that have a seat to a list of their own. */
static List *
take_seated(List **pairs, bool may_stay_open)
{
	List *seated = NIL;
	ListCell *cell;

	foreach (cell, *pairs)
	{
		Pair *pair = lfirst(cell);

		if (pair->seat.number == 0)
			continue;
		if (!may_stay_open && !pair->is_reused)
			pair->seat.is_lasting = false;
		seated = lappend(seated, pair);
		*pairs = foreach_delete_current(*pairs, cell);
	}
	return seated;
}

static void
pause_for(long ms)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, ms,
					 compat_wait_event("JoinOptSeat"));
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/* A connection that stayed open would keep its seat from the next wave. */
static void
pull_in_waves(Run *run, List *waiting, bool is_one_wave)
{
	TimestampTz last_wave = GetCurrentTimestamp();
	long pause_ms = 1;

	while (waiting != NIL)
	{
		List *seated = take_seated(&waiting, is_one_wave);
		int64 patience_ms =
			Max(bytes_of(waiting) / RELAYED_BYTES_PER_MS, MIN_PATIENCE_MS);

		if (seated != NIL)
		{
			run_wave(run, seated);
			last_wave = GetCurrentTimestamp();
			pause_ms = 1;
		}
		waiting = drop_hopeless(run, waiting,
								GetCurrentTimestamp() <
									TimestampTzPlusMilliseconds(last_wave, patience_ms));
		if (seated == NIL && waiting != NIL)
		{
			pause_for(pause_ms);
			pause_ms = Min(pause_ms * 2, MAX_PAUSE_MS);
		}
		exchange_seats(run, seated, waiting);
	}
}

void
pulls_arrange(Run *run, List *shares, bool may_overlap)
{
	List *pairs = make_pairs(run, shares);
	bool all_are_lasting = true;
	ListCell *cell;

	handshake_meet(run->workers);
	reuse_seats(run, pairs);
	exchange_seats(run, NIL, pairs);
	foreach (cell, pairs)
		all_are_lasting &= ((Pair *) lfirst(cell))->seat.is_lasting;
	if (all_are_lasting && may_overlap)
		leave_to_stages(run, pairs);
	else
		pull_in_waves(run, pairs, all_are_lasting);
}

/*
 * The round also releases the spools that were pulled, which spares them one of their
 * own.
 */
void
pulls_finish(Run *run)
{
	List *calls = make_returns(run, run->seated_pairs);
	ListCell *cell;

	foreach (cell, run->seated_pairs)
	{
		int producer = ((Pair *) lfirst(cell))->producer;
		Request *request = &call_to(run, &calls, producer, REQUEST_SEATS)->request;

		request->release = list_concat(request->release, release_take(run, producer));
	}
	run->seated_pairs = NIL;
	if (calls != NIL)
		channel_call(run, calls);
}
