/*
 * sink.c
 *	  The top node of a stage's plan: hands whole batches to the block writer.
 *
 * It is a plan node, not a DestReceiver, because a receiver takes single rows.
 */
#include "postgres.h"

#include "nodes/extensible.h"

#include "batch/node.h"
#include "compat.h"
#include "worker/worker.h"

#define SINK_NAME "JoinOptSink"

typedef struct SinkState
{
	CustomScanState css;
	BlockWriter *writer;
	int64 limit;
} SinkState;

static void
begin_sink(CustomScanState *node, EState *estate, int eflags)
{
	outerPlanState(node) = ExecInitNode(outerPlan(node->ss.ps.plan), estate, eflags);
}

static TupleTableSlot *
run_sink(CustomScanState *node)
{
	SinkState *sink = (SinkState *) node;

	writer_drain(sink->writer, batch_source_create(outerPlanState(node)), sink->limit);
	return NULL;
}

static void
end_sink(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static const CustomExecMethods exec_methods = {
	.CustomName = SINK_NAME,
	.BeginCustomScan = begin_sink,
	.ExecCustomScan = run_sink,
	.EndCustomScan = end_sink,
};

static Node *
create_state(CustomScan *scan)
{
	SinkState *sink = (SinkState *) newNode(sizeof(SinkState), T_CustomScanState);

	sink->css.methods = &exec_methods;
	return (Node *) sink;
}

static const CustomScanMethods scan_methods = {SINK_NAME, create_state};

Plan *
sink_make_plan(Plan *input)
{
	CustomScan *sink = makeNode(CustomScan);

	sink->methods = &scan_methods;
	sink->scan.plan.lefttree = input;
	sink->scan.plan.plan_node_id = -1;
	sink->scan.plan.total_cost = input->total_cost;
	return &sink->scan.plan;
}

void
sink_attach(PlanState *sink, BlockWriter *writer, int64 limit)
{
	((SinkState *) sink)->writer = writer;
	((SinkState *) sink)->limit = limit;
}
