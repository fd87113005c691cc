/*
 * stage_text.h
 *	  Writes the SQL of a stage, and finds and rewrites its parameters and literals.
 */
#ifndef JOIN_OPT_STAGE_TEXT_H
#define JOIN_OPT_STAGE_TEXT_H

#include "executor/run_state.h"

/* Returns the statement that a worker runs for the stage whose top is this step. */
extern char *stage_text(const Run *run, const Step *top, int worker);

typedef struct SqlVariant
{
	int worker;
	bool stands_in; /* the coordinator runs it for that worker */
	char *(*read_exchange)(const Step *exchange, void *owner); /* or NULL */
	void *owner;
} SqlVariant;

extern char *stage_text_as(const Run *run, const Step *top, const SqlVariant *variant);

/* The numbers of the parameters that it mentions. */
extern Bitmapset *stage_text_parameters(const char *sql);

/*
 * The same statement for a plain worker, given its StageParameters.  It
 * means the same whatever standard_conforming_strings is, and uses each parameter as its
 * ParameterUse says.  A row that reaches a pending one raises an error.
 */
extern char *stage_text_for_plain_worker(const char *sql, List *parameters);

/* The number of the parameter if it is that error, else 0. */
extern int stage_text_reached_parameter(const ErrorData *error);

#endif
