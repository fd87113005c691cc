/*
 * rewritten.h
 *	  Keeps a transaction from a shard that was rewritten after its snapshot on the
 *	  worker.
 */
#ifndef JOIN_OPT_MANAGED_REWRITTEN_H
#define JOIN_OPT_MANAGED_REWRITTEN_H

#include "nodes/plannodes.h"

/* Raises a serialization failure if the plan would read such a shard. */
extern void rewritten_check(const PlannedStmt *plan);

#endif
