/*
 * parallel_sink.h
 *	  A sink below a Gather, with which each parallel process writes its own rows.
 */
#ifndef JOIN_OPT_STAGE_PARALLEL_SINK_H
#define JOIN_OPT_STAGE_PARALLEL_SINK_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

#include "protocol/protocol.h"

extern void parallel_sink_init(void);

/* Offers a Gather at the top of a stage, priced as one that no row passes. */
extern void parallel_sink_add_path(PlannerInfo *root, RelOptInfo *input,
								   RelOptInfo *final, const FinalPathExtraData *extra);

/* Puts the sink below the plan's top node, if that is a Gather that computes nothing. */
extern bool parallel_sink_insert(Plan *top);
extern void parallel_sink_run(PlanState *gather, const StageRequest *stage, Spool *spool,
							  BlockWriter *writer);

#endif
