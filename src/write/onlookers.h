/*
 * onlookers.h
 *	  Finds the functions that could notice that rows are written late, and in bulk.
 */
#ifndef JOIN_OPT_WRITE_ONLOOKERS_H
#define JOIN_OPT_WRITE_ONLOOKERS_H

#include "nodes/nodes.h"

/* Does the query or the expression call a function that may look for the rows so far? */
extern bool function_may_look(Node *tree);

/* Does the table have a trigger that calls such a function? */
extern bool trigger_may_look(Oid table);

#endif
