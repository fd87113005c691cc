/*
 * own_writes.h
 *	  Shows a role what its transaction has written to a table as another role.
 *
 * Each user mapping has a connection, and so a transaction, of its own on a worker.  A
 * view or a SECURITY DEFINER function would thus miss the rows that its caller has just
 * written.  So the table is read through the writer's connection.  The coordinator has
 * checked the reader's privileges, and a managed shard has no policies of its own.  One
 * that was made by hand may have, so both roles must be the same user there.
 */
#ifndef JOIN_OPT_COMMIT_OWN_WRITES_H
#define JOIN_OPT_COMMIT_OWN_WRITES_H

#include "nodes/pg_list.h"

#include "protocol/worker.h"

/* Has another mapping than this one written anything on its server? */
extern bool own_writes_elsewhere(const Worker *worker);

/*
 * Would this user miss writes to the table, on any worker?  It may be a replica's handle.
 */
extern bool own_writes_are_hidden(Oid table, Oid user);

/*
 * Returns the user as whom to read these foreign tables of the worker, which is mostly
 * its own.  Raises an error if no one connection has all that was written to them.
 */
extern Oid own_writes_reader(const Worker *worker, List *tables);

/* For a write that must see the worker's table, but can only use its own connection. */
extern void own_writes_require_seen(const Worker *worker);

#endif
