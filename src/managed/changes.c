/*
 * changes.c
 *	  Notes the shapes of managed tables before a command, and hands them on after it.
 *
 * The commands for the workers are made from the difference in SQL, by _finish_change().
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/tables.h"
#include "managed/changes.h"
#include "managed/concurrently.h"
#include "managed/foreign_keys.h"
#include "managed/guard.h"
#include "managed/new_values.h"
#include "managed/reach.h"
#include "managed/storage.h"

typedef struct Change
{
	const Node *command;
	Reach reach;
	char *state; /* from _begin_change() */
	NewValues *values;
	List *queries; /* for the actions that were taken out of the command */
	MemoryContextCallback removal;
} Change;

/* Of the commands that are running; another event trigger may nest them. */
static List *changes = NIL;

static void
remove_change(void *change)
{
	changes = list_delete_ptr(changes, change);
}

static Change *
change_of(const Node *command)
{
	ListCell *cell;

	foreach (cell, changes)
		if (((Change *) lfirst(cell))->command == command)
			return lfirst(cell);
	return NULL;
}

List *
changes_tables(Node *command)
{
	return change_of(command) != NULL ? change_of(command)->reach.followed : NIL;
}

/* TRIGGER ALL includes the triggers that enforce foreign keys, which are the workers'. */
static void
note_key_triggers(Change *change, const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach (cell, statement->cmds)
	{
		AlterTableType action = lfirst_node(AlterTableCmd, cell)->subtype;

		if (action != AT_EnableTrigAll && action != AT_DisableTrigAll)
			continue;
		change->queries = lappend(
			change->queries,
			psprintf("SELECT join_opt._switch_key_triggers(%s, '%s TRIGGER ALL', %u)",
					 sql_of_oids(change->reach.noted),
					 action == AT_EnableTrigAll ? "ENABLE" : "DISABLE", GetUserId()));
		(void) guard_query("SELECT join_opt._expose_loader(%u)", change->reach.named);
	}
}

static void
prepare_alter_table(Change *change, AlterTableStmt *statement, List *managed)
{
	Oid table = change->reach.named;

	if (!OidIsValid(table))
		return;
	if (get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE &&
		list_member_oid(managed, table))
		change->queries = foreign_keys_take(statement, table);
	if (statement->objtype == OBJECT_TABLE && catalog_is_sharded(table))
	{
		statement->relation->inh = true;
		change->queries = list_concat(change->queries, storage_take(statement, table));
	}
	note_key_triggers(change, statement);
	change->values = new_values_begin(statement, table);
}

/*
 * A change lasts as long as its command's parse tree, whose address could then be used
 * again.
 */
void
changes_begin(Node *command, List *managed)
{
	MemoryContext context = GetMemoryChunkContext(command);
	MemoryContext caller;
	Change *change;

	/* A procedure may be running the same tree again, after it has caught an error. */
	remove_change(change_of(command));
	concurrently_prepare(command, managed);

	caller = MemoryContextSwitchTo(context);
	change = palloc0(sizeof(Change));
	change->command = command;
	change->reach = reach_of(command, managed);
	if (IsA(command, AlterTableStmt))
		prepare_alter_table(change, (AlterTableStmt *) command, managed);
	foreign_keys_check(command);
	if (change->reach.followed != NIL || change->reach.may_change_objects)
	{
		change->state = guard_query("SELECT join_opt._begin_change(%s, %s, %s)",
									sql_of_oids(change->reach.noted),
									sql_of_bool(change->reach.lifts),
									sql_of_bool(change->reach.may_change_objects));
		change->removal = (MemoryContextCallback){remove_change, change};
		MemoryContextRegisterResetCallback(context, &change->removal);
		MemoryContextSwitchTo(TopMemoryContext);
		changes = lappend(changes, change);
	}
	MemoryContextSwitchTo(caller);
}

void
changes_finish(Node *command)
{
	Change *change = change_of(command);
	char *state;
	char *values;
	ListCell *cell;

	if (change == NULL)
		return;
	remove_change(change);
	state = quote_literal_cstr(change->state);
	(void) guard_query("SELECT join_opt._settle_change(%s)", state);
	if (concurrently_ends_rehearsal(command, state))
		return;

	foreach (cell, change->queries)
		(void) guard_query_all(lfirst(cell));
	values = change->values != NULL ? new_values_finish(change->values) : "{}";
	(void) guard_query(
		"SELECT join_opt._finish_change(%s, %s, %s, %u)", state,
		sql_of_bool(IsA(command, RenameStmt) || IsA(command, AlterObjectSchemaStmt)),
		quote_literal_cstr(values), GetUserId());
}
