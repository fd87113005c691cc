/*
 * snapshot.c
 *	  Keeps a transaction from a table that was distributed after its snapshot.
 *
 * A name always leads to the newest table, and the shards hold the rows as they were when
 * they were copied.  At REPEATABLE READ and above, an older transaction would thus see
 * changes that its snapshot hides.  The old rows are gone, so it has to start again.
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

#include "admin/rewritten.h"
#include "admin/snapshot.h"
#include "catalog/tables.h"

static ExecutorStart_hook_type next_start_hook;

/* A table's row of pg_partitioned_table is made with the table. */
static bool
was_partitioned(Snapshot snapshot, Oid table)
{
	Relation catalog = table_open(PartitionedRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	bool is_visible;

	ScanKeyInit(&key, Anum_pg_partitioned_table_partrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(table));
	scan = systable_beginscan(catalog, PartitionedRelidIndexId, true, snapshot, 1, &key);
	is_visible = systable_getnext(scan) != NULL;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return is_visible;
}

void
snapshot_require_table(Snapshot snapshot, Oid table)
{
	if (!IsolationUsesXactSnapshot() || was_partitioned(snapshot, table) ||
		!list_member_oid(catalog_managed_tables(), table))
		return;
	ereport(
		ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
		errmsg("could not serialize access due to concurrent distribution of table "
			   "\"%s\"",
			   get_rel_name(table)),
		errdetail("Its rows were moved to the workers after this transaction took its "
				  "snapshot."),
		errhint("The transaction might succeed if retried."));
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	ListCell *cell;

	foreach (cell, query->plannedstmt->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION && entry->relkind == RELKIND_PARTITIONED_TABLE)
			snapshot_require_table(query->snapshot, entry->relid);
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
