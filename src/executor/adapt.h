/*
 * adapt.h
 *	  Produces a join's inputs, and decides its strategy again from their true sizes.
 */
#ifndef JOIN_OPT_EXECUTOR_ADAPT_H
#define JOIN_OPT_EXECUTOR_ADAPT_H

#include "executor/run_state.h"

extern void adapt_join(Run *run, const Step *join);

#endif
