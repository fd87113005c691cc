/*
 * stock_async.h
 *	  Restricts postgres_fdw's asynchronous scans.
 */
#ifndef JOIN_OPT_PLANNER_STOCK_STOCK_ASYNC_H
#define JOIN_OPT_PLANNER_STOCK_STOCK_ASYNC_H

#include "nodes/plannodes.h"

extern void stock_restrict_async(PlannedStmt *statement, bool holds_reads);

#endif
