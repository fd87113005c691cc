/*
 * commits.h
 *	  The table join_opt.commits, whose rows say that prepared transactions must commit.
 */
#ifndef JOIN_OPT_CATALOG_COMMITS_H
#define JOIN_OPT_CATALOG_COMMITS_H

#include "nodes/pg_list.h"

/*
 * How the names of this coordinator's prepared transactions begin, or NULL if the
 * database has no such table.
 */
extern char *catalog_commit_prefix(void);

/* Adds a row for each of the servers, which are String nodes, whatever the role's
 * privileges. */
extern void catalog_record_commit(int64 id, List *servers);

#endif
