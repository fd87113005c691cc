/*
 * snapshot.c
 *	  Keeps a transaction from a table that was distributed after its snapshot.
 *
 * The shards hold the rows as they were when they were copied.  At REPEATABLE READ and
 * above, an older transaction would thus see changes that its snapshot hides.  The old
 * rows are gone, so it has to start again.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_partitioned_table.h"
#include "executor/executor.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "managed/rewritten.h"
#include "managed/snapshot.h"
#include "catalog/tables.h"

static ExecutorStart_hook_type next_start_hook;

/* A table's row of pg_partitioned_table is made whenever it gets new shards. */
static bool
has_same_key(Snapshot snapshot, Oid table)
{
	Relation catalog = table_open(PartitionedRelationId, AccessShareLock);
	HeapTuple current = SearchSysCacheCopy1(PARTRELID, ObjectIdGetDatum(table));
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple seen;
	bool is_same;

	ScanKeyInit(&key, Anum_pg_partitioned_table_partrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(table));
	scan = systable_beginscan(catalog, PartitionedRelidIndexId, true, snapshot, 1, &key);
	seen = systable_getnext(scan);
	is_same = seen != NULL && current != NULL &&
			  ItemPointerEquals(&seen->t_self, &current->t_self);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return is_same;
}

static void
refuse(Oid table)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not serialize access due to concurrent distribution of table "
				   "\"%s\"",
				   get_rel_name(table)),
			errdetail(
				"Its rows went to the workers after this transaction took its snapshot."),
			errhint("The transaction might succeed if retried."));
}

void
snapshot_require_catalog(void)
{
	List *unseen =
		IsolationUsesXactSnapshot()
			? list_difference_oid(catalog_managed_tables(),
								  catalog_managed_tables_in(GetTransactionSnapshot()))
			: NIL;

	if (unseen != NIL)
		refuse(linitial_oid(unseen));
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	ListCell *cell;

	foreach (cell, query->plannedstmt->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);

		if (IsolationUsesXactSnapshot() && entry->rtekind == RTE_RELATION &&
			entry->relkind == RELKIND_PARTITIONED_TABLE &&
			!has_same_key(query->snapshot, entry->relid) &&
			list_member_oid(catalog_managed_tables(), entry->relid))
			refuse(entry->relid);
	}
	if (!(flags & EXEC_FLAG_EXPLAIN_ONLY))
		rewritten_check(query->plannedstmt);
	(next_start_hook ? next_start_hook : standard_ExecutorStart)(query, flags);
}

void
snapshot_init(void)
{
	next_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = on_executor_start;
}
