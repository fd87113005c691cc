/*
 * result.h
 *	  Reads the rows that a run has left at its root.
 */
#ifndef JOIN_OPT_EXECUTOR_SCAN_RESULT_H
#define JOIN_OPT_EXECUTOR_SCAN_RESULT_H

#include "executor/run_state.h"

typedef struct RunResult RunResult;

/* Carries out the plan's write, if it has one, and ends the run. */
extern RunResult *result_open(Run *run, List *outputs);

/* Stores the next row, which lasts until the next call.  Returns false after the last. */
extern bool result_next(RunResult *result, TupleTableSlot *slot);

extern void result_rewind(RunResult *result);

/* Lets the workers drop what they still hold of it. */
extern void result_close(RunResult *result);

#endif
