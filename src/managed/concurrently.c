/*
 * concurrently.c
 *	  Builds an index on the shards while their table is written to.
 *
 * PostgreSQL builds none concurrently on a partitioned table.  But there the index is
 * empty, so the ordinary command takes only a moment.  It is rehearsed and rolled back,
 * which tells the definition; then the shards build theirs concurrently; and then it
 * runs for good.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/subtransaction.h"
#include "catalog/tables.h"
#include "managed/concurrently.h"
#include "managed/guard.h"

typedef struct Rehearsal
{
	IndexStmt *command;
	Oid table;
	const char *lock_mode;
	MemoryContext memory;
	char *indexes; /* from _planned_indexes() */
} Rehearsal;

static Rehearsal *rehearsal = NULL;

static void
lock_patiently(Oid table, const char *mode)
{
	(void) guard_query("SELECT join_opt._lock_patiently(%u, '%s')", table, mode);
}

bool
concurrently_ends_rehearsal(const Node *command, const char *state)
{
	if (rehearsal == NULL || (const Node *) rehearsal->command != command)
		return false;
	rehearsal->indexes = MemoryContextStrdup(
		rehearsal->memory, guard_query("SELECT join_opt._planned_indexes(%s)", state));
	return true;
}

static void
rehearse(void *argument)
{
	PlannedStmt *wrapper = makeNode(PlannedStmt);

	rehearsal = argument;
	wrapper->commandType = CMD_UTILITY;
	wrapper->utilityStmt = (Node *) rehearsal->command;
	PG_TRY();
	{
		lock_patiently(rehearsal->table, rehearsal->lock_mode);
		ProcessUtility(wrapper, debug_query_string ? debug_query_string : "", false,
					   PROCESS_UTILITY_QUERY, NULL, NULL, None_Receiver, NULL);
	}
	PG_FINALLY();
	{
		rehearsal = NULL;
	}
	PG_END_TRY();
	ereport(ERROR, errcode(ERRCODE_TRANSACTION_ROLLBACK),
			errmsg("the rehearsal is over"));
}

static void
prepare_index(IndexStmt *statement, Oid table)
{
	bool lifts = statement->unique && list_member_oid(catalog_sharded_parents(), table);
	Rehearsal own = {copyObject(statement), table,
					 lifts ? "ACCESS EXCLUSIVE" : "SHARE ROW EXCLUSIVE",
					 CurrentMemoryContext};
	ErrorData *error = subtransaction_try(rehearse, &own);

	if (own.indexes == NULL || error->sqlerrcode != ERRCODE_TRANSACTION_ROLLBACK)
		ReThrowError(error);
	(void) guard_query("SELECT join_opt._build_concurrently(%s, %u)",
					   quote_literal_cstr(own.indexes), GetUserId());
	lock_patiently(table, own.lock_mode);
}

/*
 * Returns whether the table is managed.  If so, nothing but reads and writes can happen
 * to it.
 */
static bool
begin(const RangeVar *name, Oid table, List *managed, const char *command_name)
{
	if (!list_member_oid(managed, table))
		return false;
	PreventInTransactionBlock(true, command_name);
	RangeVarCallbackOwnsRelation(name, table, InvalidOid, NULL);
	LockRelationOid(table, ShareUpdateExclusiveLock);
	return true;
}

/* A replicated table is small, and gets its index the ordinary way. */
void
concurrently_prepare(Node *command, List *managed)
{
	IndexStmt *create = (IndexStmt *) command;
	DropStmt *drop = (DropStmt *) command;

	if (IsA(command, IndexStmt) && create->concurrent)
	{
		Oid table = RangeVarGetRelid(create->relation, NoLock, true);

		create->concurrent =
			!begin(create->relation, table, managed, "CREATE INDEX CONCURRENTLY");
		if (!create->concurrent && get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE)
			prepare_index(create, table);
	}
	else if (IsA(command, DropStmt) && drop->concurrent &&
			 list_length(drop->objects) == 1)
	{
		RangeVar *name = makeRangeVarFromNameList(linitial(drop->objects));
		Oid table = IndexGetRelation(RangeVarGetRelid(name, NoLock, true), true);

		drop->concurrent = !begin(name, table, managed, "DROP INDEX CONCURRENTLY");
		if (!drop->concurrent)
			lock_patiently(table, "ACCESS EXCLUSIVE");
	}
}
