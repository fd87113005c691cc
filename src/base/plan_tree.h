/*
 * plan_tree.h
 *	  Walks a finished plan.
 */
#ifndef JOIN_OPT_PLAN_TREE_H
#define JOIN_OPT_PLAN_TREE_H

#include "nodes/plannodes.h"

/* The addresses of the pointers to a plan's children. */
extern List *plan_child_links(Plan *plan);

/* These plans and all nodes below them. */
extern List *plan_nodes(List *plans);

#endif
