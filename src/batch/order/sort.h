/*
 * sort.h
 *	  Changing the plan of a batch sort.
 */
#ifndef JOIN_OPT_BATCH_SORT_H
#define JOIN_OPT_BATCH_SORT_H

#include "batch/plan.h"

/*
 * Has a batch sort compute expressions of its columns for its parent, before it sorts.
 * They become its first columns, and the list of those is returned in their place.
 */
extern List *sort_compute_first(BatchRewrite *rewrite, const Plan *parent, List *exprs);

#endif
