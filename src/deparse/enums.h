/*
 * enums.h
 *	  Restates what depends on an enum's order in terms of its labels.
 *
 * These take and return expressions of the planner's, which have yet to be translated.
 */
#ifndef JOIN_OPT_DEPARSE_ENUMS_H
#define JOIN_OPT_DEPARSE_ENUMS_H

#include "nodes/primnodes.h"

/* Returns an integer that sorts as the value does. */
extern Expr *enum_rank(Expr *value);

/* Each returns NULL if the node is not of its kind. */
extern Node *enum_comparison_by_rank(const OpExpr *comparison);

/* Takes min, max, LEAST or GREATEST of an enum, and yields the result's label. */
extern Node *enum_extreme_by_rank(Node *call);

/*
 * Takes a filter that compares an enum column with values that depend on no row.  Sets
 * *column, and returns the array of the labels that pass.
 */
extern Node *enum_labels_passing(Node *filter, Var **column);

#endif
