/*
 * tables.h
 *	  Which tables are managed: those that distribute_table() made, and whose rows and
 *	  privileges join_opt therefore answers for.
 */
#ifndef JOIN_OPT_CATALOG_TABLES_H
#define JOIN_OPT_CATALOG_TABLES_H

#include "nodes/pg_list.h"

/*
 * Returns the tables' OIDs, whatever the caller's privileges and however old its snapshot
 * is.
 */
extern List *catalog_managed_tables(void);

/* Is it a managed table whose shards an ALTER TABLE has ever rewritten? */
extern bool catalog_is_rewritten(Oid table);

/* Returns the root of a table's partition tree, which may be the table itself. */
extern Oid catalog_tree_of(Oid table);

#endif
