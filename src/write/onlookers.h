/*
 * onlookers.h
 *	  Finds the functions that could notice that rows are written late, and in bulk.
 */
#ifndef JOIN_OPT_WRITE_ONLOOKERS_H
#define JOIN_OPT_WRITE_ONLOOKERS_H

#include "nodes/plannodes.h"

/* Does the query or the expression call a function that may look for the rows so far? */
extern bool function_may_look(Node *tree);

/* A STABLE function is the opposite case: it must not see what its caller has written. */
extern bool calls_stable_function(Node *tree);

/* The planner notes in a plan which kinds it calls, for the executor to ask. */
extern void note_functions(PlannedStmt *plan, bool has_stable, bool has_volatile);
extern bool stable_function_may_look(const PlannedStmt *plan);
extern bool volatile_function_may_look(const PlannedStmt *plan);

/* Does the table have a trigger that calls a volatile function? */
extern bool trigger_may_look(Oid table);

/* Do its triggers or its defaults call a STABLE one?  A query contains its defaults. */
extern bool table_calls_stable_function(Oid table, bool with_defaults);

#endif
