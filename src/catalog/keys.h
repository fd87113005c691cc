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
 * May its commands on these, which are shards or the handles of replicas, have set off an
 * action on the table?
 */
extern bool keys_lead_to(List *tables, Oid table);

/* Roots of tables.  One can be in both lists. */
typedef struct KeyReach
{
	List *first; /* those on which the written table's own keys act */
	List *later; /* those that these actions lead to in turn */
} KeyReach;

/* Returns the attributes in one of the executor's sets of updated columns. */
extern Bitmapset *keys_assigned(const Bitmapset *columns);

/* For one write, which deletes rows or sets these attributes. */
extern KeyReach keys_reach_by_steps(Oid table, bool deletes, const Bitmapset *assigned);

/* All of them, but NIL for a replicated table, whose keys act as the statement ends. */
extern List *keys_reach_of_write(Oid table, bool deletes, const Bitmapset *assigned);

/* Likewise, if a BEFORE trigger were to change every column.  The table is locked. */
extern List *keys_reach_at_most(Oid table, bool deletes, const Bitmapset *assigned);

/* Does this shard's or replica's table have a key, or does one refer to it? */
extern bool keys_concern(Oid foreign_table);

#endif
