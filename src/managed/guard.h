/*
 * guard.h
 *	  Calls the functions in SQL that look after managed tables.
 */
#ifndef JOIN_OPT_MANAGED_GUARD_H
#define JOIN_OPT_MANAGED_GUARD_H

#include "nodes/pg_list.h"

/*
 * Runs a query as a superuser, and with no guard on its DDL.  Returns the first column.
 */
extern List *guard_query_all(const char *sql);

/* Likewise, for a query of one value.  Returns that, or NULL. */
extern char *guard_query(const char *format, ...) pg_attribute_printf(1, 2);

/* Is it one of those queries that is running? */
extern bool guard_is_off(void);

/* Return the SQL for an array of OIDs, for one of names, and for a boolean. */
extern char *sql_of_oids(List *oids);
extern char *sql_of_names(List *strings);
#define sql_of_bool(value) ((value) ? "true" : "false")

#endif
