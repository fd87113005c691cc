/*
 * tally.h
 *	  Adds what a run did to join_opt.stat_joins.
 */
#ifndef JOIN_OPT_EXECUTOR_TALLY_H
#define JOIN_OPT_EXECUTOR_TALLY_H

#include "executor/run_state.h"

extern void tally_run(const Run *run);

#endif
