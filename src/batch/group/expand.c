/*
 * expand.c
 *	  A node that returns its input once for each grouping set.
 *
 * The input starts with the keys of all sets.  The scan tuple is the input, with NULL for
 * the keys that the set lacks, followed by some integer constants of the set: its number,
 * and the values of GROUPING().  So one aggregation above can serve all sets.
 *
 * A set without keys has a group even if there are no rows.  It then gets one row with
 * NULL in every column of the input, which all of our aggregates ignore.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "batch/group/group.h"
#include "batch/node.h"

typedef struct BatchExpand
{
	BatchNode node;
	BatchSource *source;
	List *sets;		 /* for each, the numbers of its keys */
	List *constants; /* for each set, an integer list */
	int nkeys;

	const Batch *input; /* the batch at hand; NULL before the first */
	bool is_empty;		/* the child has ended without a row */
	int next_set;

	BatchColumn nulls;
	Batch *result;
} BatchExpand;

static Batch *
make_result(BatchExpand *expand, int set)
{
	List *keys = list_nth(expand->sets, set);
	List *constants = list_nth(expand->constants, set);
	Batch *result = expand->result;
	int ninputs = result->ncolumns - list_length(constants);
	ListCell *cell;

	result->nrows = expand->is_empty ? 1 : expand->input->nrows;
	for (int i = 0; i < ninputs; i++)
	{
		if (expand->is_empty)
			result->columns[i] = expand->nulls;
		else if (i >= expand->nkeys || list_member_int(keys, i))
			result->columns[i] = expand->input->columns[i];
		else
		{
			/* A change of dictionary would make the aggregation forget its memo. */
			result->columns[i] = expand->nulls;
			result->columns[i].dictionary = expand->input->columns[i].dictionary;
		}
	}
	foreach (cell, constants)
		batch_column_fill(&result->columns[ninputs + foreach_current_index(cell)],
						  (NullableDatum){Int32GetDatum(lfirst_int(cell)), false},
						  result->nrows);
	return result;
}

static Batch *
expand_produce(BatchNode *node)
{
	BatchExpand *expand = (BatchExpand *) node;
	int nsets = list_length(expand->sets);

	if (!expand->is_empty && (expand->input == NULL || expand->next_set == nsets))
	{
		const Batch *input = batch_source_next(expand->source);

		if (input == NULL && expand->input != NULL)
			return NULL;
		expand->input = input;
		expand->is_empty = input == NULL;
		expand->next_set = 0;
	}
	while (expand->next_set < nsets)
	{
		int set = expand->next_set++;

		if (!expand->is_empty || list_nth(expand->sets, set) == NIL)
			return make_result(expand, set);
	}
	return NULL;
}

static void
expand_begin(CustomScanState *node, EState *estate, int eflags)
{
	BatchExpand *expand = (BatchExpand *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	int ncolumns = list_length(plan->custom_scan_tlist);

	outerPlanState(node) = ExecInitNode(outerPlan(plan), estate, eflags);
	expand->source = batch_source_create(outerPlanState(node));
	batch_source_accept_scaled(expand->source, 0);
	expand->nkeys = intVal(list_nth(plan->custom_private, EXPAND_KEY_COUNT));
	expand->sets = list_nth(plan->custom_private, EXPAND_SETS);
	expand->constants = list_nth(plan->custom_private, EXPAND_CONSTANTS);

	batch_column_init(&expand->nulls);
	batch_column_fill(&expand->nulls, (NullableDatum){0, true}, BATCH_ROWS);
	expand->result = batch_create_view(ncolumns);
	for (int i = list_length(outerPlan(plan)->targetlist); i < ncolumns; i++)
		batch_column_init(&expand->result->columns[i]);
	batch_node_begin(&expand->node, expand_produce);
}

static void
expand_end(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static void
expand_rescan(CustomScanState *node)
{
	BatchExpand *expand = (BatchExpand *) node;

	batch_node_rescan(&expand->node);
	batch_source_rescan(expand->source);
	expand->input = NULL;
	expand->is_empty = false;
}

static const CustomExecMethods expand_exec_methods = {
	.CustomName = "BatchExpand",
	.BeginCustomScan = expand_begin,
	.ExecCustomScan = batch_node_exec,
	.EndCustomScan = expand_end,
	.ReScanCustomScan = expand_rescan,
};

static Node *
expand_create(CustomScan *plan)
{
	return batch_node_create(sizeof(BatchExpand), &expand_exec_methods);
}

const CustomScanMethods batch_expand_methods = {"BatchExpand", expand_create};
