/*
 * movement.h
 *	  Candidates that move rows between servers.
 */
#ifndef JOIN_OPT_PLANNER_CORE_MOVEMENT_H
#define JOIN_OPT_PLANNER_CORE_MOVEMENT_H

#include "planner/core/candidate.h"
#include "planner/core/placement.h"

extern Candidate *movement_broadcast(Candidate *input, Bitmapset *workers);
extern Candidate *movement_shuffle(Candidate *input, List *keys,
								   const Partitioning *partitioning, Bitmapset *workers);

/* Deals the input's rows to the workers in turn, by no key. */
extern Candidate *movement_scatter(Candidate *input, Bitmapset *workers);

/*
 * Brings the rows that agree on the keys to one worker.  Returns the input itself if
 * they are together already.
 */
extern Candidate *movement_regroup(Candidate *input, List *keys);

#endif
