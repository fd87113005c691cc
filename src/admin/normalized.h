/*
 * normalized.h
 *	  Analyzes a query as pg_stat_statements prints it, with $1 in place of a constant.
 */
#ifndef JOIN_OPT_ADMIN_NORMALIZED_H
#define JOIN_OPT_ADMIN_NORMALIZED_H

#include "nodes/parsenodes.h"

/* Returns the rewritten Queries. */
extern List *normalized_analyze(RawStmt *statement, const char *sql);

#endif
