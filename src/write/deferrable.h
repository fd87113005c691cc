/*
 * deferrable.h
 *	  Has a deferrable key checked at the end of the statement, and not of each part.
 */
#ifndef JOIN_OPT_WRITE_DEFERRABLE_H
#define JOIN_OPT_WRITE_DEFERRABLE_H

#include "nodes/execnodes.h"

#include "protocol/worker.h"

extern void deferrable_init(void);

/* The query is about to change the worker's table, perhaps by several commands. */
extern void deferrable_put_off(EState *query, const Worker *worker, CmdType command);

#endif
