/*
 * channel.h
 *	  A run's rounds and transfers, with their bytes counted.
 */
#ifndef JOIN_OPT_EXECUTOR_CHANNEL_H
#define JOIN_OPT_EXECUTOR_CHANNEL_H

#include "executor/run_state.h"
#include "remote/control.h"

/* Makes a call that also releases the spools which that worker no longer needs. */
extern Call *channel_new_call(Run *run, int worker, RequestKind kind, void *owner);
extern void channel_call(Run *run, List *calls);

/* Carries out the Transfers on the control channel, each with its worker. */
extern void channel_transfer(Run *run, List *transfers, List *workers);

#endif
