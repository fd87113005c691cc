/*
 * stock_inputs.h
 *	  Keeps a worker's settings from changing the values that postgres_fdw sends it.
 */
#ifndef JOIN_OPT_STOCK_INPUTS_H
#define JOIN_OPT_STOCK_INPUTS_H

#include "nodes/pg_list.h"

#include "protocol/worker.h"

/* Must precede a statement that sends values of these types, which are OIDs. */
extern void stock_inputs_protect(const Worker *worker, List *types);

#endif
