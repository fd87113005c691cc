/*
 * move.h
 *	  Gets an exchange's buckets from their producers to their consumers.
 */
#ifndef JOIN_OPT_EXECUTOR_MOVE_H
#define JOIN_OPT_EXECUTOR_MOVE_H

#include "executor/run_state.h"

/* When the consumers may pull rows from their peers. */
typedef enum PullTime
{
	PULL_DURING_STAGE, /* pulls_finish() must follow that stage */
	PULL_BEFORE_STAGE,
	PULL_AGAIN /* before the stage, after an attempt during it has failed */
} PullTime;

/* One exchange, or one filter, that is to reach the workers. */
typedef struct Move
{
	const Route *route;
	List **outputs;		/* a large broadcast's are replaced by a worker's copy */
	StageInput *inputs; /* the result, by worker */

	/* The rest is private. */
	Run *run;
	List *sent; /* the Shares that the coordinator sends */
} Move;

/* Carries out several Moves, which share their rounds and their data connections. */
extern void move_together(Run *run, List *moves, List *workers, PullTime time);

/* Carries out one, and returns its inputs. */
extern StageInput *move_to_workers(Run *run, const Route *route, List **outputs,
								   List *workers, PullTime time);

/* Returns the Segments that hold the rows. */
extern List *move_to_coordinator(Run *run, const Route *route, List *outputs);

#endif
