/*
 * plain.h
 *	  Runs a stage on a plain worker, which is one used without the extension.
 */
#ifndef JOIN_OPT_EXECUTOR_PLAIN_H
#define JOIN_OPT_EXECUTOR_PLAIN_H

#include "executor/run_state.h"
#include "stage/output.h"

typedef struct PlainStage
{
	Run *run;
	const Step *exchange;
	int worker;
	StageRequest request;
	Spool *spool;
	struct TextRows *rows; /* NULL if the coordinator runs it */
	StageReport report;

	/* The worker's own settings, and those of them that are changed for this stage. */
	List *own_settings;
	Bitmapset *changed_settings;
} PlainStage;

/* Runs the stages that the workers can, in one round with these calls to others. */
extern void plain_run(Run *run, List *stages, List *calls);

/* Returns the stage's output, after running it here if its worker could not. */
extern Output *plain_finish(PlainStage *stage);

#endif
