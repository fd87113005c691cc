/*
 * sql_text.c
 *	  SQL text, with ruleutils doing the expressions and all quoting.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "nodes/plannodes.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "base/names.h"
#include "deparse/shippable.h"
#include "deparse/sql_text.h"
#include "remote/link.h"

List *
sql_context(List *relations)
{
	PlannedStmt *statement = makeNode(PlannedStmt);
	List *names = NIL;
	ListCell *cell;

	/* For a CTE, ruleutils takes the column names from the entry and asks no catalog. */
	foreach (cell, relations)
	{
		RangeTblEntry *rte = makeNode(RangeTblEntry);

		rte->rtekind = RTE_CTE;
		rte->eref = lfirst(cell);
		statement->rtable = lappend(statement->rtable, rte);
		names = lappend(names, rte->eref->aliasname);
	}
	return deparse_context_for_plan_tree(statement, names);
}

Alias *
sql_step_relation(int step, int ncolumns)
{
	List *columns = NIL;

	for (int i = 1; i <= ncolumns; i++)
		columns = lappend(columns, makeString(psprintf("c%d", i)));
	return makeAlias(psprintf("%c%d", ALIAS_STEP, step), columns);
}

char *
sql_expression(Node *expr, List *context)
{
	return deparse_expression(expr, context, true, true);
}

char *
sql_expressions(List *exprs, const char *separator, List *context)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach (cell, exprs)
		appendStringInfo(&sql, "%s%s", sql.len > 0 ? separator : "",
						 sql_expression(lfirst(cell), context));
	return sql.data;
}

char *
sql_select_list(List *columns)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach (cell, columns)
		appendStringInfo(&sql, "%s%s AS c%d", sql.len > 0 ? ", " : "",
						 (char *) lfirst(cell), foreach_current_index(cell) + 1);
	return sql.data;
}

char *
sql_shard_name(Oid table)
{
	List *options = GetForeignTable(table)->options;
	char *schema = link_option(options, "schema_name");
	char *name = link_option(options, "table_name");

	return quote_qualified_identifier(
		schema ? schema : get_namespace_name(get_rel_namespace(table)),
		name ? name : get_rel_name(table));
}

char *
sql_shard_column(Oid table, const char *name)
{
	/* The foreign table that leads to a replica declares no columns. */
	AttrNumber number = get_attnum(table, name);
	char *remote =
		number == InvalidAttrNumber
			? NULL
			: link_option(GetForeignColumnOptions(table, number), "column_name");

	return remote ? remote : pstrdup(name);
}

/* Returns the column's type modifier on the workers.  One that becomes text has none. */
static int32
typmod_on_worker(Oid type, int32 typmod)
{
	return getBaseTypeAndTypmod(type, &typmod) == type_on_worker(type) ? typmod : -1;
}

static const char *
default_collation(Oid type)
{
	return type_is_collatable(type_on_worker(type)) ? " COLLATE \"default\"" : "";
}

char *
sql_declared_column(const char *column, Oid type, int32 typmod)
{
	return psprintf(
		"join_opt.as_declared(%s, NULL::%s)%s", column,
		format_type_with_typemod(type_on_worker(type), typmod_on_worker(type, typmod)),
		default_collation(type));
}

/*
 * concat() gives the text of the type's output function, which a cast to text need not.
 */
char *
sql_plain_column(const char *column, Oid type)
{
	if (type_class(type) != TYPE_NATIVE)
		return psprintf("(CASE num_nulls(%s) WHEN 0 THEN concat(%s) END)%s", column,
						column, default_collation(type));
	return psprintf("%s::%s%s", column,
					format_type_with_typemod(type_on_worker(type), -1),
					default_collation(type));
}

char *
sql_type_check(Oid table, const char *name, Oid type, int32 typmod)
{
	Oid wanted = type_on_worker(type);

	if (type_class(type) != TYPE_NATIVE)
		return "";
	typmod = typmod_on_worker(type, typmod);
	return psprintf(
		" AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attname = %s AND atttypid IN (%s)%s)",
		quote_literal_cstr(sql_shard_name(table)), quote_literal_cstr(name),
		wanted == TEXTOID || wanted == VARCHAROID
			? psprintf("%u, %u", TEXTOID, VARCHAROID)
			: psprintf("%u", wanted),
		typmod < 0 ? "" : psprintf(" AND atttypmod = %d", typmod));
}
