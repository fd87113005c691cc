/*
 * scope.h
 *	  Which queries the workers may take part in.
 */
#ifndef JOIN_OPT_PLANNER_CORE_SCOPE_H
#define JOIN_OPT_PLANNER_CORE_SCOPE_H

#include "nodes/pathnodes.h"

/* Does the parse tree name a table that could have shards? */
extern bool scope_may_read_shards(Node *tree);

/* Does this query level do anything that the workers could do better? */
extern bool scope_may_distribute(PlannerInfo *root);

/* Does this query level, or one around it, update, delete or lock rows? */
extern bool scope_rechecks_rows(PlannerInfo *root);

#endif
