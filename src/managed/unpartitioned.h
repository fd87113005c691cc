/*
 * unpartitioned.h
 *	  Lets statements treat a sharded table as the ordinary table that it was.
 */
#ifndef JOIN_OPT_MANAGED_UNPARTITIONED_H
#define JOIN_OPT_MANAGED_UNPARTITIONED_H

#include "nodes/parsenodes.h"

/* Takes ONLY away from the name of a sharded table.  The name may be NULL. */
extern void unpartitioned_ignore_only(RangeVar *name);

/* Is it a COPY TO that names a sharded table? */
extern bool unpartitioned_is_copied(const Node *command);

/* Makes such a command the COPY of a query. */
extern void unpartitioned_copy_query(CopyStmt *statement);

extern void unpartitioned_init(void);

#endif
