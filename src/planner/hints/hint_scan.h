/*
 * hint_scan.h
 *	  Finds the hint comments in a statement's text.
 */
#ifndef JOIN_OPT_PLANNER_HINTS_HINT_SCAN_H
#define JOIN_OPT_PLANNER_HINTS_HINT_SCAN_H

#include "nodes/pg_list.h"

/*
 * Returns the HintComments of the statement that includes this offset.  With an offset
 * of -1 the text must hold just one statement, or none of its comments count.
 */
extern List *hint_scan(const char *text, int offset);

#endif
