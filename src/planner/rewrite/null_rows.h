/*
 * null_rows.h
 *	  Keeps "composite IS NULL" from pruning shards.
 */
#ifndef JOIN_OPT_PLANNER_REWRITE_NULL_ROWS_H
#define JOIN_OPT_PLANNER_REWRITE_NULL_ROWS_H

#include "nodes/parsenodes.h"

/* Returns the query itself if it has no such test. */
extern Query *null_rows_hide(Query *query);

#endif
