/*
 * storage.h
 *	  The actions of ALTER TABLE on a table's storage, which a sharded table has only on
 *	  the workers.
 */
#ifndef JOIN_OPT_MANAGED_STORAGE_H
#define JOIN_OPT_MANAGED_STORAGE_H

#include "nodes/parsenodes.h"

/* Takes them out of the command, and returns the queries that run them on the shards. */
extern List *storage_take(AlterTableStmt *statement, Oid sharded);

#endif
