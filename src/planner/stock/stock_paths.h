/*
 * stock_paths.h
 *	  Keeps postgres_fdw from doing what it gets wrong on a worker's table.
 *
 * postgres_fdw sends a server any built-in call that is marked immutable, and trusts it
 * to sort and compare as the coordinator does.  The right answer is that of the
 * unsharded table, so whatever a stage would not be sent, postgres_fdw must not send
 * either.
 */
#ifndef JOIN_OPT_PLANNER_STOCK_STOCK_PATHS_H
#define JOIN_OPT_PLANNER_STOCK_STOCK_PATHS_H

#include "nodes/pathnodes.h"

extern void stock_init(void);

/* For a table of any server, once its paths have been made. */
extern void stock_restrict_rewritten(RelOptInfo *rel);

#endif
