/*
 * replicas.c
 *	  Reads the table join_opt.replicas, and notices when a replica may differ from its
 *	  table.
 *
 * A transaction has one snapshot on each worker, taken at another moment than its
 * snapshots here.  The two agree unless a write to the table commits in between.  So
 * each writer invalidates the table, which reaches the other sessions once the workers
 * have committed too. A transaction that hears of it after its first snapshot reads the
 * table itself from then on.
 *
 * The writer's own replicas lag only until its statement ends.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "base/extension.h"
#include "base/instance.h"
#include "catalog/replicas.h"

#define RELATION_COLUMN 1
#define HANDLE_COLUMN 2
#define STAMP_COLUMN 3

/* Past so many tables, all count as changed. */
#define MAX_CHANGED 64

typedef struct Changed
{
	LocalTransactionId transaction;
	int count;
	Oid tables[MAX_CHANGED];
} Changed;

static Changed changed;
static bool is_own_invalidation = false;
static TimestampTz writing_statement = 0;

static bool
has_changed(Oid table)
{
	if (changed.transaction != compat_local_transaction_id())
		return false;
	for (int i = 0; i < Min(changed.count, MAX_CHANGED); i++)
		if (changed.tables[i] == table)
			return true;
	return changed.count > MAX_CHANGED;
}

static void
note_change(Datum unused, Oid table)
{
	if (!FirstSnapshotSet || is_own_invalidation || has_changed(table))
		return;
	if (changed.transaction != compat_local_transaction_id())
		changed = (Changed){compat_local_transaction_id()};
	if (OidIsValid(table) && changed.count < MAX_CHANGED)
		changed.tables[changed.count++] = table;
	else
		changed.count = MAX_CHANGED + 1;
}

bool
replicas_are_settled(Oid master)
{
	AcceptInvalidationMessages();
	return !has_changed(master) &&
		   writing_statement != GetCurrentStatementStartTimestamp();
}

void
replicas_note_write(Oid master)
{
	writing_statement = GetCurrentStatementStartTimestamp();

	/* The first of these keeps the messages that are waiting from passing for ours. */
	CommandCounterIncrement();
	CacheInvalidateRelcacheByRelid(master);
	(void) GetCurrentCommandId(true);
	is_own_invalidation = true;
	PG_TRY();
	{
		CommandCounterIncrement();
	}
	PG_FINALLY();
	{
		is_own_invalidation = false;
	}
	PG_END_TRY();
}

char *
replicas_stamp(Oid master)
{
	return psprintf("%s %u", instance_id(), master);
}

List *
replicas_of(Oid master, bool *are_all)
{
	Relation catalog = extension_open_table("replicas", AccessShareLock);
	const char *stamp = NULL;
	List *handles = NIL;
	SysScanDesc scan;
	HeapTuple tuple;

	*are_all = true;
	if (catalog == NULL)
		return NIL;
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Datum values[STAMP_COLUMN];
		bool nulls[STAMP_COLUMN];

		Assert(RelationGetDescr(catalog)->natts == STAMP_COLUMN);
		heap_deform_tuple(tuple, RelationGetDescr(catalog), values, nulls);
		if (DatumGetObjectId(values[RELATION_COLUMN - 1]) != master)
			continue;
		if (stamp == NULL)
			stamp = replicas_stamp(master);
		if (strcmp(TextDatumGetCString(values[STAMP_COLUMN - 1]), stamp) == 0)
			handles = lappend_oid(handles, DatumGetObjectId(values[HANDLE_COLUMN - 1]));
		else
			*are_all = false;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return handles;
}

void
replicas_init(void)
{
	CacheRegisterRelcacheCallback(note_change, (Datum) 0);

	/* We have missed what came earlier in the transaction that loads the library. */
	if (IsTransactionState())
		note_change((Datum) 0, InvalidOid);
}
