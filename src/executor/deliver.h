/*
 * deliver.h
 *	  Gets all of a stage's inputs to its workers, and lets go of them afterwards.
 */
#ifndef JOIN_OPT_EXECUTOR_DELIVER_H
#define JOIN_OPT_EXECUTOR_DELIVER_H

#include "executor/run_state.h"

/* One of a stage's exchanges, on its way to the stage's workers. */
typedef struct Delivery
{
	Run *run;
	const Step *exchange;
	List *workers;
	StageInput *inputs; /* by worker */
} Delivery;

/* Returns a Delivery for each exchange among the members. */
extern List *deliver_inputs(Run *run, List *members, List *workers);
extern bool deliver_leaves_pulls(List *deliveries);

/* Gets these workers, before their stage starts, what they failed to pull during it. */
extern void deliver_again(List *deliveries, List *workers);

/* Lets the workers drop the inputs, and the filters, after their next request. */
extern void deliver_release(Run *run, List *deliveries, List *filters, List *workers);

#endif
