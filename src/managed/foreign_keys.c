/*
 * foreign_keys.c
 *	  Finds the foreign keys in a command's parse tree.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/tables.h"
#include "managed/compat.h"
#include "managed/foreign_keys.h"
#include "managed/guard.h"

static bool
is_foreign_key(const Node *node)
{
	return IsA(node, Constraint) &&
		   ((const Constraint *) node)->contype == CONSTR_FOREIGN;
}

static char *
adding_sql(Oid table, const Constraint *key, List *columns)
{
	if (compat_is_unusual_key(key))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"a foreign key of sharded table \"%s\" cannot have PERIOD or NOT ENFORCED",
				get_rel_name(table)));
	return psprintf(
		"SELECT join_opt._add_foreign_key((%u, %s, %s, %u, %s, '%c', '%c', '%c', %s, %s, %s, %s, false), %u)",
		table, key->conname ? quote_literal_cstr(key->conname) : "NULL",
		sql_of_names(columns), RangeVarGetRelid(key->pktable, AccessShareLock, false),
		sql_of_names(key->pk_attrs), key->fk_matchtype, key->fk_upd_action,
		key->fk_del_action, sql_of_names(key->fk_del_set_cols),
		sql_of_bool(key->deferrable), sql_of_bool(key->initdeferred),
		sql_of_bool(!key->skip_validation), GetUserId());
}

/* In a column's definition, DEFERRABLE and the like follow their constraint as items. */
static bool
take_attribute(Constraint *key, const Constraint *item)
{
	key->initdeferred |= item->contype == CONSTR_ATTR_DEFERRED;
	key->deferrable |= item->contype == CONSTR_ATTR_DEFERRABLE || key->initdeferred;
	return item->contype >= CONSTR_ATTR_DEFERRABLE &&
		   item->contype <= CONSTR_ATTR_IMMEDIATE;
}

static List *
take_from_column(Oid table, ColumnDef *column)
{
	List *keys = NIL;
	List *queries = NIL;
	Constraint *key = NULL;
	ListCell *cell;

	foreach (cell, column->constraints)
	{
		if (is_foreign_key(lfirst(cell)))
			keys = lappend(keys, key = lfirst(cell));
		else if (key != NULL && !take_attribute(key, lfirst(cell)))
			key = NULL;
		if (key != NULL)
			column->constraints = foreach_delete_current(column->constraints, cell);
	}
	foreach (cell, keys)
		queries = lappend(queries, adding_sql(table, lfirst(cell),
											  list_make1(makeString(column->colname))));
	return queries;
}

bool
foreign_keys_have(const char *name, Oid table)
{
	return guard_query(
			   "SELECT 1 FROM join_opt.managed_foreign_keys WHERE name = %s AND %u IN (0, relation::oid)",
			   quote_literal_cstr(name), table) != NULL;
}

/* PostgreSQL drops no key while its other table has triggers that wait to fire. */
static void
check_referenced_is_idle(Oid table, const char *name)
{
	Relation referenced = table_open(
		atooid(guard_query(
			"SELECT referenced::oid FROM join_opt.managed_foreign_keys WHERE name = %s AND relation::oid = %u",
			quote_literal_cstr(name), table)),
		AccessShareLock);

	CheckTableNotInUse(referenced, "ALTER TABLE");
	table_close(referenced, NoLock);
}

/* Returns NULL unless the action is wholly about a foreign key. */
static char *
action_sql(Oid table, const AlterTableCmd *command)
{
	if (command->subtype == AT_AddConstraint && is_foreign_key(command->def))
		return adding_sql(table, (Constraint *) command->def,
						  ((Constraint *) command->def)->fk_attrs);
	if (command->subtype == AT_AlterConstraint &&
		foreign_keys_have(compat_altered_constraint(command), table))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot alter foreign key \"%s\" of a sharded table",
					   compat_altered_constraint(command)),
				errhint("Drop it and add it again, in one ALTER TABLE."));
	if ((command->subtype != AT_DropConstraint &&
		 command->subtype != AT_ValidateConstraint) ||
		!foreign_keys_have(command->name, table))
		return NULL;
	if (command->subtype == AT_DropConstraint)
		check_referenced_is_idle(table, command->name);
	return psprintf("SELECT join_opt._alter_foreign_key(%u, %s, '%s')", table,
					quote_literal_cstr(command->name),
					command->subtype == AT_DropConstraint ? "DROP" : "VALIDATE");
}

/*
 * Does the action drop a key that an earlier one has dropped, by its name or with its
 * column?  It is then left to PostgreSQL, which knows no such constraint.
 */
static bool
drops_again(Oid table, const AlterTableCmd *command, List *keys, List *columns)
{
	return command->subtype == AT_DropConstraint &&
		   guard_query("SELECT 1 FROM join_opt.managed_foreign_keys WHERE relation = %u "
					   "AND name = %s AND (name = ANY (%s) OR columns && %s)",
					   table, quote_literal_cstr(command->name), sql_of_names(keys),
					   sql_of_names(columns)) != NULL;
}

List *
foreign_keys_take(AlterTableStmt *statement, Oid sharded)
{
	List *queries = NIL;
	List *dropped_keys = NIL;
	List *dropped_columns = NIL;
	ListCell *cell;

	foreach (cell, statement->cmds)
	{
		AlterTableCmd *command = lfirst(cell);
		ColumnDef *column = (ColumnDef *) command->def;
		char *sql = drops_again(sharded, command, dropped_keys, dropped_columns)
						? NULL
						: action_sql(sharded, command);

		if (command->subtype == AT_DropConstraint)
			dropped_keys = lappend(dropped_keys, makeString(command->name));
		else if (command->subtype == AT_DropColumn)
			dropped_columns = lappend(dropped_columns, makeString(command->name));

		/* PostgreSQL drops first, whatever the order of the actions. */
		if (sql != NULL)
		{
			queries = command->subtype == AT_DropConstraint ? lcons(sql, queries)
															: lappend(queries, sql);
			statement->cmds = foreach_delete_current(statement->cmds, cell);
		}
		else if (command->subtype == AT_AddColumn &&
				 !(command->missing_ok && get_attnum(sharded, column->colname) > 0))
			queries = list_concat(queries, take_from_column(sharded, column));
	}
	return queries;
}

static void
check_element(const Node *node)
{
	ListCell *cell;
	Oid referenced;

	if (node == NULL)
		return;
	if (IsA(node, AlterTableCmd))
		check_element(((const AlterTableCmd *) node)->def);
	foreach (cell, IsA(node, ColumnDef) ? ((const ColumnDef *) node)->constraints : NIL)
		check_element(lfirst(cell));
	if (!is_foreign_key(node))
		return;

	referenced = RangeVarGetRelid(((const Constraint *) node)->pktable, NoLock, true);
	if (get_rel_relkind(referenced) == RELKIND_PARTITIONED_TABLE &&
		list_member_oid(list_concat(catalog_managed_tables(), catalog_sharded_parents()),
						referenced))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("only a sharded table can have a foreign key to sharded table \"%s\"",
				   get_rel_name(referenced)),
			errhint(
				"Leave the key out, run join_opt.distribute_table() with colocate_with, and then add it."));
}

void
foreign_keys_check(const Node *command)
{
	const RenameStmt *rename = (const RenameStmt *) command;
	ListCell *cell;

	if (IsA(command, RenameStmt) && rename->renameType == OBJECT_TABCONSTRAINT &&
		foreign_keys_have(rename->subname,
						  RangeVarGetRelid(rename->relation, NoLock, rename->missing_ok)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot rename foreign key \"%s\" of a sharded table",
					   rename->subname),
				errhint("Drop it and add it again, in one ALTER TABLE."));

	foreach (cell, IsA(command, CreateStmt) ? ((const CreateStmt *) command)->tableElts
				   : IsA(command, AlterTableStmt)
					   ? ((const AlterTableStmt *) command)->cmds
					   : NIL)
		check_element(lfirst(cell));
}
