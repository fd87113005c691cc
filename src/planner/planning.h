/*
 * planning.h
 *	  Plans a whole statement.
 */
#ifndef JOIN_OPT_PLANNER_PLANNING_H
#define JOIN_OPT_PLANNER_PLANNING_H

#include "nodes/params.h"
#include "nodes/plannodes.h"

#include "planner/core/attempt.h"

extern void planning_init(void);

/*
 * Plans as the planner hook does, but puts the fallbacks into the report instead of
 * logging and counting them.
 */
extern PlannedStmt *planning_with_report(Query *query, const char *text, int options,
										 ParamListInfo parameters,
										 PlanningReport *report);

#endif
