/*
 * hint_parse.h
 *	  Reads the hints in a comment.
 */
#ifndef JOIN_OPT_PLANNER_HINTS_HINT_PARSE_H
#define JOIN_OPT_PLANNER_HINTS_HINT_PARSE_H

#include "nodes/pg_list.h"

/* Returns the comments' Hints, less those of pg_hint_plan. */
extern List *hint_parse(List *comments);

#endif
