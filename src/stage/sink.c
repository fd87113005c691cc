/*
 * sink.c
 *	  The top node of a stage's plan: hands whole batches to the block writer.
 *
 * It is a plan node, not a DestReceiver, because a receiver takes single rows.
 */
#include "postgres.h"

#include "nodes/extensible.h"

#include "base/compat.h"
#include "batch/node.h"
#include "stage/parallel_sink.h"
#include "stage/sink.h"

#define SINK_NAME "JoinOptSink"

typedef struct SinkState
{
	CustomScanState css;
	const StageRequest *stage;
	Spool *spool;
	StageReport *report;
	MemoryContext report_context;
} SinkState;

void
sink_begin(CustomScanState *node, EState *estate, int eflags)
{
	outerPlanState(node) = ExecInitNode(outerPlan(node->ss.ps.plan), estate, eflags);
}

static TupleTableSlot *
run_sink(CustomScanState *node)
{
	SinkState *sink = (SinkState *) node;
	PlanState *child = outerPlanState(node);
	bool is_parallel =
		boolVal(linitial(((CustomScan *) node->ss.ps.plan)->custom_private));
	PlanState *rows = is_parallel ? outerPlanState(outerPlanState(child)) : child;
	BlockWriter *writer =
		writer_create(&sink->stage->output, ExecGetResultType(rows), sink->spool);

	if (is_parallel)
		parallel_sink_run(child, sink->stage, sink->spool, writer);
	else
		writer_drain(writer, batch_source_create(child), sink->stage->output_limit);

	/* The report outlives the executor's memory. */
	MemoryContextSwitchTo(sink->report_context);
	sink->report->buckets = writer_finish(writer, &sink->report->keys);
	MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);
	return NULL;
}

void
sink_end(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static const CustomExecMethods exec_methods = {
	.CustomName = SINK_NAME,
	.BeginCustomScan = sink_begin,
	.ExecCustomScan = run_sink,
	.EndCustomScan = sink_end,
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
	sink->custom_private = list_make1(makeBoolean(parallel_sink_insert(input)));
	sink->scan.plan.lefttree = input;
	sink->scan.plan.plan_node_id = -1;
	sink->scan.plan.total_cost = input->total_cost;
	return &sink->scan.plan;
}

void
sink_attach(PlanState *node, const StageRequest *stage, Spool *spool, StageReport *report)
{
	SinkState *sink = (SinkState *) node;

	sink->stage = stage;
	sink->spool = spool;
	sink->report = report;
	sink->report_context = CurrentMemoryContext;
}
