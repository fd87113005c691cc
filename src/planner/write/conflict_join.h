/*
 * conflict_join.h
 *	  Computes ahead a DO UPDATE that the shards cannot compute.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_CONFLICT_JOIN_H
#define JOIN_OPT_PLANNER_WRITE_CONFLICT_JOIN_H

#include "planner/write/write.h"

/*
 * Takes a query from nest(), and the columns of the changes as its expressions.  Nests it
 * further, and returns the columns with those of Conflict.carried appended.
 */
extern List *conflict_join(Query *query, Write *write, List *columns);

#endif
