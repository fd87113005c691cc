/*
 * commit.h
 *	  Makes a transaction that wrote to several servers commit on all of them or on none.
 */
#ifndef JOIN_OPT_COMMIT_H
#define JOIN_OPT_COMMIT_H

#include "commit/participants.h"

/*
 * Must come after postgres_fdw has opened the worker's transaction, and before it
 * writes.
 */
extern Participant *commit_join(const Worker *worker);

/* Raises an error if what has been written so far could not be committed as promised. */
extern void commit_check_writers(void);

#endif
