/*
 * formula.h
 *	  Averages and variances of exact numbers, as formulas of counts and sums.
 */
#ifndef JOIN_OPT_BATCH_FORMULA_H
#define JOIN_OPT_BATCH_FORMULA_H

#include "nodes/primnodes.h"

/*
 * An expression of count() and sum() with the very digits of this aggregate, or NULL if
 * there is none.  It uses only built-in functions, and its sums cannot fail.
 */
extern Expr *formula_for_aggregate(const Aggref *aggref);

/* A call of another aggregate function, with the model's FILTER and DISTINCT. */
extern Aggref *formula_aggregate(const Aggref *model, Oid function, Expr *argument);

/* Gives an aggregate one argument in place of those that it has. */
extern void formula_set_argument(Aggref *aggref, Expr *argument);

/* A call of a function that has no use for a collation. */
extern Expr *formula_call(Oid function, List *arguments);

#endif
