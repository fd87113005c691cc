/*
 * early.h
 *	  Runs stages before their turn, so that they take no round of their own.
 */
#ifndef JOIN_OPT_EXECUTOR_EARLY_H
#define JOIN_OPT_EXECUTOR_EARLY_H

#include "executor/run_stage.h"

/* Runs a stage on the workers, and in the same round those that may run early. */
extern void early_run_beside(Run *run, StageJob *job);

/* Lets go of the rows of the early stages whose turn never came. */
extern void early_release_unused(Run *run);

/* Has the stage that holds this step run early, so that keys come too late for it? */
extern bool early_has_run(const Run *run, const Step *step);

#endif
