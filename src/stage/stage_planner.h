/*
 * stage_planner.h
 *	  Has PostgreSQL plan a stage's statement.
 */
#ifndef JOIN_OPT_STAGE_PLANNER_H
#define JOIN_OPT_STAGE_PLANNER_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

#include "protocol/protocol.h"

extern void stage_planner_init(void);
extern PlannedStmt *stage_plan(const StageRequest *stage, ParamListInfo parameters);

/* The same in two halves, for a caller that does the rewriting between them. */
extern Query *stage_parse(const StageRequest *stage, ParamListInfo parameters);
extern PlannedStmt *stage_plan_query(const StageRequest *stage, Query *query,
									 ParamListInfo parameters);

/* planner/hooks.c calls this, as it takes any second join hook for a rival's. */
extern void stage_planner_on_join(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer,
								  RelOptInfo *inner, JoinType type,
								  JoinPathExtraData *extra);

/* Returns the step that an alias with the given letter names, or -1. */
extern int stage_alias_step(const char *alias, char letter);

/* Is a stage being planned that the coordinator will run in a worker's stead? */
extern bool stage_planner_stands_in(void);
extern bool stage_planner_is_at_work(void);

#endif
