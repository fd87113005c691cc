/*
 * draws.h
 *	  Gives an INSERT's rows their serial numbers and random UUIDs, on the workers.
 */
#ifndef JOIN_OPT_EXECUTOR_DRAWS_H
#define JOIN_OPT_EXECUTOR_DRAWS_H

#include "executor/run_state.h"

/* Returns the workers that are to complete the rows of these Outputs. */
extern List *draws_workers(const Run *run, List *changes);

/* Returns the Outputs that have the complete rows, in the buckets of their shards. */
extern List *draws_complete(Run *run, List *changes, List *workers);

#endif
