/*
 * stage.h
 *	  Runs one stage's SELECT, on a worker or on the coordinator.
 */
#ifndef JOIN_OPT_STAGE_H
#define JOIN_OPT_STAGE_H

#include "protocol/protocol.h"

#include "stage/cache.h"
#include "stage/declared.h"
#include "stage/exchange_scan.h"
#include "stage/held.h"
#include "stage/pull.h"
#include "stage/stage_parameters.h"
#include "stage/stage_planner.h"

/* Writes the stage's rows into the spool, which has a part for each bucket. */
extern void stage_execute(const StageRequest *stage, Spool *spool, StageReport *report);

/*
 * The same on a worker: the rows go into the reply, or are held there if they are many.
 */
extern void stage_run(const StageRequest *stage, Reply *reply);

/* Merges the writers' versions of one slice of a key filter, and holds the result. */
extern SpoolHandle stage_merge_slice(const StageInput *input);

#endif
