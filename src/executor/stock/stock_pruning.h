/*
 * stock_pruning.h
 *	  Keeps the pruning of shards from raising an error that no row would have raised.
 */
#ifndef JOIN_OPT_STOCK_PRUNING_H
#define JOIN_OPT_STOCK_PRUNING_H

#include "executor/execdesc.h"

/* For a query whose executor has not started.  It may replace the query's plan. */
extern void stock_pruning_avoid_failures(QueryDesc *query);

#endif
