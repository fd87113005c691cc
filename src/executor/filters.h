/*
 * filters.h
 *	  Passes what an exchange learnt of its keys on to the other side of its join.
 */
#ifndef JOIN_OPT_EXECUTOR_FILTERS_H
#define JOIN_OPT_EXECUTOR_FILTERS_H

#include "executor/run_state.h"

/* Takes in the keys of an exchange that has just been produced. */
extern void filters_learn(Run *run, const Step *exchange);

/* Brings the workers an exchange's large filters: an array by worker for each. */
extern List *filters_deliver(Run *run, const Step *exchange, List *workers);

#endif
