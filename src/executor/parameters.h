/*
 * parameters.h
 *	  The values of a run's parameters.
 */
#ifndef JOIN_OPT_EXECUTOR_PARAMETERS_H
#define JOIN_OPT_EXECUTOR_PARAMETERS_H

#include "executor/run_state.h"

/* Evaluates those that it can without an error or a side effect; the rest are pending. */
extern void parameters_start(Run *run);
extern bool parameters_any_pending(const Run *run);

/* Is any of those with these numbers pending? */
extern bool parameters_are_pending(const Run *run, const Bitmapset *numbers);

/* Evaluates a parameter, numbered from 1, if it is pending. */
extern StageParameter *parameters_require(Run *run, int number);

/* Evaluates the pending parameter for which a worker has given this stage up. */
extern void parameters_supply(Run *run, const StageRequest *stage,
							  const StageReport *report);

/* Returns the StageParameters to send with this statement. */
extern List *parameters_of_stage(const Run *run, const char *sql);

/* Are all of a step's gates true?  This evaluates them, up to the first that is not. */
extern bool parameters_open_gates(Run *run, const Step *step);

/* Are they all known to be true?  This evaluates none. */
extern bool parameters_gates_are_open(const Run *run, const Step *step);

/* Passes on the keys of a lookup's small side, if it turned out small. */
extern void parameters_set_keys(Run *run, const Step *exchange, List *outputs);

extern void parameters_set_range(Run *run, const Step *exchange, const KeyRange *range);

/* In the place of parameters_start(): takes the values and settings of an earlier run. */
extern void parameters_inherit(Run *run, const Run *earlier);

/* These are for a parameter of type bigint that has a value. */
extern int64 parameters_get_count(const Run *run, int number);
extern void parameters_set_count(Run *run, int number, int64 count);

#endif
