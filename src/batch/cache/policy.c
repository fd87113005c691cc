/*
 * policy.c
 *	  Which tables the column cache takes, when it takes them, and when it lets go.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_database.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "base/settings.h"
#include "batch/cache/cache.h"
#include "batch/cache/store.h"
#include "batch/compat.h"

/* Fewer pages are read as fast from the heap as their files can be opened. */
#define MIN_PAGES 16

/* The columns that a scan reads seldom take more than this part of their table. */
#define USUAL_SAVING 4

static object_access_hook_type next_access_hook;

/* Whoever drops or empties a table has locked it, so nobody can fill the cache again. */
static void
on_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	if (next_access_hook)
		next_access_hook(access, catalog, object, column, arg);
	if (catalog == RelationRelationId && (access == OAT_DROP || access == OAT_TRUNCATE))
		store_forget(MyDatabaseId, object);
	else if (catalog == DatabaseRelationId && access == OAT_DROP)
		store_forget(object, InvalidOid);
	else if (catalog == ExtensionRelationId && access == OAT_DROP &&
			 object == get_extension_oid("join_opt", true))
		store_forget(MyDatabaseId, InvalidOid);
}

void
cache_init(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
}

/*
 * An image is checked by LSNs, so every change to the table must be logged.  That does
 * not hold in the transaction that gave it its file, which can also empty it in place.
 */
static bool
logs_every_change(Relation relation)
{
	return RelationIsPermanent(relation) && !IsCatalogRelation(relation) &&
		   relation->rd_createSubid == InvalidSubTransactionId &&
		   BATCH_FIRST_FILE_SUBID(relation) == InvalidSubTransactionId;
}

static bool
cache_covers(Relation relation)
{
	/*
	 * A serializable scan must lock each page: a writer looks for readers before it
	 * clears the page's bit, and would miss one that came in between.
	 */
	return logs_every_change(relation) && !IsolationIsSerializable() &&
		   !batch_snapshots_expire() &&
		   (join_opt_settings.eager_cache ||
			RelationGetNumberOfBlocks(relation) >= MIN_PAGES);
}

CachePolicy
cache_request(Relation relation, const Bitmapset *columns)
{
	StoreTable table = {MyDatabaseId, RelationGetRelid(relation)};
	TimestampTz now = GetCurrentStatementStartTimestamp();
	TimestampTz asked_before = now;
	Ledger *ledger;
	TableUse *use;

	if (!cache_covers(relation))
		return (CachePolicy){false};
	store_tidy();
	if (store_limit() == 0 || (ledger = store_lock()) == NULL)
		return (CachePolicy){false};

	use = store_read_use(table);
	if (use->filenode != relation->rd_rel->relfilenode)
	{
		store_remove_table(ledger, table);
		use->filenode = relation->rd_rel->relfilenode;
	}
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		ColumnUse *column = &use->columns[i];

		if (column->last != now)
			*column = (ColumnUse){now, column->last};
		asked_before = Min(asked_before, column->before);
		use->ncolumns = Max(use->ncolumns, i + 1);
	}
	store_write_use(table, use);
	store_unlock();
	pfree(use);

	/* A column that only one statement ever asks for is not worth the filling. */
	if (join_opt_settings.eager_cache && asked_before == 0)
		asked_before = now;
	return (CachePolicy){asked_before != 0, asked_before};
}

bool
cache_expects_hits(Relation relation, const Bitmapset *columns)
{
	BlockNumber npages = RelationGetNumberOfBlocks(relation);
	StoreKey late = {{MyDatabaseId, RelationGetRelid(relation)},
					 .segment = npages / SEGMENT_PAGES * 3 / 4};
	Ledger *ledger;
	bool has_room;

	if (!cache_request(relation, columns).reads || (ledger = store_lock()) == NULL)
		return false;
	has_room = ledger->bytes + (int64) npages * BLCKSZ / USUAL_SAVING <= store_limit();
	store_unlock();

	/* A table fills from its start, so one that does not fit lacks its later segments. */
	for (late.column = -1;
		 !has_room && (late.column = bms_next_member(columns, late.column)) >= 0;)
	{
		if (store_count_pages(late) == 0)
			return false;
	}
	return true;
}

void
cache_count_hits(Relation relation, int64 rows)
{
	StoreTable table = {MyDatabaseId, RelationGetRelid(relation)};
	TableUse *use;

	if (rows == 0 || store_lock() == NULL)
		return;
	use = store_read_use(table);
	use->hits += rows;
	if (OidIsValid(use->filenode))
		store_write_use(table, use);
	store_unlock();
	pfree(use);
}
