/*
 * key_actions.h
 *	  Which sharded tables the workers may have changed by the actions of foreign keys.
 */
#ifndef JOIN_OPT_CATALOG_KEY_ACTIONS_H
#define JOIN_OPT_CATALOG_KEY_ACTIONS_H

#include "nodes/pg_list.h"

/* The transaction runs this command on a shard, or on a replicated table. */
extern void key_actions_note(Oid table, CmdType command);

/*
 * Returns the roots of the tables that its commands may have reached from these, which
 * are shards or the handles of replicas.
 */
extern List *key_actions_reach(List *tables);

#endif
