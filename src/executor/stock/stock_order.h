/*
 * stock_order.h
 *	  Keeps a statement from reading what it writes through postgres_fdw.
 */
#ifndef JOIN_OPT_EXECUTOR_STOCK_STOCK_ORDER_H
#define JOIN_OPT_EXECUTOR_STOCK_STOCK_ORDER_H

#include "executor/execdesc.h"

/* Call it once the executor has started. */
extern void stock_order_reads_first(QueryDesc *query);

#endif
