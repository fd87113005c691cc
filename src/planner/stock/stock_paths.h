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

/* Is it a foreign table whose wrapper may offer joins that we do not get to check? */
extern bool stock_is_unsupervised(RelOptInfo *rel);

/*
 * In an attempt whose subqueries have become joins, keeps postgres_fdw from grouping or
 * sorting.  Takes a table or a join on any server, once postgres_fdw has made its paths.
 */
extern void stock_restrict_rewritten(RelOptInfo *rel);

#endif
