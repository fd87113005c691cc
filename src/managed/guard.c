/*
 * guard.c
 *	  The event triggers that keep a managed table whole, and its shards private.
 *
 * An event trigger, unlike a hook, also fires in a session that has not loaded the
 * library.  This file refuses what the command's parse tree shows to be harmful.  The
 * rest is left to changes.c, and to _after_drop() and _after_change().
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_authid.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "admin/ddl.h"
#include "admin/preload.h"
#include "base/formatting.h"
#include "catalog/tables.h"
#include "managed/changes.h"
#include "managed/guard.h"
#include "managed/snapshot.h"
#include "remote/handshake.h"

PG_FUNCTION_INFO_V1(join_opt_guard);
PG_FUNCTION_INFO_V1(join_opt_unguarded);
PG_FUNCTION_INFO_V1(join_opt_preload_if_restoring);

/* The functions in SQL run DDL themselves, which needs no guard. */
static bool is_guarding = false;

/*
 * pg_dump --clean drops a table's shards one by one before it drops the table, each in a
 * transaction of its own.  Its scripts, and pg_restore, begin by making these settings.
 */
static bool
is_restoring(void)
{
	return !check_function_bodies && !row_security && fetch_search_path(false) == NIL;
}

/* _preload_if_restoring() returns trigger */
Datum
join_opt_preload_if_restoring(PG_FUNCTION_ARGS)
{
	if (is_restoring() && superuser())
		preload_add();
	return PointerGetDatum(NULL);
}

static bool
has_command(const AlterTableStmt *statement, AlterTableType type, const char *column)
{
	ListCell *cell;

	foreach (cell, statement->cmds)
	{
		AlterTableCmd *command = lfirst(cell);

		if (command->subtype == type && strcmp(command->name, column) == 0)
			return true;
	}
	return false;
}

/* DETACH CONCURRENTLY commits half way, so it is too late to refuse it at the end. */
static void
check_table_command(const AlterTableStmt *statement, const AlterTableCmd *command,
					bool is_parent)
{
	if (command->subtype == AT_DetachPartition && !is_parent)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot detach a shard from table \"%s\"",
					   statement->relation->relname),
				errdetail("The table would lose that shard's rows."),
				errhint("Use join_opt.redistribute_table() to move the rows."));

	/* PostgreSQL refuses this too, but speaks of partitions. */
	if ((command->subtype == AT_AlterColumnType || command->subtype == AT_DropColumn) &&
		guard_query("SELECT 1 WHERE join_opt._shard_key(%u) = %s",
					RangeVarGetRelid(statement->relation, NoLock, false),
					quote_literal_cstr(command->name)) != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("cannot %s column \"%s\" because table \"%s\" is sharded by it",
					   command->subtype == AT_DropColumn ? "drop" : "alter",
					   command->name, statement->relation->relname),
				errhint("Run join_opt.undistribute_table() first, or choose another "
						"column with join_opt.redistribute_table()."));

	/* At the end there would be no telling which default the old rows were given. */
	if (command->subtype == AT_AddColumn &&
		has_command(statement, AT_ColumnDefault,
					castNode(ColumnDef, command->def)->colname))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot add a column to table \"%s\" and change its default in one "
				   "command",
				   statement->relation->relname),
			errhint("Use two ALTER TABLE commands."));
}

static void
check_shard_command(const AlterTableStmt *statement, const AlterTableCmd *command)
{
	ListCell *cell;

	/* The planner would believe the rule, and the worker would not enforce it. */
	if ((command->subtype == AT_AddConstraint || command->subtype == AT_SetNotNull) &&
		!is_restoring())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot add a constraint to shard \"%s\" alone",
					   statement->relation->relname),
				errhint("Add it to the shard's table."));
	if (command->subtype != AT_GenericOptions &&
		(command->subtype != AT_AlterColumnGenericOptions || is_restoring()))
		return;
	foreach (cell, castNode(List, command->def))
	{
		char *option = lfirst_node(DefElem, cell)->defname;

		if (strcmp(option, "schema_name") == 0 || strcmp(option, "table_name") == 0 ||
			strcmp(option, "column_name") == 0)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot change the %s of shard \"%s\"", option,
						   statement->relation->relname),
					errdetail("Its table would lose that shard's rows."),
					errhint("Use join_opt.redistribute_table() to move the rows."));
	}
}

static void
before_alter(const AlterTableStmt *statement, List *managed)
{
	Oid table = RangeVarGetRelid(statement->relation, NoLock, true);
	bool is_shard = catalog_is_managed_shard(table);
	bool is_parent = list_member_oid(catalog_sharded_parents(), table);
	ListCell *cell;

	foreach (cell, statement->cmds)
		if (is_parent || list_member_oid(managed, table))
			check_table_command(statement, lfirst(cell), is_parent);
		else if (is_shard)
			check_shard_command(statement, lfirst(cell));
}

static List *
query_unguarded(const char *sql)
{
	bool was_guarding = is_guarding;
	List *volatile values = NIL;

	is_guarding = true;
	PG_TRY();
	{
		values = admin_query(sql);
	}
	PG_FINALLY();
	{
		is_guarding = was_guarding;
	}
	PG_END_TRY();
	return values;
}

bool
guard_is_off(void)
{
	return is_guarding;
}

/* _unguarded(commands text) returns void */
Datum
join_opt_unguarded(PG_FUNCTION_ARGS)
{
	admin_require_superuser("change a managed table without its shards");
	(void) query_unguarded(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	PG_RETURN_VOID();
}

List *
guard_query_all(const char *sql)
{
	Oid user;
	int context;
	List *values;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
	values = query_unguarded(sql);
	SetUserIdAndSecContext(user, context);
	return values;
}

char *
guard_query(const char *format, ...)
{
	StringInfoData sql;
	List *values;

	FORMAT_ARGUMENTS(&sql, format);
	values = guard_query_all(sql.data);
	return values != NIL ? linitial(values) : NULL;
}

char *
sql_of_oids(List *oids)
{
	StringInfo list = makeStringInfo();
	ListCell *cell;

	foreach (cell, oids)
		appendStringInfo(list, "%s%u", list->len > 0 ? "," : "", lfirst_oid(cell));
	return psprintf("'{%s}'::oid[]", list->data);
}

char *
sql_of_names(List *strings)
{
	StringInfo list = makeStringInfo();
	ListCell *cell;

	foreach (cell, strings)
		appendStringInfo(list, "%s%s", list->len > 0 ? "," : "",
						 quote_literal_cstr(strVal(lfirst(cell))));
	return psprintf("ARRAY[%s]::name[]", list->data);
}

static bool
cascades(const Node *command)
{
	if (IsA(command, DropStmt))
		return ((const DropStmt *) command)->behavior == DROP_CASCADE;
	return IsA(command, DropOwnedStmt) &&
		   ((const DropOwnedStmt *) command)->behavior == DROP_CASCADE;
}

/*
 * Such commands are common in an application's own transactions, and concern us in no
 * way.
 */
static bool
makes_lone_table(const Node *command)
{
	return IsA(command, CreateStmt) &&
		   ((const CreateStmt *) command)->inhRelations == NIL;
}

Datum
join_opt_guard(PG_FUNCTION_ARGS)
{
	EventTriggerData *trigger = (EventTriggerData *) fcinfo->context;
	List *managed;
	Node *command;
	const char *followed;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called as an event trigger");

	/* Our own script may be half way through replacing the functions in SQL. */
	if (is_guarding ||
		(creating_extension &&
		 CurrentExtensionObject == get_extension_oid(EXTENSION_NAME, true)))
		PG_RETURN_VOID();
	managed = list_concat(catalog_managed_tables(), catalog_sharded_parents());
	if (managed == NIL)
		PG_RETURN_VOID();
	command = trigger->parsetree;
	followed = sql_of_oids(changes_tables(command));
	if (!makes_lone_table(command))
		snapshot_require_catalog();

	if (strcmp(trigger->event, "sql_drop") == 0)
		(void) guard_query("SELECT join_opt._after_drop(%s, %s, %u, %s)",
						   sql_of_bool(is_restoring()), followed, GetUserId(),
						   sql_of_bool(cascades(command)));
	else if (strcmp(trigger->event, "ddl_command_start") == 0)
	{
		if (IsA(command, AlterTableStmt))
			before_alter((AlterTableStmt *) command, managed);

		/* A dump makes the table as its shards are already. */
		if (!is_restoring())
			changes_begin(command, managed);
	}
	else if (!makes_lone_table(command))
	{
		changes_finish(command);
		(void) guard_query("SELECT join_opt._after_change(%s, %s, %u)",
						   sql_of_bool(is_restoring()), followed, GetUserId());
	}
	PG_RETURN_VOID();
}
