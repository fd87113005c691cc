/*
 * counters.c
 *	  Keeps the counters: in shared memory where the server offers some, else in the
 *	  session's own.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/counters.h"

#define AREA_NAME "join_opt counters"

/*
 * When this many databases have counters, the next replaces the one that was idle
 * longest.
 */
#define MAX_DATABASES 32

/* Past this many different reasons, the rest are counted together. */
#define MAX_REASONS 32
#define DETAIL_BYTES 256

typedef struct ReasonCount
{
	Oid role; /* whose query it was, since the text quotes names from that */
	char text[DETAIL_BYTES];
	int64 count;
} ReasonCount;

typedef struct DatabaseCounters
{
	Oid database;
	uint64 last_use;
	TimestampTz since;
	Counts counts;
	int nreasons;
	ReasonCount reasons[MAX_REASONS];
} DatabaseCounters;

typedef struct Area
{
	LWLock lock;
	uint64 uses;
	DatabaseCounters databases[MAX_DATABASES];
} Area;

PG_FUNCTION_INFO_V1(join_opt_stat_joins);
PG_FUNCTION_INFO_V1(join_opt_stat_joins_reset);

static Area *area = NULL;
static bool is_shared = false;
static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static void
initialize_area(void *memory)
{
	memset(memory, 0, sizeof(Area));
	LWLockInitialize(&((Area *) memory)->lock, LWLockNewTrancheId());
}

static void
request_memory(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(sizeof(Area));
}

static void
attach_at_startup(void)
{
	bool found;

	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	area = ShmemInitStruct(AREA_NAME, sizeof(Area), &found);
	if (!found)
		initialize_area(area);
	LWLockRelease(AddinShmemInitLock);
	is_shared = true;
}

void
counters_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		return;
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_at_startup;
}

static void
attach(void)
{
	area = compat_named_shared_memory(AREA_NAME, sizeof(Area), initialize_area);
	is_shared = area != NULL;
	if (is_shared)
		return;
	area = MemoryContextAllocZero(TopMemoryContext, sizeof(Area));
	LWLockInitialize(&area->lock, LWTRANCHE_FIRST_USER_DEFINED);
}

static void
start_afresh(DatabaseCounters *counters)
{
	*counters = (DatabaseCounters){MyDatabaseId, area->uses, GetCurrentTimestamp()};
}

/* Locks the area, and returns this database's counters.  The caller releases the lock. */
static DatabaseCounters *
lock_counters(void)
{
	DatabaseCounters *own;

	if (area == NULL)
		attach();
	if (is_shared)
		LWLockRegisterTranche(area->lock.tranche, "JoinOptCounters");
	LWLockAcquire(&area->lock, LW_EXCLUSIVE);
	own = area->databases;
	for (int i = 1; i < MAX_DATABASES && own->database != MyDatabaseId; i++)
		if (area->databases[i].database == MyDatabaseId ||
			area->databases[i].last_use < own->last_use)
			own = &area->databases[i];
	if (own->database != MyDatabaseId)
		start_afresh(own);
	own->last_use = ++area->uses;
	return own;
}

void
counters_add(const Counts *counts)
{
	int64 *total = lock_counters()->counts.of;

	for (int i = 0; i < COUNTERS; i++)
		if (i == COUNTER_PEAK_MEMORY || i == COUNTER_LARGEST_BROADCAST)
			total[i] = Max(total[i], counts->of[i]);
		else
			total[i] += counts->of[i];
	LWLockRelease(&area->lock);
}

void
counters_add_fallback(const Reason *reason)
{
	int length =
		pg_mbcliplen(reason->detail, (int) strlen(reason->detail), DETAIL_BYTES - 1);
	char *text = pnstrdup(reason->detail, length);
	DatabaseCounters *own = lock_counters();
	int slot = 0;

	while (slot < own->nreasons && (own->reasons[slot].role != GetUserId() ||
									strcmp(own->reasons[slot].text, text) != 0))
		slot++;
	if (slot == own->nreasons && slot < MAX_REASONS)
	{
		own->reasons[slot].role = GetUserId();
		strlcpy(own->reasons[own->nreasons++].text, text, DETAIL_BYTES);
	}
	if (slot < MAX_REASONS)
		own->reasons[slot].count++;
	own->counts.of[COUNTER_FALLBACKS]++;
	LWLockRelease(&area->lock);
}

/*
 * A reason quotes names from a query, so it is as private as pg_stat_activity keeps
 * that.
 */
static bool
may_see(const ReasonCount *reason)
{
	return has_privs_of_role(GetUserId(), reason->role) ||
		   has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
}

/* The reasons that the user may not see are counted as "other reasons". */
static Datum
reasons_as_jsonb(const DatabaseCounters *counters)
{
	const ReasonCount *reasons = counters->reasons;
	int64 others = counters->counts.of[COUNTER_FALLBACKS];
	StringInfoData json;

	initStringInfo(&json);
	for (int i = 0; i < counters->nreasons; i++)
	{
		int64 count = 0;

		if (!may_see(&reasons[i]))
			continue;

		/* Several roles can have the same reason; jsonb keeps one of the equal keys. */
		for (int same = 0; same < counters->nreasons; same++)
			if (strcmp(reasons[same].text, reasons[i].text) == 0 &&
				may_see(&reasons[same]))
				count += reasons[same].count;
		appendStringInfoString(&json, json.len > 0 ? "," : "");
		escape_json(&json, reasons[i].text);
		appendStringInfo(&json, ":" INT64_FORMAT, count);
		others -= reasons[i].count;
	}
	if (others > 0)
		appendStringInfo(&json, "%s\"other reasons\":" INT64_FORMAT,
						 json.len > 0 ? "," : "", others);
	return DirectFunctionCall1(jsonb_in, CStringGetDatum(psprintf("{%s}", json.data)));
}

/*
 * _stat_joins() returns (scope, the counters, fallback_reasons, stats_reset, the counters
 * of writes).  New columns come last, so that the view keeps those that it had.
 */
Datum
join_opt_stat_joins(PG_FUNCTION_ARGS)
{
	DatabaseCounters counters = *lock_counters();
	Datum values[COUNTERS + 3];
	bool nulls[COUNTERS + 3] = {0};
	TupleDesc columns;

	LWLockRelease(&area->lock);
	(void) get_call_result_type(fcinfo, NULL, &columns);
	values[0] = CStringGetTextDatum(is_shared ? "all sessions" : "this session");
	for (int i = 0; i < COUNTERS; i++)
		values[i < COUNTER_WRITES ? 1 + i : 3 + i] = Int64GetDatum(counters.counts.of[i]);
	values[COUNTER_WRITES + 1] = reasons_as_jsonb(&counters);
	values[COUNTER_WRITES + 2] = TimestampTzGetDatum(counters.since);
	return HeapTupleGetDatum(heap_form_tuple(columns, values, nulls));
}

Datum
join_opt_stat_joins_reset(PG_FUNCTION_ARGS)
{
	start_afresh(lock_counters());
	LWLockRelease(&area->lock);
	PG_RETURN_VOID();
}
