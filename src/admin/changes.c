/*
 * changes.c
 *	  Notes a managed table's shape before a command, and hands the difference on after
 *it.
 *
 * This file does what needs the command's parse tree or postgres_fdw's connections.  The
 * commands for the workers are made in SQL, by _carry_out().
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "executor/executor.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "admin/changes.h"
#include "admin/ddl.h"
#include "admin/guard.h"
#include "commit/commit.h"
#include "exchange/column.h"
#include "remote/borrow.h"
#include "remote/round.h"

PG_FUNCTION_INFO_V1(join_opt_in_transaction);

typedef struct Change
{
	const Node *command;
	Oid table;
	char *shape; /* before the command */
	MemoryContextCallback removal;
} Change;

/* Of the commands that are running; another event trigger may nest them. */
static List *changes = NIL;

static void
remove_change(void *change)
{
	changes = list_delete_ptr(changes, change);
}

/* It lasts as long as the command's parse tree, whose address could then be used again.
 */
static void
note_shape(Node *command, Oid table)
{
	MemoryContext context = GetMemoryChunkContext(command);
	Change *change = MemoryContextAllocZero(context, sizeof(Change));
	MemoryContext caller;

	change->command = command;
	change->table = table;
	change->shape = MemoryContextStrdup(
		context, guard_query(psprintf("SELECT join_opt._before_change(%u::oid)", table)));
	change->removal = (MemoryContextCallback){remove_change, change};
	MemoryContextRegisterResetCallback(context, &change->removal);
	caller = MemoryContextSwitchTo(TopMemoryContext);
	changes = lappend(changes, change);
	MemoryContextSwitchTo(caller);
}

/* Returns the command's changes, which then count as made. */
static List *
take_changes(const Node *command)
{
	List *taken = NIL;
	ListCell *cell;

	foreach (cell, changes)
		if (((Change *) lfirst(cell))->command == command)
		{
			taken = lappend(taken, lfirst(cell));
			changes = foreach_delete_current(changes, cell);
		}
	return taken;
}

List *
changes_tables(Node *command)
{
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, changes)
		if (((Change *) lfirst(cell))->command == command)
			tables = lappend_oid(tables, ((Change *) lfirst(cell))->table);
	return tables;
}

/* A managed table may be a partition of the one that the command names. */
static void
note_table(Node *command, const RangeVar *name, LOCKMODE mode, List *managed)
{
	Oid table = RangeVarGetRelid(name, NoLock, true);
	ListCell *cell;

	if (get_rel_relkind(table) == RELKIND_PARTITIONED_INDEX)
		table = IndexGetRelation(table, true);
	if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE)
		return;
	foreach (cell, find_all_inheritors(table, NoLock, NULL))
	{
		Oid member = lfirst_oid(cell);

		if (!list_member_oid(managed, member) ||
			list_member_oid(changes_tables(command), member))
			continue;
		RangeVarCallbackOwnsRelation(name, table, InvalidOid, NULL);
		LockRelationOid(table, mode);
		LockRelationOid(member, mode);
		if (get_rel_name(member) != NULL)
			note_shape(command, member);
	}
}

/*
 * PostgreSQL gives a table with foreign partitions a key only under ONLY, which in turn
 * would not make its columns NOT NULL.
 */
static void
declare_keys_only(AlterTableStmt *statement, Oid table)
{
	List *columns = NIL;
	ListCell *cell;

	foreach (cell, statement->cmds)
	{
		AlterTableCmd *part = lfirst(cell);
		Constraint *key = (Constraint *) part->def;

		if (part->subtype != AT_AddConstraint ||
			(key->contype != CONSTR_PRIMARY && key->contype != CONSTR_UNIQUE))
			return;
		if (key->contype == CONSTR_PRIMARY)
			columns = list_concat(columns, key->keys);
	}
	statement->relation->inh = false;
	foreach (cell, columns)
		guard_execute_unguarded(psprintf(
			"ALTER TABLE %s ALTER %s SET NOT NULL",
			quote_qualified_identifier(get_namespace_name(get_rel_namespace(table)),
									   get_rel_name(table)),
			quote_identifier(strVal(lfirst(cell)))));
}

static bool
names_changed_table(Node *command, const RangeVar *name)
{
	return list_member_oid(changes_tables(command), RangeVarGetRelid(name, NoLock, true));
}

/* Each lock is the command's own, or one that also keeps a second such command out. */
void
changes_begin(Node *command, List *managed)
{
	AlterTableStmt *alter = (AlterTableStmt *) command;
	IndexStmt *index = (IndexStmt *) command;
	RenameStmt *rename = (RenameStmt *) command;
	AlterObjectSchemaStmt *move = (AlterObjectSchemaStmt *) command;
	ListCell *cell;

	/* A procedure may be running the same tree again, after it has caught an error. */
	(void) take_changes(command);
	if (IsA(command, AlterTableStmt))
	{
		note_table(command, alter->relation, AlterTableGetLockLevel(alter->cmds),
				   managed);
		if (names_changed_table(command, alter->relation))
			declare_keys_only(alter, RangeVarGetRelid(alter->relation, NoLock, false));
	}
	else if (IsA(command, IndexStmt))
	{
		note_table(command, index->relation, ShareRowExclusiveLock, managed);
		if (index->unique && names_changed_table(command, index->relation))
			index->relation->inh = false;
	}
	else if (IsA(command, RenameStmt) && rename->relation != NULL)
		note_table(command, rename->relation, AccessExclusiveLock, managed);
	else if (IsA(command, AlterObjectSchemaStmt) && move->relation != NULL)
		note_table(command, move->relation, AccessExclusiveLock, managed);
	else if (IsA(command, DropStmt) && ((DropStmt *) command)->removeType == OBJECT_INDEX)
		foreach (cell, ((DropStmt *) command)->objects)
			note_table(command, makeRangeVarFromNameList(lfirst(cell)),
					   AccessExclusiveLock, managed);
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

/* Returns a JSON object with the old rows' value for each column that the command added.
 */
static char *
fillings_of(Node *command, Oid id)
{
	StringInfo json = makeStringInfo();
	Relation table = table_open(id, AccessShareLock);
	ListCell *cell;

	foreach (cell,
			 IsA(command, AlterTableStmt) ? ((AlterTableStmt *) command)->cmds : NIL)
	{
		AlterTableCmd *part = lfirst(cell);

		if (part->subtype == AT_AddColumn)
			append_filling(json, table, castNode(ColumnDef, part->def)->colname);
	}
	table_close(table, NoLock);
	return psprintf("{%s}", json->data);
}

void
changes_finish(Node *command)
{
	ListCell *cell;

	foreach (cell, take_changes(command))
	{
		const Change *change = lfirst(cell);

		(void) guard_query(psprintf(
			"SELECT join_opt._carry_out(%u::oid, %s, %s, %s, %u::oid)", change->table,
			quote_literal_cstr(change->shape),
			IsA(command, RenameStmt) ? "true" : "false",
			quote_literal_cstr(fillings_of(command, change->table)), GetUserId()));
	}
}

/*
 * _in_transaction(role oid, shards regclass[], statements text[], writes boolean)
 * returns text[]; all run at once
 */
Datum
join_opt_in_transaction(PG_FUNCTION_ARGS)
{
	ArrayBuildState *results = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ArrayIterator shards = array_create_iterator(PG_GETARG_ARRAYTYPE_P(1), 0, NULL);
	ArrayIterator texts = array_create_iterator(PG_GETARG_ARRAYTYPE_P(2), 0, NULL);
	List *statements = NIL;
	Datum shard;
	Datum sql;
	bool isnull[2];
	ListCell *cell;

	admin_require_superuser("use another role's connection");
	while (array_iterate(shards, &shard, &isnull[0]) &&
		   array_iterate(texts, &sql, &isnull[1]))
	{
		Statement *statement = palloc0(sizeof(Statement));
		Worker *worker = palloc(sizeof(Worker));

		if (isnull[0] || isnull[1])
			elog(ERROR, "a shard or its statement is null");
		*worker = (Worker){GetForeignTable(DatumGetObjectId(shard))->serverid,
						   PG_GETARG_OID(0), DatumGetObjectId(shard)};
		*statement = (Statement){worker, TextDatumGetCString(sql), FORM_SCRIPT};
		statements = lappend(statements, statement);
		if (PG_GETARG_BOOL(3))
		{
			(void) borrow_connection(worker);
			participant_will_write(commit_join(worker));
		}
	}
	commit_check_writers();
	round_run(statements);
	foreach (cell, statements)
	{
		text *result = ((Statement *) lfirst(cell))->result;

		accumArrayResult(results, PointerGetDatum(result), result == NULL, TEXTOID,
						 CurrentMemoryContext);
	}
	return makeArrayResult(results, CurrentMemoryContext);
}
