/*
 * sink.h
 *	  The node at the top of a stage's plan, which writes the rows into a spool.
 */
#ifndef JOIN_OPT_STAGE_SINK_H
#define JOIN_OPT_STAGE_SINK_H

#include "nodes/execnodes.h"

#include "protocol/protocol.h"

extern Plan *sink_make_plan(Plan *input);

/* The parallel sink begins and ends in the same way. */
extern void sink_begin(CustomScanState *node, EState *estate, int eflags);
extern void sink_end(CustomScanState *node);

/* Tells a started sink where to write, and where to report its buckets and keys. */
extern void sink_attach(PlanState *node, const StageRequest *stage, Spool *spool,
						StageReport *report);

#endif
