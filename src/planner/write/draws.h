/*
 * draws.h
 *	  Leaves an INSERT's serial numbers and random UUIDs to a stage of their own.
 */
#ifndef JOIN_OPT_PLANNER_WRITE_DRAWS_H
#define JOIN_OPT_PLANNER_WRITE_DRAWS_H

#include "nodes/parsenodes.h"

#include "planner/write/target.h"
#include "write/write_plan.h"

/*
 * Takes the TargetEntries of the new row, and the expression from shard_choice().  If the
 * row draws values and nothing else in the statement is volatile, this fills in the
 * plan's draws, and puts NULLs in the place of the values that depend on them.
 */
extern void draws_defer(Query *insert, List *values, Node *choice, const Target *target,
						WritePlan *plan);

#endif
