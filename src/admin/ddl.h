/*
 * ddl.h
 *	  Runs the set-up functions' SQL on this server.
 */
#ifndef JOIN_OPT_ADMIN_DDL_H
#define JOIN_OPT_ADMIN_DDL_H

#include "nodes/pg_list.h"

extern void admin_execute(const char *format, ...) pg_attribute_printf(1, 2);

/* Returns the first column of a query's rows, as strings. */
extern List *admin_query(const char *sql);
extern void admin_require_superuser(const char *action);

#endif
