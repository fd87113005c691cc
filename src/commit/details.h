/*
 * details.h
 *	  Keeps a worker's error from quoting a row that the user may not read.
 *
 * The worker goes by the mapped user, who may read more, and knows of no policy.
 */
#ifndef JOIN_OPT_COMMIT_DETAILS_H
#define JOIN_OPT_COMMIT_DETAILS_H

#include "libpq-fe.h"

#include "protocol/worker.h"

/* May the user read every row and column of the worker's table? */
extern bool details_are_allowed(const Worker *worker);

/* Overwrites the detail, if the result is a violated constraint. */
extern void details_withhold(PGresult *result);

#endif
