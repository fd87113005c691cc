/*
 * decisions.h
 *	  The joins that are not distributed, and why.
 */
#ifndef JOIN_OPT_PLANNER_SEARCH_DECISIONS_H
#define JOIN_OPT_PLANNER_SEARCH_DECISIONS_H

#include "nodes/pathnodes.h"

extern void decisions_log(PlannerInfo *root, RelOptInfo *final);

/* Tables that are not joined on the workers, and why; a list, so that equal() works. */
#define decisions_fallback(relations, reason)                                            \
	list_make2(makeString(relations), makeString(pstrdup(reason)))
#define fallback_relations(fallback) strVal(linitial((List *) (fallback)))
#define fallback_reason(fallback) strVal(lsecond((List *) (fallback)))

#endif
