/*
 * tables.h
 *	  Which tables are managed: those that are sharded or replicated by join_opt, and
 *	  whose rows, definition and privileges it therefore answers for.
 */
#ifndef JOIN_OPT_CATALOG_TABLES_H
#define JOIN_OPT_CATALOG_TABLES_H

#include "nodes/pg_list.h"
#include "utils/reltrigger.h"
#include "utils/snapshot.h"

/*
 * Returns the tables' OIDs, whatever the caller's privileges and however old its snapshot
 * is.
 */
extern List *catalog_managed_tables(void);

/* Those that a snapshot shows. */
extern List *catalog_managed_tables_in(Snapshot snapshot);

/* The tables that are partitioned by range or list, and sharded beneath that. */
extern List *catalog_sharded_parents(void);

/* Is it a managed table whose partitions are shards? */
extern bool catalog_is_sharded(Oid table);

/* Is it a managed table whose shards have ever been rewritten or moved? */
extern bool catalog_is_rewritten(Oid table);

/* Does this foreign table lead to a shard or a replica of a managed table? */
extern bool catalog_is_managed_shard(Oid foreign_table);

/* Is it a managed table with a deferrable key or exclusion constraint? */
extern bool catalog_has_deferrable_key(Oid table);

/*
 * May a write to the shards leave this trigger out?  One only loads the library; see
 * sql/install/06_1_loaders.sql.  Another checks a deferrable key, as the workers do.
 */
extern bool catalog_is_idle_trigger(const Trigger *trigger);

/* Returns the root of a table's partition tree, which may be the table itself. */
extern Oid catalog_tree_of(Oid table);

#endif
