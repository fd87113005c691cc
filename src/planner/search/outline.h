/*
 * outline.h
 *	  A statement's plan as JSON, for join_opt.advise().
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_OUTLINE_H
#define JOIN_OPT_PLANNER_SEARCH_OUTLINE_H

#include "planner/core/attempt.h"

extern char *outline_of_plan(const PlannedStmt *plan, const PlanningReport *report);

#endif
