/*
 * commit.c
 *	  Decides whether a transaction commits in two phases, and takes it through them.
 *
 * 1. Just before the commit, a row goes into join_opt.commits, and each participant that
 *	  wrote prepares its transaction.  Any failure aborts the transaction.
 * 2. The coordinator commits.  That is the decision, since it makes the row visible.
 * 3. The participants commit.  Those that cannot be told are left to the watcher, which
 *	  commits a prepared transaction if it finds the row, and otherwise rolls it back.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "nodes/value.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "base/settings.h"
#include "catalog/commits.h"
#include "catalog/tables.h"
#include "catalog/keys.h"
#include "commit/branch.h"
#include "commit/commit.h"
#include "commit/doubt.h"
#include "commit/signs.h"
#include "commit/victim.h"
#include "commit/watcher.h"
#include "remote/round.h"

/* From the first phase to the second. */
static List *prepared = NIL;
static TransactionId deciding_transaction;

static bool
wrote_to_several(List *writers)
{
	return join_opt_settings.atomic_commit && writers != NIL &&
		   (list_length(writers) > 1 || coordinator_wrote());
}

/*
 * Returns a writer that cannot prepare.  A connection that is fetching rows cannot be
 * asked now, but none is at the commit.  The setting takes a restart, so an answer lasts
 * as long as its connection.
 */
static Participant *
find_unable(List *writers)
{
	List *questions = NIL;
	ListCell *cell;

	foreach (cell, writers)
	{
		Participant *writer = lfirst(cell);

		if (writer->prepare == ABILITY_UNKNOWN &&
			PQtransactionStatus(writer->conn) == PQTRANS_INTRANS)
		{
			questions = lappend(questions, branch_make(writer));
			((Branch *) llast(questions))->sql = "SHOW max_prepared_transactions";
		}
	}
	if (questions != NIL)
		branches_run(questions);
	foreach (cell, questions)
	{
		Branch *question = lfirst(cell);

		question->participant->prepare =
			strcmp(question->value, "0") == 0 ? ABILITY_ABSENT : ABILITY_PRESENT;
	}
	foreach (cell, writers)
		if (((Participant *) lfirst(cell))->prepare == ABILITY_ABSENT)
			return lfirst(cell);
	return NULL;
}

static bool
wrote_to_managed_table(List *writers)
{
	ListCell *writer;
	ListCell *table;

	foreach (writer, writers)
		foreach (table, ((Participant *) lfirst(writer))->tables)
			if (catalog_is_managed_shard(lfirst_oid(table)))
				return true;
	return false;
}

/* Without prepared transactions, hand-made shards commit as postgres_fdw has them. */
static bool
needs_two_phases(List *writers)
{
	Participant *unable;

	if (!wrote_to_several(writers))
		return false;
	unable = find_unable(writers);
	if (unable == NULL || !wrote_to_managed_table(writers))
		return unable == NULL;

	/* A pooler's connection outlasts the restart that the hint asks for. */
	unable->prepare = ABILITY_UNKNOWN;
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("cannot write to more than one server in this transaction"),
		errdetail(
			"Server \"%s\" has no prepared transactions, so the commit could succeed on some servers and fail on others.",
			NameStr(unable->name)),
		errhint(
			"On each worker, set max_prepared_transactions to max_connections and restart it. SET join_opt.atomic_commit = off accepts the risk instead."));
}

void
commit_check_writers(void)
{
	(void) needs_two_phases(participants_that_wrote());
}

/*
 * An error can abort a remote transaction that has no savepoint for the one that caught
 * it, as when a cursor fails within a later savepoint.  COMMIT and PREPARE would then
 * roll back, and report no error.
 */
static void
require_sound(const Participant *writer)
{
	if (PQtransactionStatus(writer->conn) != PQTRANS_INTRANS)
		ereport(
			ERROR, errcode(ERRCODE_TRANSACTION_ROLLBACK),
			errmsg(
				"an earlier error has undone this transaction's writes on server \"%s\"",
				NameStr(writer->name)));
}

/* A transaction ID would not do, since one that never reached the WAL is used again. */
static int64
new_commit_id(void)
{
	uint64 bits;

	if (!pg_strong_random(&bits, sizeof(bits)))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR),
				errmsg("could not generate a random number"));
	return (int64) (bits >> 1 | 1);
}

static void
prepare_writers(List *writers)
{
	const char *prefix = catalog_commit_prefix();
	int64 id = new_commit_id();
	List *servers = NIL;
	List *branches = NIL;
	ListCell *cell;

	if (prefix == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot drop join_opt in a transaction that writes to a worker"));
	foreach (cell, writers)
	{
		Branch *branch = branch_make(lfirst(cell));

		branch->name =
			psprintf("%s%lld_%d", prefix, (long long) id, list_length(branches));
		branches = lappend(branches, branch);
		servers =
			list_append_unique(servers, makeString(NameStr(branch->participant->name)));
	}
	sign_show(SIGN_COMMITTING, id);
	watcher_require();
	doubt_raise(id);
	catalog_record_commit(id, servers);

	/* No worker may commit on the strength of a row that a crash could take back. */
	ForceSyncCommit();
	deciding_transaction = GetTopTransactionId();
	prepared = branches;
	branches_prepare(branches);
}

static void
on_transaction(XactEvent event, void *unused)
{
	ErrorContextCallback frame;
	MemoryContext caller;
	List *writers;
	ListCell *cell;

	if (event != XACT_EVENT_PRE_COMMIT)
		return;
	caller = MemoryContextSwitchTo(TopTransactionContext);
	writers = participants_that_wrote();
	foreach (cell, writers)
		require_sound(lfirst(cell));
	victim_enter(&frame);
	if (needs_two_phases(writers))
		prepare_writers(writers);
	victim_leave(&frame);
	MemoryContextSwitchTo(caller);
}

/*
 * This comes after all transaction callbacks, so postgres_fdw has cancelled whatever was
 * still running.  It comes before the locks go, so the watcher keeps its hands off.
 */
static void
on_release(ResourceReleasePhase phase, bool is_commit, bool is_top, void *unused)
{
	List *branches = prepared;

	if (branches == NIL || !is_top)
		return;
	Assert(phase == RESOURCE_RELEASE_BEFORE_LOCKS);
	prepared = NIL;
	branches_finish(branches, TransactionIdDidCommit(deciding_transaction));
}

static void
share(SharedSetting *shared, int value, const char *assignment, const Worker *worker)
{
	Statement setting = {.worker = worker};

	if (shared->value == value)
		return;
	setting.sql = psprintf("SET LOCAL %s", assignment);
	round_run(list_make1(&setting));
	*shared = (SharedSetting){true, value};
}

/*
 * It is on the worker that a statement waits for a row's lock, and that a foreign key
 * acts.  Turning keys off takes a privilege there, so we ask only for a table with one.
 */
static void
share_settings(Participant *participant, const Worker *worker)
{
	share(&participant->lock_timeout, LockTimeout,
		  psprintf("lock_timeout = %d", LockTimeout), worker);
	if (SessionReplicationRole != SESSION_REPLICATION_ROLE_REPLICA)
		share(&participant->skips_keys, false, "session_replication_role TO DEFAULT",
			  worker);
	else if (participant->skips_keys.value != true && keys_concern(worker->table))
		share(&participant->skips_keys, true, "session_replication_role = replica",
			  worker);
}

/* Callbacks run newest first, and ours must prepare before postgres_fdw's commits. */
Participant *
commit_join(const Worker *worker)
{
	static bool is_registered = false;
	Participant *participant;

	if (!is_registered)
	{
		RegisterResourceReleaseCallback(on_release, NULL);
		RegisterXactCallback(on_transaction, NULL);
		is_registered = true;
	}
	participant = participants_join(worker);
	share_settings(participant, worker);
	return participant;
}
