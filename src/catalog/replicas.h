/*
 * replicas.h
 *	  Which workers have a replica of a table, and whether a statement may read it there.
 */
#ifndef JOIN_OPT_CATALOG_REPLICAS_H
#define JOIN_OPT_CATALOG_REPLICAS_H

#include "nodes/pg_list.h"

/* What a replica's row of the catalog says if it is a copy of this very table. */
extern char *replicas_stamp(Oid master);

/*
 * Returns the foreign tables that lead to the replicas with that stamp.  *are_all is
 * cleared if there are others.
 */
extern List *replicas_of(Oid master, bool *are_all);

/* Do the replicas show this statement the rows that the table itself would? */
extern bool replicas_are_settled(Oid master);

/* This statement is about to write to the table. */
extern void replicas_note_write(Oid master);

extern void replicas_init(void);

#endif
