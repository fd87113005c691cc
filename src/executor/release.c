/*
 * release.c
 *	  Tells the workers which spools they may drop.
 *
 * The ids travel with requests that go to the worker anyway.  When a run ends, some
 * spools may be left that no request has named.  The end of the transaction drops every
 * spool, so outside a transaction block small ones just wait for that, which saves a
 * round.  A function may run many queries before then.  Each takes along the ids that the
 * last ones left, and a connection never keeps more than MAX_LEFTOVER_BYTES for them.
 *
 * A transaction block may stay open for any time, so there the run ends with a round for
 * the workers that hold something.  If all rows travelled inline, none does.
 */
#include "postgres.h"

#include "access/xact.h"
#include "foreign/foreign.h"
#include "utils/memutils.h"

#include "executor/channel.h"
#include "executor/early.h"
#include "executor/release.h"
#include "stage/output.h"

/* A query that leaves this much on a worker has taken long enough to afford a round. */
#define MAX_LEFTOVER_BYTES (INT64CONST(1024) * 1024)

/* What a spool is taken to cost its worker beyond its rows. */
#define SPOOL_OVERHEAD_BYTES (INT64CONST(8) * 1024)

typedef struct Unneeded
{
	int spool;
	int64 bytes;
} Unneeded;

/* A run's account with one worker. */
typedef struct Releases
{
	List *unneeded[RELEASE_AT_END + 1]; /* of Unneeded */
	List *inherited; /* the ids of earlier runs' leftovers that this run has sent */
} Releases;

/* A spool that an earlier run of this transaction has left. */
typedef struct Leftover
{
	Oid mapping; /* postgres_fdw has a connection for each, and only it knows the id */
	Unneeded unneeded;
} Leftover;

/* Both lie in TopTransactionContext. */
static List *leftovers = NIL;
static MemoryContextCallback *at_transaction_end = NULL;

static Releases *
account_of(Run *run, int worker)
{
	if (run->releases == NULL)
		run->releases = palloc0(run_nworkers(run) * sizeof(Releases));
	return &run->releases[worker];
}

static Oid
mapping_of(const Run *run, int worker)
{
	const Worker *connection = run_worker(run, worker);

	return GetUserMapping(connection->user, connection->server)->umid;
}

void
release_spool(Run *run, int worker, int spool, int64 bytes, ReleaseTime when)
{
	List **list;
	Unneeded *unneeded;
	ListCell *cell;

	if (spool == 0)
		return;
	list = &account_of(run, worker)->unneeded[when];
	bytes += SPOOL_OVERHEAD_BYTES;

	/* A worker's own buckets name its spool once more each, with a part of its size. */
	foreach (cell, *list)
	{
		unneeded = lfirst(cell);
		if (unneeded->spool == spool)
		{
			unneeded->bytes = Max(unneeded->bytes, bytes);
			return;
		}
	}
	unneeded = palloc(sizeof(Unneeded));
	*unneeded = (Unneeded){spool, bytes};
	*list = lappend(*list, unneeded);
}

void
release_outputs(Run *run, List *outputs, ReleaseTime when)
{
	ListCell *cell;

	foreach (cell, outputs)
	{
		Output *output = lfirst(cell);

		release_spool(run, output->worker, output->spool.id,
					  outputs_size(list_make1(output)).stored_bytes, when);
	}
}

void
release_input(Run *run, const StageInput *input, int worker, ReleaseTime when)
{
	ListCell *cell;

	foreach (cell, input->extents)
	{
		const Extent *extent = lfirst(cell);

		release_spool(run, worker, extent->spool, extent->size, when);
	}
}

/* The leftovers on this worker that the run has not sent. */
static List *
unsent_leftovers(Run *run, int worker)
{
	Oid mapping = leftovers != NIL ? mapping_of(run, worker) : InvalidOid;
	List *unsent = NIL;
	ListCell *cell;

	foreach (cell, leftovers)
	{
		Leftover *leftover = lfirst(cell);

		if (leftover->mapping == mapping &&
			!list_member_int(account_of(run, worker)->inherited,
							 leftover->unneeded.spool))
			unsent = lappend(unsent, &leftover->unneeded);
	}
	return unsent;
}

static List *
ids_of(List *unneeded)
{
	List *ids = NIL;
	ListCell *cell;

	foreach (cell, unneeded)
		ids = lappend_int(ids, ((Unneeded *) lfirst(cell))->spool);
	return ids;
}

/*
 * The leftovers stay on their list until this run has succeeded, since a request that
 * fails releases nothing.  It does no harm to name a spool twice.
 */
List *
release_take(Run *run, int worker)
{
	Releases *account = account_of(run, worker);
	List *inherited = ids_of(unsent_leftovers(run, worker));
	List *own = ids_of(account->unneeded[RELEASE_SOON]);

	account->inherited = list_concat(account->inherited, inherited);
	account->unneeded[RELEASE_SOON] = NIL;
	return list_concat(own, inherited);
}

static void
forget_leftovers(void *unused)
{
	leftovers = NIL;
	at_transaction_end = NULL;
}

static void
add_leftover(Oid mapping, const Unneeded *unneeded)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Leftover *leftover = palloc(sizeof(Leftover));

	if (at_transaction_end == NULL)
	{
		at_transaction_end = palloc0(sizeof(MemoryContextCallback));
		at_transaction_end->func = forget_leftovers;
		MemoryContextRegisterResetCallback(TopTransactionContext, at_transaction_end);
	}
	*leftover = (Leftover){mapping, *unneeded};
	leftovers = lappend(leftovers, leftover);
	MemoryContextSwitchTo(caller);
}

/* Replaces the leftovers that the run has sent by those that it leaves. */
static void
settle_account(Run *run, int worker)
{
	Releases *account = account_of(run, worker);
	Oid mapping;
	ListCell *cell;

	if (account->inherited == NIL && account->unneeded[RELEASE_SOON] == NIL)
		return;
	mapping = mapping_of(run, worker);
	foreach (cell, leftovers)
	{
		Leftover *leftover = lfirst(cell);

		if (leftover->mapping == mapping &&
			list_member_int(account->inherited, leftover->unneeded.spool))
		{
			leftovers = foreach_delete_current(leftovers, cell);
			pfree(leftover);
		}
	}
	foreach (cell, account->unneeded[RELEASE_SOON])
		add_leftover(mapping, lfirst(cell));
	account->inherited = account->unneeded[RELEASE_SOON] = NIL;
}

static int64
bytes_left(Run *run, int worker)
{
	List *left = list_concat(unsent_leftovers(run, worker),
							 account_of(run, worker)->unneeded[RELEASE_SOON]);
	int64 bytes = 0;
	ListCell *cell;

	foreach (cell, left)
		bytes += ((Unneeded *) lfirst(cell))->bytes;
	return bytes;
}

void
release_finish(Run *run)
{
	int64 allowance = IsTransactionBlock() ? 0 : MAX_LEFTOVER_BYTES;
	List *calls = NIL;

	early_release_unused(run);
	for (int worker = 0; worker < run_nworkers(run); worker++)
	{
		List **unneeded = account_of(run, worker)->unneeded;

		unneeded[RELEASE_SOON] =
			list_concat(unneeded[RELEASE_SOON], unneeded[RELEASE_AT_END]);
		unneeded[RELEASE_AT_END] = NIL;
		if (unneeded[RELEASE_SOON] != NIL && bytes_left(run, worker) > allowance)
			calls = lappend(calls, channel_new_call(run, worker, REQUEST_RELEASE, NULL));
	}
	channel_call(run, calls);
	for (int worker = 0; worker < run_nworkers(run); worker++)
		settle_account(run, worker);
}
