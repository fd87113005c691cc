/*
 * concurrently.h
 *	  CREATE INDEX CONCURRENTLY and DROP INDEX CONCURRENTLY, for managed tables.
 */
#ifndef JOIN_OPT_MANAGED_CONCURRENTLY_H
#define JOIN_OPT_MANAGED_CONCURRENTLY_H

#include "nodes/pg_list.h"

/*
 * Does the long part of such a command, and leaves it an ordinary one that has its
 * lock.
 */
extern void concurrently_prepare(Node *command, List *managed);

/* Is this the end of a command that ran only for its result?  The state is a literal. */
extern bool concurrently_ends_rehearsal(const Node *command, const char *state);

#endif
