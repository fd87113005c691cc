/*
 * pull.h
 *	  Fetches rows from peers, before a stage or while it runs.
 */
#ifndef JOIN_OPT_STAGE_PULL_H
#define JOIN_OPT_STAGE_PULL_H

#include "protocol/protocol.h"

/* Fetches all that the Pulls name, and returns a Pulled for each. */
extern List *pull_whole(List *pulls);

/* Runs a stage, and fetches its inputs' pulls meanwhile. */
extern void pull_and_run(const StageRequest *stage, Reply *reply);

/*
 * Waits until a segment of the running stage has arrived up to the offset "end".  With a
 * NULL segment, it waits for all of them.
 */
extern void pull_await(const Segment *segment, int64 end);

#endif
