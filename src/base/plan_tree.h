/*
 * plan_tree.h
 *	  Walks a finished plan.
 */
#ifndef JOIN_OPT_PLAN_TREE_H
#define JOIN_OPT_PLAN_TREE_H

#include "nodes/execnodes.h"

/*
 * Returns the addresses of the pointers to a plan's children, so that they can be
 * replaced.
 */
extern List *plan_child_links(Plan *plan);

/* Returns these plans and all the nodes below them. */
extern List *plan_nodes(List *plans);

/* Does the expression read a value that a subquery or an outer row supplies? */
extern bool plan_reads_plan_value(Node *expr);

/* These return the OIDs of foreign tables. */
extern List *plan_foreign_tables(List *range_table);
extern List *plan_tables_of_scan(const ForeignScanState *scan);

#endif
