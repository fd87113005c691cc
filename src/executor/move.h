/*
 * move.h
 *	  Gets an exchange's buckets from their producers to their consumers.
 */
#ifndef JOIN_OPT_EXECUTOR_MOVE_H
#define JOIN_OPT_EXECUTOR_MOVE_H

#include "executor/run_state.h"

/* Brings the workers their rows, or with overlaps says where to pull them; by worker. */
extern StageInput *move_to_workers(Run *run, const Route *route, List **produced,
								   List *workers, bool overlaps);

/* Returns the segments. */
extern List *move_to_coordinator(Run *run, const Route *route, List *outputs);

#endif
