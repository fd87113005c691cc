/*
 * report.h
 *	  Tells the coordinator how a stage's plan joined, and what memory it used.
 */
#ifndef JOIN_OPT_STAGE_REPORT_H
#define JOIN_OPT_STAGE_REPORT_H

#include "nodes/execnodes.h"

#include "protocol/protocol.h"

extern void report_label_views(Query *query);
extern void report_plan(PlanState *root, StageReport *report);

#endif
