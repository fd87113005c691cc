/*
 * partitions_plan.h
 *	  Making the plan of a node that works on partitions; see partitions.h.
 */
#ifndef JOIN_OPT_BATCH_PARTITIONS_PLAN_H
#define JOIN_OPT_BATCH_PARTITIONS_PLAN_H

#include "batch/plan.h"

typedef struct PartitionPlan
{
	Plan *original;
	List *targetlist; /* these two read the scan tuple */
	List *qual;
	List *inputs; /* expressions over the original's child */
	int ncopied;
	List *calls; /* copies of the Aggrefs or WindowFuncs, for the caller to change */
} PartitionPlan;

/* Fails if no batch node can compute the original's target list, or this qual. */
extern bool partition_plan_start(PartitionPlan *plan, Plan *original, List *qual);

/* Has the input compute an expression where the filter, if any, holds. */
extern Expr *partition_plan_input(PartitionPlan *plan, Expr *expr, Expr *filter);

/* Takes the numbers of columns of the original's child, and returns the input's. */
extern AttrNumber *partition_plan_keys(PartitionPlan *plan, const AttrNumber *columns,
									   int count);

/* "native" is a flat copy of the original, whose keys are columns of the input. */
extern Plan *partition_plan_finish(BatchRewrite *rewrite, PartitionPlan *plan,
								   Plan *native, const CustomScanMethods *methods);

/* Whether an expression is a bare column or constant, and so cannot fail. */
extern bool partition_plan_is_plain(Expr *expr);

#endif
