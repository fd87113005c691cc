/*
 * join.c
 *	  The batch hash join as an executor node.
 *
 * join_build.c fills the table, once or, after spilling, many times.  For each table this
 * reads the probe rows that belong to it, and join_probe.c makes the output.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "batch/join/join.h"
#include "batch/plan.h"
#include "batch/rewrite.h"

#define FEW_ROWS 4096

/*
 * Whether the probe side turns out to be empty, which saves building.  This looks only if
 * the probe side will be read anyway, or if its first batch is the cheaper to get.
 */
static bool
probe_side_is_empty(BatchJoin *join)
{
	Plan *plan = join->node.css.ss.ps.plan;

	if (join->rules & EMIT_LONE_BUILD)
		return false;
	if (!(join->rules & EMIT_LONE_PROBE) &&
		outerPlan(plan)->startup_cost >= innerPlan(plan)->total_cost)
		return false;

	/* No key is computed yet, as none is needed if the table turns out to be empty. */
	return !batch_node_has_rows((BatchNode *) outerPlanState(join));
}

static JoinPhase
phase_after_build(BatchJoin *join)
{
	/* The few values of a small table come again and again, and stay where they are. */
	join->dictionary = join->table->nrows <= FEW_ROWS ? batch_new_dictionary() : 0;
	if (join->table->nrows == 0 && !(join->rules & EMIT_LONE_PROBE))
		return PHASE_NEXT_TABLE;
	return PHASE_NEXT_PROBE;
}

/* Does a bounded amount of probing, or fills a table.  It may have nothing to return. */
static Batch *
join_step(BatchJoin *join)
{
	switch (join->phase)
	{
		case PHASE_START:
			if (probe_side_is_empty(join))
				join->phase = PHASE_DONE;
			else
			{
				batch_join_first_table(join);
				if (join->resident)
					batch_join_fill_sieves(join);
				join->phase = join->spilled ? PHASE_NEXT_TABLE : phase_after_build(join);
			}
			break;

		case PHASE_NEXT_PROBE:
			if (batch_join_read(join, BATCH_PROBE))
			{
				batch_join_load_matched(join);
				batch_join_start_probe(join);
				join->phase = PHASE_MATCH;
			}
			else
			{
				join->cursor = 0;
				join->phase = PHASE_LONE_BUILD;
			}
			break;

		case PHASE_MATCH:
			if (join->candidates.count > 0)
				return batch_join_match(join);
			join->phase = PHASE_NEXT_PROBE;
			if (join->partial)
				batch_join_save_matched(join);
			else if (join->rules & EMIT_LONE_PROBE)
				return batch_join_lone_probe(join);
			break;

		case PHASE_LONE_BUILD:
			if ((join->rules & EMIT_LONE_BUILD) && join->cursor < join->table->nrows)
				return batch_join_lone_build(join);
			join->phase = PHASE_NEXT_TABLE;
			break;

		case PHASE_NEXT_TABLE:
			join->phase =
				batch_join_next_table(join) ? phase_after_build(join) : PHASE_DONE;
			break;

		case PHASE_DONE:
			break;
	}
	return NULL;
}

static Batch *
join_produce(BatchNode *node)
{
	BatchJoin *join = (BatchJoin *) node;
	Batch *batch = NULL;

	while (batch == NULL && join->phase != PHASE_DONE)
	{
		CHECK_FOR_INTERRUPTS();
		batch = join_step(join);
	}
	return batch;
}

static void
begin_input(BatchJoin *join, BatchSide side, PlanState *child)
{
	JoinInput *input = &join->inputs[side];

	input->source = batch_source_create(child);
	input->layout = batch_layout(ExecGetResultType(child));
	input->spill = batch_spill_create(input->layout, &join->node.usage.spilled_bytes);
}

static void
join_begin(CustomScanState *node, EState *estate, int eflags)
{
	BatchJoin *join = (BatchJoin *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	List *private = plan->custom_private;
	int ncolumns = list_length(plan->custom_scan_tlist);

	outerPlanState(node) = ExecInitNode(outerPlan(plan), estate, eflags);
	innerPlanState(node) =
		ExecInitNode(innerPlan(plan), estate, eflags & ~EXEC_FLAG_REWIND);
	begin_input(join, BATCH_PROBE, outerPlanState(node));
	begin_input(join, BATCH_BUILD, innerPlanState(node));

	join->rules = intVal(list_nth(private, JOIN_PRIVATE_RULES));
	join->keys = batch_keys_create(list_nth(private, JOIN_PRIVATE_OPERATORS),
								   list_nth(private, JOIN_PRIVATE_COLLATIONS),
								   join->inputs[BATCH_PROBE].layout,
								   join->inputs[BATCH_BUILD].layout);
	batch_source_accept_scaled(join->inputs[BATCH_PROBE].source,
							   list_length(list_nth(private, JOIN_PRIVATE_OPERATORS)));
	join->table = batch_table_create(join->inputs[BATCH_BUILD].layout, 0,
									 &join->node.usage.peak_bytes);

	join->filter = batch_filter_create(plan->custom_exprs, &node->ss);
	join->filter_columns = batch_expr_columns((Node *) plan->custom_exprs, NULL);
	join->output_columns = batch_node_columns(&join->node);
	join->buffers = batch_create(ncolumns);
	join->result = batch_create_view(ncolumns);
	batch_node_begin(&join->node, join_produce);
	batch_join_offer_sieves(join, list_nth(private, JOIN_PRIVATE_OPERATORS),
							list_nth(private, JOIN_PRIVATE_COLLATIONS));
}

static void
join_end(CustomScanState *node)
{
	BatchJoin *join = (BatchJoin *) node;

	batch_join_close_files(join);
	batch_table_reset(join->table);
	ExecEndNode(outerPlanState(node));
	ExecEndNode(innerPlanState(node));
}

static void
join_rescan(CustomScanState *node)
{
	BatchJoin *join = (BatchJoin *) node;
	BatchTable *table = join->table;

	batch_node_rescan(&join->node);
	batch_source_rescan(join->inputs[BATCH_PROBE].source);

	/* We keep a table that has the whole build side, unchanged and still in its chains.
	 */
	if (join->resident && innerPlanState(node)->chgParam == NULL &&
		!(join->rules & MATCH_BUILD_ONCE))
	{
		if (join->rules & EMIT_LONE_BUILD)
		{
			for (BatchRowId id = 1; id <= table->nrows; id++)
				batch_table_row(table, id)->flags[0] &= ~BATCH_ROW_MATCHED;
		}
		join->phase = phase_after_build(join);
		return;
	}

	batch_join_close_files(join);
	batch_join_clear_sieves(join);
	batch_table_reset(table);
	batch_source_rescan(join->inputs[BATCH_BUILD].source);
	join->resident = false;
	join->phase = PHASE_START;
}

static const CustomExecMethods join_exec_methods = {
	.CustomName = "BatchJoin",
	.BeginCustomScan = join_begin,
	.ExecCustomScan = batch_node_exec,
	.EndCustomScan = join_end,
	.ReScanCustomScan = join_rescan,
	.EstimateDSMCustomScan = batch_join_estimate_shared,
	.InitializeDSMCustomScan = batch_join_initialize_shared,
	.InitializeWorkerCustomScan = batch_join_attach_shared,
	.ShutdownCustomScan = batch_join_leave_shared,
};

static Node *
join_create(CustomScan *plan)
{
	return batch_node_create(sizeof(BatchJoin), &join_exec_methods);
}

const CustomScanMethods batch_join_methods = {"BatchJoin", join_create};

bool
batch_is_join(PlanState *state)
{
	return IsA(state, CustomScanState) &&
		   ((CustomScanState *) state)->methods == &join_exec_methods;
}
