/*
 * hint_scan.h
 *	  Finds the hint comments in a statement's text.
 */
#ifndef JOIN_OPT_PLANNER_HINTS_HINT_SCAN_H
#define JOIN_OPT_PLANNER_HINTS_HINT_SCAN_H

#include "nodes/pg_list.h"

/* Returns the HintComments of the statement at this offset, or at -1 of the only one. */
extern List *hint_scan(const char *text, int offset);

#endif
