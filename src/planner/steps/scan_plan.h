/*
 * scan_plan.h
 *	  From a CustomPath of ours to its CustomScan.
 */
#ifndef JOIN_OPT_PLANNER_STEPS_SCAN_PLAN_H
#define JOIN_OPT_PLANNER_STEPS_SCAN_PLAN_H

#include "nodes/extensible.h"

/* The only member of such a path's custom_private is a Gathering. */
extern const CustomPathMethods scan_plan_methods;

/* This must be called once set_plan_references() has run. */
extern void scan_plan_finish(CustomScan *scan);

#endif
