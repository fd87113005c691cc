/*
 * release.h
 *	  Tells the workers which spools they may drop.
 */
#ifndef JOIN_OPT_EXECUTOR_RELEASE_H
#define JOIN_OPT_EXECUTOR_RELEASE_H

#include "executor/run_state.h"

typedef enum ReleaseTime
{
	RELEASE_SOON,  /* once the worker has served its next request */
	RELEASE_AT_END /* of the run, as another stage may still read the spool */
} ReleaseTime;

/* Each of these only takes note, and sends nothing. */
extern void release_spool(Run *run, int worker, int spool, int64 bytes, ReleaseTime when);
extern void release_outputs(Run *run, List *outputs, ReleaseTime when);
extern void release_input(Run *run, const StageInput *input, int worker,
						  ReleaseTime when);

/* Returns the ids for Request.release of a call that is about to go to this worker. */
extern List *release_take(Run *run, int worker);

/* Ends a run.  This takes a round only if a worker would keep much, or for long. */
extern void release_finish(Run *run);

#endif
