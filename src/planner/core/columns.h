/*
 * columns.h
 *	  Lists of the expressions that a relation yields, and finding one in them.
 *
 * A column is a Var or PlaceHolderVar, or above an aggregation a grouping expression or
 * an Aggref.  From PostgreSQL 16 on, a Var also names the outer joins that may have made
 * it NULL.  We ignore that: Vars that differ only in it are the same column.
 */
#ifndef JOIN_OPT_COLUMNS_H
#define JOIN_OPT_COLUMNS_H

#include "nodes/primnodes.h"

/* Returns the expression's position among the columns, from 0, or -1 if it is missing. */
extern int columns_find(List *columns, Node *expr);

/* Appends the expression if it is missing, and returns its position. */
extern int columns_add(List **columns, Node *expr);

/* Appends the Vars and PlaceHolderVars that an expression or a list of them reads. */
extern List *columns_add_inputs(List *columns, Node *exprs);

/* Appends those of the columns that an expression or a list of them reads. */
extern List *columns_add_used(List *used, Node *exprs, List *columns);

/* Does the expression read nothing but these? */
extern bool columns_compute(List *columns, Node *expr);

/* Puts replacements in the place of the columns that an expression reads. */
extern Node *columns_replace(Node *expr, List *columns, List *replacements);

/* Are the two equal, apart from binary-compatible casts at the top? */
extern bool columns_same_value(Expr *a, Expr *b);

/* Guesses the bytes of a row from the columns' types alone. */
extern int columns_width(List *columns);

extern List *columns_to_target_list(List *columns);

#endif
