/*
 * keys.h
 *	  Which tables have foreign keys on the workers, and where their actions lead.
 */
#ifndef JOIN_OPT_CATALOG_KEYS_H
#define JOIN_OPT_CATALOG_KEYS_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

/* The transaction runs this command on a shard, or on a replicated table. */
extern void keys_note_change(Oid table, CmdType command);

/*
 * Returns the roots of the tables that its commands may have reached from these, which
 * are shards or the handles of replicas.
 */
extern List *keys_reach(List *tables);

/*
 * Likewise for one write to a sharded table, which deletes rows or sets these attributes.
 * Returns NIL for a replicated table, whose keys act only as the statement ends.
 */
extern List *keys_reach_of_write(Oid table, bool deletes, const Bitmapset *assigned);

/* Does this shard's or replica's table have a key, or does one refer to it? */
extern bool keys_concern(Oid foreign_table);

#endif
