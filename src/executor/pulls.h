/*
 * pulls.h
 *	  Decides whether workers pull rows from each other, and schedules their connections.
 */
#ifndef JOIN_OPT_EXECUTOR_PULLS_H
#define JOIN_OPT_EXECUTOR_PULLS_H

#include "executor/run_state.h"
#include "stage/output.h"

/* What one consumer needs of one output. */
typedef struct Share
{
	struct Move *move;
	int consumer;
	Output *output;
	List *buckets; /* their numbers */
	List *extents; /* where they lie in the output's spool */

	/* pulls_arrange() sets exactly one of these; they are all unset before. */
	Pull *pull;	   /* the consumer's stage is to pull the rows while it runs */
	int spool;	   /* the consumer has pulled them, into this spool */
	char *failure; /* why the coordinator must relay them */
} Share;

/* Would these Shares take the coordinator longer than their connections take to open? */
extern bool pulls_are_worthwhile(Run *run, List *shares);

/* With may_overlap, pulls_finish() must follow once the consumers' stages have ended. */
extern void pulls_arrange(Run *run, List *shares, bool may_overlap);
extern void pulls_finish(Run *run);

#endif
