/*
 * watcher.c
 *	  Starts the watcher, and is its main loop.
 *
 * It is a dynamic background worker, so it needs no preload.  Its two jobs are functions
 * in SQL.  If it fails, or finds no free slot, a later statement of any session starts it
 * again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "catalog/commits.h"
#include "commit/doubt.h"
#include "commit/signs.h"
#include "commit/watcher.h"

#define WATCHER_NAME "join_opt watcher"
#define TICK_MS 1000

/*
 * It leaves after so many ticks with nothing to do.  More than one is needed, because a
 * PREPARE that a dying session sent may reach its worker after the first look.
 */
#define QUIET_TICKS 3

extern PGDLLEXPORT void join_opt_watcher_main(Datum database);

/* Returns true at most once a tick, for each variable that it is given. */
static bool
is_due(TimestampTz *last)
{
	TimestampTz now = GetCurrentStatementStartTimestamp();

	if (!TimestampDifferenceExceeds(*last, now, TICK_MS))
		return false;
	*last = now;
	return true;
}

static void
start_unless_running(void)
{
	static TimestampTz last_complaint = 0;
	BackgroundWorker watcher = {.bgw_name = WATCHER_NAME,
								.bgw_type = WATCHER_NAME,
								.bgw_flags = BGWORKER_SHMEM_ACCESS |
											 BGWORKER_BACKEND_DATABASE_CONNECTION,
								.bgw_start_time = BgWorkerStart_RecoveryFinished,
								.bgw_restart_time = BGW_NEVER_RESTART,
								.bgw_library_name = "join_opt",
								.bgw_function_name = "join_opt_watcher_main",
								.bgw_main_arg = ObjectIdGetDatum(MyDatabaseId)};

	if (!sign_is_seized(SIGN_WATCHING, 0) &&
		!RegisterDynamicBackgroundWorker(&watcher, NULL) && is_due(&last_complaint))
		ereport(LOG, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not start the %s", WATCHER_NAME),
				errhint("Raise max_worker_processes."));
}

void
watcher_require(void)
{
	static LocalTransactionId served = InvalidLocalTransactionId;
	static TimestampTz last_look = 0;

	if (served == compat_local_transaction_id() && !is_due(&last_look))
		return;
	sign_show(SIGN_NEEDS_WATCHER, 0);
	start_unless_running();
	served = compat_local_transaction_id();
	last_look = GetCurrentStatementStartTimestamp();
}

void
watcher_resume(void)
{
	static TimestampTz last_look = 0;

	if (MyBackendType == B_BACKEND && is_due(&last_look) && !RecoveryInProgress() &&
		doubt_latest() != NO_DOUBT)
		start_unless_running();
}

/* Returns the integers that the query yields, in the caller's memory context. */
static List *
run_job(const char *query)
{
	MemoryContext caller = CurrentMemoryContext;
	List *numbers = NIL;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());
	if (catalog_commit_prefix() != NULL)
	{
		SPI_execute(query, false, 0);
		for (uint64 row = 0; row < SPI_processed; row++)
		{
			bool isnull;
			Datum number =
				SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 1, &isnull);
			MemoryContext job = MemoryContextSwitchTo(caller);

			numbers = lappend_int(numbers, DatumGetInt32(number));
			MemoryContextSwitchTo(job);
		}
	}
	SPI_finish();
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return numbers;
}

/* The signs stay until the next tick, so that each victim learns why it is cancelled. */
static List *
cancel_victims(void)
{
	List *victims = run_job("SELECT join_opt._deadlock_victims()");
	ListCell *cell;

	foreach (cell, victims)
		if (sign_seize(SIGN_VICTIM, lfirst_int(cell)))
			(void) kill(lfirst_int(cell), SIGINT);
		else
			victims = foreach_delete_current(victims, cell);
	return victims;
}

static void
sleep_a_tick(List *victims)
{
	ListCell *cell;

	(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, TICK_MS,
					 compat_wait_event("JoinOptWatcher"));
	CHECK_FOR_INTERRUPTS();
	foreach (cell, victims)
		sign_release(SIGN_VICTIM, lfirst_int(cell));
}

/* DROP DATABASE, and CREATE DATABASE from this one, wait a few seconds for us to go. */
static bool
is_in_the_way(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	(void) LockRelease(&tag, RowExclusiveLock, true);
	return false;
}

/*
 * While we hold SIGN_NEEDS_WATCHER, no commit is under way and none can begin.  We stop
 * being the watcher before we let go of it, so the next transaction starts another.
 */
static void
watch(void)
{
	int64 doubt = NO_DOUBT;
	int quiet_ticks = 0;

	while (!is_in_the_way())
	{
		bool is_unneeded = sign_seize(SIGN_NEEDS_WATCHER, 0);
		int64 latest = doubt_latest();

		quiet_ticks = is_unneeded && latest == doubt ? quiet_ticks + 1 : 0;
		doubt = latest;
		if (quiet_ticks > QUIET_TICKS)
		{
			doubt_clear();
			break;
		}
		if (is_unneeded)
			sign_release(SIGN_NEEDS_WATCHER, 0);

		if (doubt != NO_DOUBT &&
			run_job("SELECT 1 FROM join_opt._settle() WHERE problem IS NOT NULL") != NIL)
			quiet_ticks = 0;
		sleep_a_tick(is_unneeded ? NIL : cancel_victims());
		MemoryContextReset(CurrentMemoryContext);
	}
	sign_release(SIGN_WATCHING, 0);
}

void
join_opt_watcher_main(Datum database)
{
	/* The database's owner may have set these, and need not be a superuser. */
	static const char *const settings[][2] = {
		{"search_path", "pg_catalog, pg_temp"},
		{"role", "none"},
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"lock_timeout", "0"}};

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
	for (size_t i = 0; i < lengthof(settings); i++)
		SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
	MemoryContextSwitchTo(
		AllocSetContextCreate(TopMemoryContext, WATCHER_NAME, ALLOCSET_SMALL_SIZES));

	/* Whoever makes this fail is the watcher, or is about to start one. */
	if (sign_seize(SIGN_WATCHING, 0))
		watch();
}
