/*
 * guard.c
 *	  The event triggers that keep a managed table whole, and its shards private.
 *
 * An event trigger, unlike a hook, also fires in a session that has not loaded the
 * library. This file does what needs the command's parse tree or the rights of its user.
 * The rest is left to _after_drop() and _after_change(), which it calls as a superuser.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_constraint.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "admin/ddl.h"
#include "admin/snapshot.h"
#include "catalog/tables.h"
#include "exchange/column.h"
#include "remote/handshake.h"

PG_FUNCTION_INFO_V1(join_opt_guard);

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
check_table_command(const AlterTableStmt *statement, Oid table,
					const AlterTableCmd *command)
{
	if (command->subtype == AT_DropConstraint && !is_restoring() &&
		OidIsValid(get_constraint_index(
			get_relation_constraint_oid(table, command->name, true))))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot drop key \"%s\" of table \"%s\"", command->name,
				   statement->relation->relname),
			errdetail("The shards would go on enforcing it."),
			errhint(
				"Drop it from each shard, and then run join_opt.redistribute_table()."));

	if (command->subtype == AT_DetachPartition)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot detach a shard from table \"%s\"",
					   statement->relation->relname),
				errdetail("The table would lose that shard's rows."),
				errhint("Use join_opt.redistribute_table() to move the rows."));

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

	if (command->subtype != AT_GenericOptions)
		return;
	foreach (cell, castNode(List, command->def))
	{
		char *option = lfirst_node(DefElem, cell)->defname;

		if (strcmp(option, "schema_name") == 0 || strcmp(option, "table_name") == 0)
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
	bool is_shard = get_rel_relispartition(table) &&
					list_member_oid(managed, get_partition_parent(table, true));
	ListCell *cell;

	foreach (cell, statement->cmds)
		if (list_member_oid(managed, table))
			check_table_command(statement, table, lfirst(cell));
		else if (is_shard)
			check_shard_command(statement, lfirst(cell));
}

/* Appends the one value that ADD COLUMN gives every old row, if there is such a value. */
static void
append_filling(StringInfo json, Relation table, const char *name)
{
	AttrNumber number = get_attnum(RelationGetRelid(table), name);
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), number - 1);
	Expr *expression;
	bool isnull = true;
	Datum value = 0;

	if (column->attgenerated || column->attidentity)
		return;
	expression = (Expr *) build_column_default(table, number);
	if (expression != NULL)
	{
		expression = expression_planner(expression);
		if (contain_volatile_functions((Node *) expression))
			return;
		value = ExecEvalExpr(ExecInitExpr(expression, NULL),
							 CreateStandaloneExprContext(), &isnull);
	}

	appendStringInfoString(json, json->len > 0 ? "," : "");
	escape_json(json, name);
	appendStringInfoChar(json, ':');
	if (isnull)
		appendStringInfoString(json, "null");
	else
	{
		int settings = column_set_text_modes();
		Oid output;
		bool is_varlena;

		getTypeOutputInfo(column->atttypid, &output, &is_varlena);
		escape_json(json, OidOutputFunctionCall(output, value));
		AtEOXact_GUC(true, settings);
	}
}

/*
 * Returns a JSON object with the old rows' value for each column that the command added.
 * PostgreSQL keeps it only for ordinary tables, and the default may change later.
 */
static char *
fillings_of(Node *command, List *managed)
{
	StringInfo json = makeStringInfo();
	Relation table;
	ListCell *cell;
	Oid id;

	if (!IsA(command, AlterTableStmt))
		return "{}";
	id = RangeVarGetRelid(((AlterTableStmt *) command)->relation, NoLock, true);
	if (!list_member_oid(managed, id))
		return "{}";
	table = table_open(id, AccessShareLock);
	foreach (cell, ((AlterTableStmt *) command)->cmds)
	{
		AlterTableCmd *part = lfirst(cell);

		if (part->subtype == AT_AddColumn)
			append_filling(json, table, castNode(ColumnDef, part->def)->colname);
	}
	table_close(table, NoLock);
	return psprintf("{%s}", json->data);
}

static void
run_as_superuser(const char *sql, List *managed)
{
	Oid user;
	int context;
	ListCell *cell;

	/* SQL would overlook a table that the transaction's snapshot does not show. */
	foreach (cell, managed)
		snapshot_require_table(GetTransactionSnapshot(), lfirst_oid(cell));

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
	is_guarding = true;
	PG_TRY();
	{
		(void) admin_query(sql);
	}
	PG_FINALLY();
	{
		is_guarding = false;
	}
	PG_END_TRY();
	SetUserIdAndSecContext(user, context);
}

Datum
join_opt_guard(PG_FUNCTION_ARGS)
{
	EventTriggerData *trigger = (EventTriggerData *) fcinfo->context;
	List *managed;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called as an event trigger");

	/* Our own script may be half way through replacing the functions in SQL. */
	if (is_guarding ||
		(creating_extension &&
		 CurrentExtensionObject == get_extension_oid(EXTENSION_NAME, true)))
		PG_RETURN_VOID();
	managed = catalog_managed_tables();
	if (managed == NIL)
		PG_RETURN_VOID();

	if (strcmp(trigger->event, "sql_drop") == 0)
		run_as_superuser(psprintf("SELECT join_opt._after_drop(%s)",
								  is_restoring() ? "true" : "false"),
						 managed);
	else if (strcmp(trigger->event, "ddl_command_end") == 0)
		run_as_superuser(
			psprintf("SELECT join_opt._after_change(%s)",
					 quote_literal_cstr(fillings_of(trigger->parsetree, managed))),
			managed);
	else if (IsA(trigger->parsetree, AlterTableStmt))
		before_alter((AlterTableStmt *) trigger->parsetree, managed);
	PG_RETURN_VOID();
}
