/*
 * range_join.c
 *	  A join on inequalities, as an executor node.
 *
 * The inner side is indexed in memory, and the outer side passes by.  If the inner side
 * does not fit, it is taken a part at a time.  Each pass then writes the outer rows to a
 * file for the next, with one more column that says whether they have had a match.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"

#include "batch/order/range_join.h"
#include "batch/order/usage.h"
#include "batch/plan.h"
#include "batch/rewrite.h"

static bool
read_outer(RangeJoin *join)
{
	join->outer = join->part == 0 ? batch_source_next(join->outer_source)
								  : batch_spill_read(join->spill);
	for (int i = 0; join->outer != NULL && i < join->outer->nrows; i++)
		join->matched[i] =
			join->part > 0 &&
			DatumGetBool(join->outer->columns[join->nouter_columns].values[i]);
	return join->outer != NULL;
}

static void
save_outer(RangeJoin *join)
{
	Batch *saved = join->saved;
	uint16 positions[BATCH_ROWS];
	BatchRows rows = {saved, positions, 0};

	memcpy(saved->columns, join->outer->columns,
		   join->nouter_columns * sizeof(BatchColumn));
	saved->nrows = join->outer->nrows;
	for (int i = 0; i < saved->nrows; i++)
	{
		saved->columns[join->nouter_columns].values[i] = BoolGetDatum(join->matched[i]);
		if (!(join->matches_once && join->matched[i]))
			positions[rows.count++] = i;
	}
	batch_spill_write(join->spill, &join->files[(join->part + 1) % 2], &rows);
}

/* Fails if no inner rows are left, or no outer rows that need them. */
static bool
start_next_part(RangeJoin *join)
{
	if (join->is_last_part)
		return false;
	batch_file_close(&join->files[join->part % 2]);
	join->part++;
	if (join->files[join->part % 2].file == NULL)
		return false;
	range_load_inner(join);
	batch_spill_rewind(join->spill, &join->files[join->part % 2]);
	return true;
}

/* Does a bounded amount of matching, or loads a part.  It may have nothing to return. */
static Batch *
range_step(RangeJoin *join)
{
	if (join->phase == RANGE_MATCH)
	{
		if (join->position < join->outer->nrows)
			return range_match(join);
		join->phase = RANGE_NEXT_OUTER;
		if (join->is_last_part)
			return range_lone_rows(join);
		save_outer(join);
	}
	else if (read_outer(join))
	{
		/* As in a nested loop, the inner side is not read without an outer row. */
		if (join->phase == RANGE_START)
			range_load_inner(join);
		range_start_searches(join);
		join->phase = RANGE_MATCH;
	}
	else if (join->phase == RANGE_START || !start_next_part(join))
		join->phase = RANGE_DONE;
	return NULL;
}

static Batch *
range_produce(BatchNode *node)
{
	RangeJoin *join = (RangeJoin *) node;

	while (join->phase != RANGE_DONE)
	{
		Batch *batch = range_step(join);

		if (batch != NULL)
			return batch;
		CHECK_FOR_INTERRUPTS();
	}
	return NULL;
}

static void
begin_conditions(RangeJoin *join, const CustomScan *plan)
{
	ScanState *scan = &join->node.css.ss;
	int nconditions = list_length(plan->custom_exprs) -
					  intVal(list_nth(plan->custom_private, RANGE_PRIVATE_NEQUALITIES));
	ListCell *cell;

	join->index.rows = join->inner;
	for_each_from (cell, plan->custom_exprs, nconditions)
		range_index_add_equality(&join->index, lfirst(cell), join->nouter_columns);
	foreach (cell, (List *) list_nth(plan->custom_private, RANGE_PRIVATE_ORDERINGS))
	{
		int i = foreach_current_index(cell);
		OpExpr *bound = list_nth(plan->custom_exprs, i);
		BatchType *type = &join->outer_key_types[i];

		range_index_add_bound(&join->index, bound, lfirst_oid(cell));
		join->inner_keys[i] = batch_expr_create(linitial(bound->args), scan);
		join->outer_keys[i] = batch_expr_create(lsecond(bound->args), scan);
		get_typlenbyval(exprType(lsecond(bound->args)), &type->length, &type->by_value);
	}
	join->filter = batch_filter_create(
		list_copy_tail(list_truncate(list_copy(plan->custom_exprs), nconditions),
					   join->index.nbounds),
		scan);
}

static void
begin_spilling(RangeJoin *join, BatchLayout outer)
{
	int count = outer.ncolumns + 1;
	BatchLayout saved = {count, repalloc(outer.types, count * sizeof(BatchType))};

	saved.types[outer.ncolumns] = (BatchType){sizeof(bool), true};
	join->spill = batch_spill_create(saved, &join->node.usage.spilled_bytes);
	join->saved = batch_create_view(count);
	batch_column_init(&join->saved->columns[outer.ncolumns]);
}

static void
range_begin(CustomScanState *node, EState *estate, int eflags)
{
	RangeJoin *join = (RangeJoin *) node;
	const CustomScan *plan = (CustomScan *) node->ss.ps.plan;

	outerPlanState(node) = ExecInitNode(outerPlan(plan), estate, eflags);
	innerPlanState(node) =
		ExecInitNode(innerPlan(plan), estate, eflags & ~EXEC_FLAG_REWIND);
	join->outer_source = batch_source_create(outerPlanState(node));
	join->inner_source = batch_source_create(innerPlanState(node));
	join->nouter_columns = ExecGetResultType(outerPlanState(node))->natts;
	join->inner = store_create(batch_layout(ExecGetResultType(innerPlanState(node))));

	join->type = intVal(list_nth(plan->custom_private, RANGE_PRIVATE_JOIN_TYPE));
	join->matches_once =
		boolVal(list_nth(plan->custom_private, RANGE_PRIVATE_MATCHES_ONCE));
	begin_conditions(join, plan);
	begin_spilling(join, batch_layout(ExecGetResultType(outerPlanState(node))));

	join->scratch = AllocSetContextCreate(CurrentMemoryContext, "batch range join",
										  ALLOCSET_DEFAULT_SIZES);
	join->outer_values = AllocSetContextCreate(CurrentMemoryContext, "batch range keys",
											   ALLOCSET_DEFAULT_SIZES);
	join->pairs = batch_create(list_length(plan->custom_scan_tlist));
	join->view = batch_create_view(list_length(plan->custom_scan_tlist));
	batch_node_begin(&join->node, range_produce);
}

static void
close_files(RangeJoin *join)
{
	batch_file_close(&join->files[0]);
	batch_file_close(&join->files[1]);
}

static void
range_end(CustomScanState *node)
{
	close_files((RangeJoin *) node);
	ExecEndNode(outerPlanState(node));
	ExecEndNode(innerPlanState(node));
}

/* The keys may read parameters that have changed, so the index is always made again. */
static void
range_rescan(CustomScanState *node)
{
	RangeJoin *join = (RangeJoin *) node;

	batch_node_rescan(&join->node);
	batch_source_rescan(join->outer_source);
	batch_source_rescan(join->inner_source);
	close_files(join);
	join->part = 0;
	join->phase = RANGE_START;
}

static const CustomExecMethods range_exec_methods = {
	.CustomName = "BatchRangeJoin",
	.BeginCustomScan = range_begin,
	.ExecCustomScan = batch_node_exec,
	.EndCustomScan = range_end,
	.ReScanCustomScan = range_rescan,
	USAGE_METHODS,
};

static Node *
range_create(CustomScan *plan)
{
	return batch_node_create(sizeof(RangeJoin), &range_exec_methods);
}

const CustomScanMethods batch_range_methods = {"BatchRangeJoin", range_create};

bool
batch_is_range_join(PlanState *state, bool with_equalities)
{
	return IsA(state, CustomScanState) &&
		   ((CustomScanState *) state)->methods == &range_exec_methods &&
		   (((RangeJoin *) state)->index.equal.count > 0) == with_equalities;
}
