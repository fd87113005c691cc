/*
 * seed.h
 *	  Sends a large broadcast of the coordinator's to one worker, for the others to pull.
 */
#ifndef JOIN_OPT_EXECUTOR_SEED_H
#define JOIN_OPT_EXECUTOR_SEED_H

#include "executor/output.h"
#include "executor/run_state.h"

/* Returns the copy on that worker.  *failure is as channel_transfer() returns it. */
extern Output *seed_broadcast(Run *run, const Output *output, int worker, char **failure);

#endif
