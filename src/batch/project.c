/*
 * project.c
 *	  A node that only filters and projects its child's rows.
 *
 * It stands in for SubqueryScan and Result, and computes the inputs of joins and
 * aggregates, which therefore see nothing but bare columns.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "batch/node.h"
#include "batch/plan.h"

typedef struct ProjectState
{
	BatchNode node;
	BatchSource *source;
} ProjectState;

static Batch *
project_produce(BatchNode *node)
{
	return batch_source_next(((ProjectState *) node)->source);
}

static void
project_begin(CustomScanState *node, EState *estate, int eflags)
{
	ProjectState *state = (ProjectState *) node;

	outerPlanState(node) = ExecInitNode(outerPlan(node->ss.ps.plan), estate, eflags);
	state->source = batch_source_create(outerPlanState(node));
	batch_source_accept_scaled(state->source, 0);
	batch_node_begin(&state->node, project_produce);
}

static void
project_end(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static void
project_rescan(CustomScanState *node)
{
	ProjectState *state = (ProjectState *) node;

	batch_node_rescan(&state->node);
	batch_source_rescan(state->source);
}

static const CustomExecMethods project_exec_methods = {
	.CustomName = "BatchProject",
	.BeginCustomScan = project_begin,
	.ExecCustomScan = batch_node_exec,
	.EndCustomScan = project_end,
	.ReScanCustomScan = project_rescan,
};

static Node *
project_create(CustomScan *plan)
{
	return batch_node_create(sizeof(ProjectState), &project_exec_methods);
}

const CustomScanMethods batch_project_methods = {"BatchProject", project_create};
