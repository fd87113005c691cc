/*
 * scan.c
 *	  The coordinator's custom scan.
 *
 * When it is first asked for a row, the scan runs all stages; first_rows.c may run them
 * again for more.  Between two rows no statement of ours is in progress on any
 * connection, so cursors, savepoints and other scans can use them freely.  A rescan
 * reads the result again, unless a parameter has changed.
 *
 * The workers may still hold spools after that: small ones that wait for the commit (see
 * release.c), a large result that is fetched as it is read, and the result of a shared
 * plan.  That is the plan of a materialized CTE, whose rows other scans read on the
 * workers until this one ends.
 *
 * The scan also stands for a write, whose result is the rows that it returns.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "executor/scan/domains.h"
#include "executor/scan/explain.h"
#include "executor/scan/first_rows.h"
#include "executor/scan/inputs.h"
#include "executor/scan/pruning.h"
#include "executor/scan/readers.h"
#include "executor/scan/returned.h"
#include "executor/scan/scan.h"
#include "executor/schedule.h"
#include "executor/stock/stock_values.h"
#include "executor/write.h"
#include "write/as_of.h"

#define GATHERED_NAME "JoinOptGathered"

typedef struct GatheredState
{
	CustomScanState css;
	JoinOptState *owner;
} GatheredState;

static TupleTableSlot *
next_scan_row(ScanState *node)
{
	JoinOptState *state = (JoinOptState *) node;

	/* Like the scan's own slot the Agg's is virtual, which the projection relies on. */
	TupleTableSlot *row = state->combine ? ExecProcNode(state->combine)
						  : state->write ? returned_next(state, first_rows_next)
										 : first_rows_next(state, node->ss_ScanTupleSlot);

	if (state->domain_checks != NIL && !TupIsNull(row))
		domains_check(state->domain_checks, row);
	return row;
}

static bool
recheck_row(ScanState *node, TupleTableSlot *slot)
{
	elog(ERROR, "a JoinOpt scan cannot recheck a row");
}

static TupleTableSlot *
exec_scan(CustomScanState *node)
{
	return ExecScan(&node->ss, next_scan_row, recheck_row);
}

static void
begin_combine(JoinOptState *state, Plan *plan, EState *estate, int eflags)
{
	GatheredState *gathered;

	state->combine =
		ExecInitNode(plan, estate, eflags & ~(EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK));
	gathered = (GatheredState *) outerPlanState(state->combine);
	gathered->owner = state;
	state->gathered_columns = gathered->css.ss.ss_ScanTupleSlot->tts_tupleDescriptor;
}

/* The executor runs the nodes of that list to their end, even if nothing reads them. */
static void
begin_write(JoinOptState *state, const Const *packed, EState *estate)
{
	state->write = write_plan_unpack(packed);
	if (!state->write->sets_tag)
		estate->es_auxmodifytables = lcons(state, estate->es_auxmodifytables);
}

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	JoinOptState *state = (JoinOptState *) node;
	CustomScan *scan = (CustomScan *) node->ss.ps.plan;
	Plan *combine = list_nth(scan->custom_private, SCAN_PRIVATE_COMBINE);
	Const *write = list_nth(scan->custom_private, SCAN_PRIVATE_WRITE);
	StagePlan *plan =
		stage_plan_unpack(list_nth(scan->custom_private, SCAN_PRIVATE_PLAN));

	state->user = GetUserId();
	state->subtransaction = GetCurrentSubTransactionId();
	state->plan = plan;
	state->parameters = palloc0(state->plan->nparameters * sizeof(ExprState *));
	state->run_context = AllocSetContextCreate(estate->es_query_cxt, "join_opt run",
											   ALLOCSET_DEFAULT_SIZES);
	state->stats = palloc0((state->plan->nsteps + 1) * sizeof(StepStats));
	for (int step = 0; step <= state->plan->nsteps; step++)
		state->stats[step].worker_rows =
			palloc0(list_length(state->plan->workers) * sizeof(int64));
	state->usage = palloc0(list_length(state->plan->workers) * sizeof(BatchUsage));
	state->locals = palloc0((state->plan->nsteps + 1) * sizeof(LocalInput));
	if (write != NULL)
		begin_write(state, write, estate);
	inputs_begin(node, estate, eflags);
	inputs_collect(state, node);
	if (plan->is_pruned_later)
		pruning_apply(state, plan);
	if (!(eflags & EXEC_FLAG_EXPLAIN_ONLY))
		as_of_add_workers(estate, plan->workers);
	state->domain_checks = domains_prepare(node, state->plan);

	state->gathered_columns = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;
	if (combine != NULL)
		begin_combine(state, combine, estate, eflags);
	else if (state->gathered_columns->natts == 0)
	{
		/* The planner gathers a constant where nothing is needed. */
		state->gathered_columns =
			ExecTypeFromExprList(list_make1(makeBoolConst(true, false)));
	}
}

static void
end_scan(CustomScanState *node)
{
	JoinOptState *state = (JoinOptState *) node;

	if (state->write != NULL)
	{
		returned_end(state);
		write_unpin(state);
	}
	schedule_release(state);
	first_rows_discard(state);
	ExecEndNode(state->combine);
	inputs_end(node);
	MemoryContextDelete(state->run_context);
}

static void
rescan(CustomScanState *node)
{
	JoinOptState *state = (JoinOptState *) node;
	Bitmapset *changed = node->ss.ps.chgParam;

	if (state->write != NULL && state->progress != NULL)
		elog(ERROR, "a JoinOpt scan cannot repeat its write");
	if (changed == NULL)
		first_rows_rewind(state);
	else
		first_rows_discard(state);

	if (changed != NULL)
		inputs_rescan(node);
	if (state->combine != NULL)
	{
		PlanState *gathered = outerPlanState(state->combine);

		/* The Agg keeps its groups unless its input says that it changed. */
		gathered->chgParam = bms_add_members(gathered->chgParam, changed);
		ExecReScan(state->combine);
	}
	ExecScanReScan(&node->ss);
}

static const CustomExecMethods scan_exec_methods = {
	.CustomName = JOIN_OPT_SCAN_NAME,
	.BeginCustomScan = begin_scan,
	.ExecCustomScan = exec_scan,
	.EndCustomScan = end_scan,
	.ReScanCustomScan = rescan,
	.ExplainCustomScan = explain_scan,
};

static Node *
create_scan_state(CustomScan *scan)
{
	CustomScanState *state =
		(CustomScanState *) newNode(sizeof(JoinOptState), T_CustomScanState);

	state->methods = &scan_exec_methods;
	return (Node *) state;
}

const CustomScanMethods join_opt_scan_methods = {JOIN_OPT_SCAN_NAME, create_scan_state};

static void
begin_gathered(CustomScanState *node, EState *estate, int eflags)
{
}

static TupleTableSlot *
exec_gathered(CustomScanState *node)
{
	return first_rows_next(((GatheredState *) node)->owner, node->ss.ss_ScanTupleSlot);
}

/* The node has nothing to end or to reset, since its owner has all the state. */
static void
leave_gathered(CustomScanState *node)
{
}

static const CustomExecMethods gathered_exec_methods = {
	.CustomName = GATHERED_NAME,
	.BeginCustomScan = begin_gathered,
	.ExecCustomScan = exec_gathered,
	.EndCustomScan = leave_gathered,
	.ReScanCustomScan = leave_gathered,
};

static Node *
create_gathered_state(CustomScan *scan)
{
	CustomScanState *state =
		(CustomScanState *) newNode(sizeof(GatheredState), T_CustomScanState);

	state->methods = &gathered_exec_methods;
	return (Node *) state;
}

const CustomScanMethods join_opt_gathered_methods = {GATHERED_NAME,
													 create_gathered_state};

void
executor_init(void)
{
	stock_values_init();
	readers_init();
	RegisterCustomScanMethods(&join_opt_scan_methods);
	RegisterCustomScanMethods(&join_opt_gathered_methods);
	RegisterCustomScanMethods(&join_opt_subquery_methods);
}
