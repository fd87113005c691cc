/*
 * deferrable.c
 *	  Has a deferrable key checked at the end of the statement, and not of each part.
 *
 * Such a key lets two rows swap their values.  But a worker may get a command for each
 * row, each clause of a MERGE or each write in WITH, and would check the key after the
 * first.  So the key is deferred there until the statement has ended.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "executor/executor.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/roll.h"
#include "catalog/tables.h"
#include "deparse/sql_text.h"
#include "remote/round.h"
#include "write/deferrable.h"

/* A table that a running query changes.  It goes with the EState, which is its owner. */
typedef struct Changed
{
	RollEntry entry;
	Oid table;
	bool has_keys;
	List *workers; /* on which this query has deferred them */
} Changed;

static ExecutorFinish_hook_type next_finish_hook;
static RollEntry *changes = NULL;

/*
 * Sets the mode of those keys that the user has not deferred, on the shard and its
 * siblings.  No server tells which those are, so _set_constraints() leaves a note there.
 */
static Statement *
setting_keys(const Worker *worker, const char *mode)
{
	Statement *statement = palloc(sizeof(Statement));
	char *code = psprintf(
		"DECLARE chosen jsonb := nullif(current_setting('join_opt_change.deferred', true), ''); "
		"key text; BEGIN FOR key IN SELECT name "
		"FROM pg_inherits shard JOIN pg_inherits sibling USING (inhparent) "
		"JOIN pg_constraint ON conrelid = sibling.inhrelid "
		"JOIN pg_namespace n ON n.oid = connamespace, concat(nspname, '.', conname) noted, "
		"format('%%I.%%I', nspname, conname) name "
		"WHERE shard.inhrelid = %s::regclass AND condeferrable AND contype IN ('p', 'u', 'x') "
		"AND NOT coalesce((chosen -> noted)::boolean, (chosen -> 'all')::boolean, condeferred) "
		"LOOP EXECUTE 'SET CONSTRAINTS ' || key || ' %s'; END LOOP; END",
		quote_literal_cstr(sql_shard_name(worker->table)), mode);

	*statement = (Statement){worker, psprintf("DO %s", quote_literal_cstr(code)),
							 FORM_SCRIPT, .naming = NAME_AS_CONTEXT};
	return statement;
}

static Changed *
change_of(const EState *query, Oid table)
{
	Changed *change;

	foreach_record (Changed, known, changes)
		if (known->entry.owner == query && known->table == table)
			return known;
	change = roll_add(&changes, query, query->es_query_cxt, sizeof(Changed));
	*change = (Changed){change->entry, table, catalog_has_deferrable_key(table)};
	return change;
}

/* A trigger's statement must not end the delay that its caller needs. */
static bool
is_put_off(Oid table, const Worker *worker)
{
	ListCell *cell;

	foreach_record (Changed, change, changes)
		foreach (cell, change->table == table ? change->workers : NIL)
			if (((Worker *) lfirst(cell))->server == worker->server)
				return true;
	return false;
}

void
deferrable_put_off(EState *query, const Worker *worker, CmdType command)
{
	const PlannedStmt *plan = query->es_plannedstmt;
	MemoryContext caller;
	Changed *change;
	Worker *kept;

	if ((command != CMD_UPDATE && command != CMD_MERGE &&
		 (plan == NULL || !plan->hasModifyingCTE)) ||
		!get_rel_relispartition(worker->table))
		return;
	change = change_of(query, get_partition_parent(worker->table, true));
	if (!change->has_keys || is_put_off(change->table, worker))
		return;

	caller = MemoryContextSwitchTo(query->es_query_cxt);
	kept = memcpy(palloc(sizeof(Worker)), worker, sizeof(Worker));
	change->workers = lappend(change->workers, kept);
	round_run(list_make1(setting_keys(kept, "DEFERRED")));
	MemoryContextSwitchTo(caller);
}

static void
on_executor_finish(QueryDesc *query)
{
	List *checks = NIL;
	ListCell *cell;

	(next_finish_hook ? next_finish_hook : standard_ExecutorFinish)(query);
	foreach_record (Changed, change, changes)
		if (change->entry.owner == query->estate)
		{
			foreach (cell, change->workers)
				checks = lappend(checks, setting_keys(lfirst(cell), "IMMEDIATE"));
			change->workers = NIL;
		}
	if (checks != NIL)
		round_run(checks);
}

void
deferrable_init(void)
{
	next_finish_hook = ExecutorFinish_hook;
	ExecutorFinish_hook = on_executor_finish;
}
