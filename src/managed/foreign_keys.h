/*
 * foreign_keys.h
 *	  Takes the foreign keys of sharded tables out of commands, as PostgreSQL would
 *	  refuse them.
 */
#ifndef JOIN_OPT_MANAGED_FOREIGN_KEYS_H
#define JOIN_OPT_MANAGED_FOREIGN_KEYS_H

#include "nodes/parsenodes.h"

/* Returns the queries that do, in our catalog, what the command has lost. */
extern List *foreign_keys_take(AlterTableStmt *statement, Oid sharded);

/*
 * Refuses a key from an ordinary table to a sharded one, and the renaming of one of
 * ours.
 */
extern void foreign_keys_check(const Node *command);

/* Has any sharded table a foreign key of this name?  The table may be given. */
extern bool foreign_keys_have(const char *name, Oid table);

#endif
