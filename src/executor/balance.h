/*
 * balance.h
 *	  Decides where a shuffle's buckets go, once their sizes are known.
 */
#ifndef JOIN_OPT_EXECUTOR_BALANCE_H
#define JOIN_OPT_EXECUTOR_BALANCE_H

#include "executor/run_state.h"

/* Splits the hot buckets of a paired shuffle join, and deals out the others evenly. */
extern void balance_buckets(Run *run, const Step *join);

/* Leaves all rows of a shuffle with their producers. */
extern void balance_leave_in_place(Run *run, const Step *exchange);

#endif
