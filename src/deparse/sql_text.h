/*
 * sql_text.h
 *	  Prints translated expressions and names as SQL.
 *
 * Call these between column_set_text_modes() and its undoing, so that constants read
 * back unchanged and every name outside pg_catalog has its schema.
 */
#ifndef JOIN_OPT_SQL_TEXT_H
#define JOIN_OPT_SQL_TEXT_H

#include "nodes/pg_list.h"

/*
 * Prepares to print Vars: varno 1 is the first of the relations, each an Alias with its
 * column names.
 */
extern List *sql_context(List *relations);

/* Returns the alias under which the steps above read this one: r<step>(c1, c2, ...). */
extern struct Alias *sql_step_relation(int step, int ncolumns);

extern char *sql_expression(Node *expr, List *context);
extern char *sql_expressions(List *exprs, const char *separator, List *context);

/* Makes "x AS c1, y AS c2" from a list of C strings. */
extern char *sql_select_list(List *columns);

/* The argument "window" is the text that goes within OVER (...). */
extern char *sql_window_function(Node *translated, const char *window, List *context);
extern char *sql_window_frame(int options, const char *start, const char *end);

/* These return the remote name of a foreign table, and of one of its columns. */
extern char *sql_shard_name(Oid table);
extern char *sql_shard_column(Oid table, const char *name);

/* Reads a remote column as the given local type would, in its type on the workers. */
extern char *sql_declared_column(const char *column, Oid type, int32 typmod);

/*
 * A plain worker lacks as_declared(), so a cast reads its column.  The cast gives the
 * right value only if the condition that sql_type_check() makes holds on that worker.
 */
extern char *sql_plain_column(const char *column, Oid type);
extern char *sql_type_check(Oid table, const char *name, Oid type, int32 typmod);

#endif
