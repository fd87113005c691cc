/*
 * bulk.h
 *	  Carries out an INSERT a batch at a time, as COPY does.
 */
#ifndef JOIN_OPT_STAGE_BULK_H
#define JOIN_OPT_STAGE_BULK_H

#include "nodes/execnodes.h"

/* Is this started plan an INSERT in which nothing looks at the rows one by one? */
extern bool bulk_is_possible(const PlanState *plan);

/* Takes the place of ExecutorRun(). */
extern void bulk_insert(ModifyTableState *insert);

#endif
