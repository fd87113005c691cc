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

/* A coordinator's rows, spread with no key. */
extern Candidate *movement_scatter(Candidate *input, Bitmapset *workers);

/* The input itself if rows that agree on the keys are together, or else moved so. */
extern Candidate *movement_regroup(Candidate *input, List *keys);

#endif
