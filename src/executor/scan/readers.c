/*
 * readers.c
 *	  Finds the scans that a LIMIT, an EXISTS or the client may leave unfinished.
 *
 * Only the call of ExecutorRun() shows that a cursor or SELECT INTO wants a few rows.  A
 * wrong guess costs time, but changes no answer.
 */
#include "postgres.h"

#include "executor/scan/readers.h"
#include "executor/scan_state.h"

static ExecutorRun_hook_type next_run_hook;

static bool
reads_input_first(const Plan *plan)
{
	return IsA(plan, Sort) || IsA(plan, Hash) ||
		   (IsA(plan, Agg) && ((const Agg *) plan)->aggstrategy != AGG_SORTED) ||
		   (IsA(plan, CustomScan) &&
			((const CustomScan *) plan)->methods == &join_opt_scan_methods);
}

static bool mark_scans(PlanState *node, void *may_stop);

static void
mark_subplans(List *subplans)
{
	ListCell *cell;

	foreach (cell, subplans)
	{
		SubPlanState *subplan = lfirst(cell);

		if (subplan->subplan->subLinkType == EXISTS_SUBLINK)
			mark_scans(subplan->planstate, &(bool){true});
	}
}

static bool
mark_scans(PlanState *node, void *may_stop)
{
	bool stops = *(bool *) may_stop;

	if (IsA(node, CustomScanState) &&
		((CustomScan *) node->plan)->methods == &join_opt_scan_methods)
		((JoinOptState *) node)->may_be_read_in_part |= stops;
	mark_subplans(node->initPlan);
	mark_subplans(node->subPlan);
	stops = IsA(node, LimitState) || (stops && !reads_input_first(node->plan));
	return planstate_tree_walker(node, mark_scans, &stops);
}

/* Any scan of ours sets dependsOnRole, so most other plans need not be searched. */
static void
on_executor_run(COMPAT_RUN_PARAMETERS)
{
	if (query->plannedstmt->dependsOnRole && !query->already_executed)
		mark_scans(query->planstate, &(bool){count > 0});
	(next_run_hook ? next_run_hook : standard_ExecutorRun)(COMPAT_RUN_ARGUMENTS);
}

void
readers_init(void)
{
	next_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = on_executor_run;
}
