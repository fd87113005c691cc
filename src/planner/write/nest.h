/*
 * nest.h
 *	  Wraps a query in another, and moves expressions between the two.
 *
 * A value that is computed in the inner query is computed once, however often the outer
 * one reads it.  The planner merges the two again wherever that changes nothing.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_NEST_H
#define JOIN_OPT_PLANNER_WRITE_NEST_H

#include "nodes/parsenodes.h"

/*
 * Turns a SELECT into one that has no columns yet, and reads what it was from its first
 * range table entry.  The CTEs stay outside.  A fence keeps the planner from merging.
 */
extern void nest(Query *query, bool is_fenced);

/* Has the inner query compute an expression of its own, and returns that column. */
extern Var *nest_expose(Query *outer, Node *expr);

/*
 * Rewrites an expression of the inner query, or a list of them, for the outer to compute.
 */
extern Node *nest_lift(Query *outer, Node *expr);

/*
 * Copies an expression, and calls the function for each of its query's Vars, in
 * subqueries too.  It is also called for merge_action().  Its results replace them.
 */
extern Node *replace_own_values(Node *expr, Node *(*replace)(Node *value, void *context),
								void *context);

/* Appends an entry to the query's select list. */
extern TargetEntry *append_output(Query *query, Node *expr, char *name, bool is_hidden);

#endif
