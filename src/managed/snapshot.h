/*
 * snapshot.h
 *	  Keeps a transaction from a table that was distributed after its snapshot.
 */
#ifndef JOIN_OPT_MANAGED_SNAPSHOT_H
#define JOIN_OPT_MANAGED_SNAPSHOT_H

/* Raises 40001 if the functions in SQL would overlook a managed table. */
extern void snapshot_require_catalog(void);

extern void snapshot_init(void);

#endif
