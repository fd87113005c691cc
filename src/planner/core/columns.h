/*
 * columns.h
 *	  Lists of the expressions that a relation yields, and finding one in them.
 *
 * A column is a Var or PlaceHolderVar, or above an aggregation a grouping expression
 * or an Aggref.  Which outer joins may have nulled it does not make it another one.
 */
#ifndef JOIN_OPT_COLUMNS_H
#define JOIN_OPT_COLUMNS_H

#include "nodes/primnodes.h"

/* The position, from 0, or -1. */
extern int columns_find(List *columns, Node *expr);

/* Appends it if it is missing; returns the position. */
extern int columns_add(List **columns, Node *expr);

/* Appends the Vars and PlaceHolderVars that an expression or a list of them reads. */
extern List *columns_add_inputs(List *columns, Node *exprs);

/* Appends those of the columns that an expression or a list of them reads. */
extern List *columns_add_used(List *used, Node *exprs, List *columns);

/* Does the expression read nothing but these? */
extern bool columns_compute(List *columns, Node *expr);

/* Puts replacements in the place of the columns that an expression reads. */
extern Node *columns_replace(Node *expr, List *columns, List *replacements);

/* Equality that also sees through binary-compatible casts at the top. */
extern bool columns_same_value(Expr *a, Expr *b);

/* A guess from the types alone. */
extern int columns_width(List *columns);

extern List *columns_to_target_list(List *columns);

#endif
