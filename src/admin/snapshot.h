/*
 * snapshot.h
 *	  Keeps a transaction from a table that was distributed after its snapshot.
 */
#ifndef JOIN_OPT_SNAPSHOT_H
#define JOIN_OPT_SNAPSHOT_H

#include "utils/snapshot.h"

/* Raises a serialization failure if the table is managed, and newer than the snapshot. */
extern void snapshot_require_table(Snapshot snapshot, Oid table);

extern void snapshot_init(void);

#endif
