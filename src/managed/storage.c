/*
 * storage.c
 *	  Prints the actions that set a table's storage parameters, or its logging.
 *
 * On a partitioned table PostgreSQL refuses them or ignores them, so they leave no trace
 * in the table's shape.  The workers check the parameters.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "managed/storage.h"

static char *
parameters_sql(const char *verb, List *parameters)
{
	StringInfo sql = makeStringInfo();
	ListCell *cell;

	foreach (cell, parameters)
	{
		DefElem *parameter = lfirst(cell);

		appendStringInfoString(sql, sql->len > 0 ? ", " : "");
		if (parameter->defnamespace != NULL)
			appendStringInfo(sql, "%s.", quote_identifier(parameter->defnamespace));
		appendStringInfoString(sql, quote_identifier(parameter->defname));
		if (parameter->arg != NULL)
			appendStringInfo(sql, " = %s", quote_literal_cstr(defGetString(parameter)));
	}
	return psprintf("%s (%s)", verb, sql->data);
}

/* Returns NULL for any other action. */
static const char *
action_sql(const AlterTableCmd *command, Oid sharded)
{
	switch (command->subtype)
	{
		case AT_SetRelOptions:
			return parameters_sql("SET", castNode(List, command->def));
		case AT_ResetRelOptions:
			return parameters_sql("RESET", castNode(List, command->def));
		case AT_SetLogged:
			return "SET LOGGED";
		case AT_SetUnLogged:
			return "SET UNLOGGED";
		case AT_SetTableSpace:
		case AT_SetAccessMethod:
		case AT_ClusterOn:
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot choose the tablespace, access method or clustering of "
						   "sharded table \"%s\"",
						   get_rel_name(sharded)),
					errhint("Run the command on each worker, for its shards."));
			return NULL;
		default:
			return NULL;
	}
}

List *
storage_take(AlterTableStmt *statement, Oid sharded)
{
	List *queries = NIL;
	ListCell *cell;

	foreach (cell, statement->cmds)
	{
		const char *action = action_sql(lfirst(cell), sharded);

		if (action == NULL)
			continue;
		queries =
			lappend(queries, psprintf("SELECT join_opt._alter_storage(%u, %s, %u)",
									  sharded, quote_literal_cstr(action), GetUserId()));
		statement->cmds = foreach_delete_current(statement->cmds, cell);
	}
	return queries;
}
