/*
 * evict.c
 *	  Decides what leaves the column cache.
 *
 * A column may push out only those that nobody has asked for since it was itself last
 * asked for.  So reports that go round more data than fits keep a steady part of it,
 * where always evicting the oldest would have them rebuild everything and never hit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"

#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "batch/cache/store.h"

#define AUDIT_MILLISECONDS (60 * 1000)

typedef struct Victim
{
	StoreTable table;
	int column;
	TimestampTz last;
} Victim;

static bool
is_due(TimestampTz *last)
{
	TimestampTz now = GetCurrentTimestamp();

	if (now >= *last && !TimestampDifferenceExceeds(*last, now, AUDIT_MILLISECONDS))
		return false;
	*last = now;
	return true;
}

/* The ledger is wrong if someone else removed files, or a process died while at work. */
static void
recount(Ledger *ledger)
{
	ListCell *table;
	ListCell *file;

	ledger->bytes = 0;
	foreach (table, store_tables())
		foreach (file, store_files(*(StoreTable *) lfirst(table)))
			ledger->bytes += ((StoreFile *) lfirst(file))->bytes;
}

static int
compare_victims(const ListCell *a, const ListCell *b)
{
	return timestamp_cmp_internal(((Victim *) lfirst(a))->last,
								  ((Victim *) lfirst(b))->last);
}

static List *
find_victims(Ledger *ledger, TimestampTz unused_since)
{
	List *victims = NIL;
	ListCell *cell;

	/* A full cache is asked for room by the scan of every shard, and seldom has any. */
	if (unused_since <= ledger->oldest_use)
		return NIL;
	foreach (cell, store_tables())
	{
		StoreTable table = *(StoreTable *) lfirst(cell);
		TableUse *use = store_read_use(table);

		for (int i = 0; i < use->ncolumns; i++)
		{
			Victim *victim;

			if (use->columns[i].last == 0 || use->columns[i].last >= unused_since)
				continue;
			victim = palloc(sizeof(Victim));
			*victim = (Victim){table, i, use->columns[i].last};
			victims = lappend(victims, victim);
		}
		pfree(use);
	}
	list_sort(victims, compare_victims);
	ledger->oldest_use = victims ? ((Victim *) linitial(victims))->last
								 : Min(unused_since, GetCurrentStatementStartTimestamp());
	return victims;
}

static void
evict(Ledger *ledger, const Victim *victim)
{
	TableUse *use = store_read_use(victim->table);
	List *files = store_files(victim->table);
	ListCell *cell;

	foreach (cell, files)
	{
		if (((StoreFile *) lfirst(cell))->key.column == victim->column)
			store_remove(ledger, ((StoreFile *) lfirst(cell))->key);
	}
	use->columns[victim->column] = (ColumnUse){0};
	store_write_use(victim->table, use);
	list_free_deep(files);
	pfree(use);
}

bool
store_make_room(Ledger *ledger, int64 bytes, TimestampTz unused_since)
{
	int64 allowed = store_limit() - bytes;
	ListCell *cell;

	if (ledger->bytes <= allowed || allowed < 0)
		return allowed >= 0;
	if (is_due(&ledger->counted))
		recount(ledger);
	foreach (cell, find_victims(ledger, unused_since))
	{
		if (ledger->bytes > allowed)
			evict(ledger, lfirst(cell));
	}
	return ledger->bytes <= allowed;
}

void
store_forget(Oid database, Oid relation)
{
	StoreTable table = {database, relation};
	Ledger *ledger;
	List *tables = !OidIsValid(relation)	? store_tables()
				   : store_has_table(table) ? list_make1(&table)
											: NIL;
	ListCell *cell;

	if (tables == NIL || (ledger = store_lock()) == NULL)
		return;
	foreach (cell, tables)
	{
		if (((StoreTable *) lfirst(cell))->database == database)
			store_remove_table(ledger, *(StoreTable *) lfirst(cell));
	}
	store_unlock();
}

/* Finds what a session without our library, or a standby's replay, dropped or rewrote. */
static void
sweep(void)
{
	ListCell *cell;

	foreach (cell, store_tables())
	{
		StoreTable table = *(StoreTable *) lfirst(cell);
		TableUse *use = store_read_use(table);
		HeapTuple tuple;
		bool is_gone =
			!SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(table.database));

		if (table.database == MyDatabaseId)
		{
			tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table.relation));
			is_gone = !HeapTupleIsValid(tuple) ||
					  ((Form_pg_class) GETSTRUCT(tuple))->relfilenode != use->filenode;
			if (HeapTupleIsValid(tuple))
				ReleaseSysCache(tuple);
		}
		if (is_gone)
			store_forget(table.database, table.relation);
		pfree(use);
	}
}

void
store_tidy(void)
{
	Ledger *ledger = store_lock();
	bool sweeps;

	if (ledger == NULL)
		return;
	(void) store_make_room(ledger, 0, DT_NOEND);
	sweeps = is_due(&ledger->swept);
	store_unlock();

	/* Reading a catalog may wait for a lock, which we must not do while holding ours. */
	if (sweeps)
		sweep();
}
