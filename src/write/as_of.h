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

/* As commit_join(), for a statement that is about to write.  It need have no EState. */
extern Participant *as_of_join(const Worker *worker, EState *writer);

/* Returns the value for StageRequest.as_of. */
extern int64 as_of_command(const EState *query, const Worker *worker);

#endif
