/*
 * as_of.h
 *	  Keeps a running query from seeing what its transaction writes after it has begun.
 */
#ifndef JOIN_OPT_WRITE_AS_OF_H
#define JOIN_OPT_WRITE_AS_OF_H

#include "nodes/execnodes.h"

#include "commit/participants.h"

/* A scan of ours will read from these Workers, and one of postgres_fdw from its own. */
extern void as_of_add_workers(EState *query, List *workers);
extern void as_of_add_scan(ForeignScanState *scan);

/* A function that the query calls may read any table, with the query's snapshot. */
extern void as_of_expect_stable_function(EState *query);

/* As commit_join(), for a statement that is about to write.  It need have no EState. */
extern Participant *as_of_join(const Worker *worker, EState *writer);

/* The query's scans will not see the writes that it joins from now on either. */
extern void as_of_hide_own_writes(EState *query);

/* May another query have changed the table, on a worker that this one reads from? */
extern bool as_of_others_wrote(const EState *query, Oid table);

/* Refuses that, for a write whose command on the worker cannot be set back. */
extern void as_of_require_alone(const EState *writer, Oid table);

/* Refuses a write of several rows at once, if one of its functions has read the table. */
extern void as_of_require_unwatched(const EState *writer, Oid table);

/* Returns the value for StageRequest.as_of, or refuses a stage that cannot go back. */
extern int64 as_of_command(const EState *query, const Worker *worker);

/* Asks how far the worker's transaction has come.  A plain worker gives 0. */
extern int64 as_of_now(const Worker *worker);

/* The cursors that the scan has yet to declare will see nothing after that. */
extern void as_of_pin(ForeignScanState *scan, int64 command);

#endif
