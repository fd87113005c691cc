/*
 * schedule.h
 *	  Runs a plan's stages, inputs first.
 */
#ifndef JOIN_OPT_EXECUTOR_SCHEDULE_H
#define JOIN_OPT_EXECUTOR_SCHEDULE_H

#include "executor/run_state.h"

/* Runs all stages, and returns the Outputs of the last.  The parameters have been set. */
extern List *schedule_produce_result(Run *run);

/* Lets the workers drop the rows that a shared plan left with them. */
extern void schedule_release(JoinOptState *state);

/* Produces the exchanges that a stage reads, at this step and below it. */
extern void schedule_prepare(Run *run, const Step *step);

/* Produces an exchange, whatever its size turns out to be. */
extern BucketSize schedule_produce(Run *run, const Step *exchange);

/* Produces a broadcast, or raises an error if it passes join_opt.max_broadcast_size. */
extern BucketSize schedule_produce_broadcast(Run *run, const Step *exchange);

#endif
