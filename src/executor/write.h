/*
 * write.h
 *	  Has the workers apply a write's changes to their shards.
 */
#ifndef JOIN_OPT_EXECUTOR_WRITE_H
#define JOIN_OPT_EXECUTOR_WRITE_H

#include "executor/run_state.h"

/* Takes the Outputs of the plan's root, and returns those that hold the returned rows. */
extern List *write_apply(Run *run, List *changes);

/* Lets later statements see the changes, if they were hidden from this one. */
extern void write_unpin(JoinOptState *state);

#endif
