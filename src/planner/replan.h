/*
 * replan.h
 *	  Plans a statement again, as it starts, if a worker has changed since it was planned.
 */
#ifndef JOIN_OPT_REPLAN_H
#define JOIN_OPT_REPLAN_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

/* Returns what it takes to plan the query again.  Call it before the planner runs. */
extern List *replan_save_source(const Query *query, int cursor_options, bool is_generic);

/* Keeps that in the plan, if the plan has a scan of ours. */
extern void replan_attach_source(PlannedStmt *plan, List *source);

extern void replan_init(void);

#endif
