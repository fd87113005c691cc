/*
 * returning.h
 *	  Splits RETURNING into values that the workers return, and what is computed of them.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_RETURNING_H
#define JOIN_OPT_PLANNER_WRITE_RETURNING_H

#include "planner/write/write.h"

typedef struct Returning
{
	List *outputs;		/* the RETURNING list, with the values as columns of relation 1 */
	List *returned;		/* of Returned: where each value comes from */
	List *placeholders; /* a NULL of each value's type */
	List *carried;		/* the other tables' Vars, which are the changes' first columns */
} Returning;

/* Returns why the workers cannot return these values, or NULL. */
extern const Reason *returning_split(const Query *write, TupleDesc attributes,
									 Returning *result);

/* Adds a value that is a further column of the changes. */
extern void returning_add_column(Returning *returning, int column, Node *expr);

#endif
