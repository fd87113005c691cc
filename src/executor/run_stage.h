/*
 * run_stage.h
 *	  Runs a stage whose inputs have been produced.
 */
#ifndef JOIN_OPT_EXECUTOR_RUN_STAGE_H
#define JOIN_OPT_EXECUTOR_RUN_STAGE_H

#include "executor/run_state.h"

/* A stage to run, named by the exchange that it fills. */
typedef struct StageJob
{
	const Step *exchange;
	int64 limit;   /* a producer stops once it is past this many raw bytes; 0 for never */
	List *outputs; /* the result: an Output for each producer */
} StageJob;

/* Runs a stage that consists of a plan on the coordinator. */
extern void stage_run_local(Run *run, StageJob *job);

/* Runs these StageJobs, of which none reads another's exchange, in the same round. */
extern void stage_run_on_workers(Run *run, List *jobs);

#endif
