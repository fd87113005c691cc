/*
 * inputs.c
 *	  The coordinator's own part of a distributed plan: its input plans and parameters.
 *
 * Those of a subquery hang from a node of their own, which is never asked for rows.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/extensible.h"

#include "executor/scan/inputs.h"

void
inputs_begin(CustomScanState *node, EState *estate, int eflags)
{
	ListCell *cell;

	eflags &= ~(EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK);
	foreach (cell, ((CustomScan *) node->ss.ps.plan)->custom_plans)
		node->custom_ps =
			lappend(node->custom_ps, ExecInitNode(lfirst(cell), estate, eflags));
}

void
inputs_collect(JoinOptState *state, CustomScanState *node)
{
	CustomScan *scan = (CustomScan *) node->ss.ps.plan;
	List *inputs = NIL;
	ListCell *cell;
	ListCell *number;

	forboth (cell, scan->custom_exprs, number,
			 (List *) list_nth(scan->custom_private, SCAN_PRIVATE_PARAMETERS))
		state->parameters[lfirst_int(number) - 1] =
			ExecInitExpr(lfirst(cell), &node->ss.ps);
	forboth (cell, node->custom_ps, number,
			 (List *) list_nth(scan->custom_private, SCAN_PRIVATE_STEPS))
	{
		if (lfirst_int(number) != 0)
			state->locals[abs(lfirst_int(number))].plan = lfirst(cell);
		else
			inputs_collect(state, castNode(CustomScanState, lfirst(cell)));

		/*
		 * An Append that prunes has done its work by now, and EXPLAIN is not to show it.
		 */
		if (lfirst_int(number) < 0)
			ExecEndNode(lfirst(cell));
		else
			inputs = lappend(inputs, lfirst(cell));
	}
	node->custom_ps = inputs;
}

void
inputs_end(CustomScanState *node)
{
	ListCell *cell;

	foreach (cell, node->custom_ps)
		ExecEndNode(lfirst(cell));
}

void
inputs_rescan(CustomScanState *node)
{
	ListCell *cell;

	foreach (cell, node->custom_ps)
	{
		if (node->ss.ps.chgParam != NULL)
			UpdateChangedParamSet(lfirst(cell), node->ss.ps.chgParam);
		ExecReScan(lfirst(cell));
	}
}

static TupleTableSlot *
exec_subquery(CustomScanState *node)
{
	elog(ERROR, "a %s node has no rows", JOIN_OPT_SUBQUERY_NAME);
}

static const CustomExecMethods exec_methods = {
	.CustomName = JOIN_OPT_SUBQUERY_NAME,
	.BeginCustomScan = inputs_begin,
	.ExecCustomScan = exec_subquery,
	.EndCustomScan = inputs_end,
	.ReScanCustomScan = inputs_rescan,
};

static Node *
create_state(CustomScan *scan)
{
	CustomScanState *state = makeNode(CustomScanState);

	state->methods = &exec_methods;
	return (Node *) state;
}

const CustomScanMethods join_opt_subquery_methods = {JOIN_OPT_SUBQUERY_NAME,
													 create_state};
