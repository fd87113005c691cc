/*
 * scan.c
 *	  A sequential scan of a heap table that returns batches.
 *
 * The heap's own scan still picks the pages, decides what is visible and takes predicate
 * locks.  It does so a page at a time, so after it has returned a page's first tuple,
 * this takes the others from its list and moves it on to the last.  Pages are copied,
 * which lets a batch point into many while only one is pinned, and brings them into the
 * cache.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/sysattr.h"
#include "access/tableam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "batch/scan/deform.h"
#include "batch/expr.h"
#include "batch/node.h"
#include "batch/plan.h"

#define MAX_PAGES ((int) (BATCH_BYTES / BLCKSZ))

/* Walking a tuple twice pays if the filter keeps under one in this many. */
#define LATE_RATIO 4

typedef struct HeapScanState
{
	BatchNode node;
	TableScanDesc scan;
	bool exhausted;
	int next_tuple; /* in the heap scan's list for its current page */
	int ntuples;	/* the length of that list */

	BatchDeformer *deformer;
	bool needs_columns;
	bool needs_ctids;

	/* With a filter that keeps few rows, only those get their other columns. */
	BatchFilter *filter;
	BatchDeformer *early;
	BatchDeformer *late;
	bool is_selective;
	char *pages[MAX_PAGES];
	HeapTupleHeader tuples[BATCH_ROWS];
} HeapScanState;

/* Moves to the next page that has visible tuples. */
static bool
next_page(HeapScanState *state)
{
	HeapScanDesc heap = (HeapScanDesc) state->scan;

	if (state->exhausted || heap_getnext(state->scan, ForwardScanDirection) == NULL)
	{
		state->exhausted = true;
		return false;
	}
	if (!(state->scan->rs_flags & SO_ALLOW_PAGEMODE))
		elog(ERROR, "a batch scan needs an MVCC snapshot");

	state->next_tuple = 0;
	state->ntuples = (int) heap->rs_ntuples;
	heap->rs_cindex = heap->rs_ntuples - 1;
	if (pgstat_should_count_relation(state->scan->rs_rd))
	{
		for (int i = 1; i < state->ntuples; i++)
			pgstat_count_heap_getnext(state->scan->rs_rd);
	}
	return true;
}

/*
 * Copies the current page and points at the next count tuples in the copy.  Others may be
 * changing the page, but while it is pinned they neither move nor alter a visible tuple's
 * data.
 */
static void
take_tuples(HeapScanState *state, char **copy, HeapTupleHeader *tuples, int count)
{
	HeapScanDesc heap = (HeapScanDesc) state->scan;
	const OffsetNumber *offsets = heap->rs_vistuples + state->next_tuple;
	Page page;

	if (*copy == NULL)
		*copy = palloc(BLCKSZ);
	page = memcpy(*copy, BufferGetPage(heap->rs_cbuf), BLCKSZ);
	for (int i = 0; i < count; i++)
		tuples[i] = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offsets[i]));

	/*
	 * If another transaction has updated a tuple, its header points at the new version.
	 */
	for (int i = 0; state->needs_ctids && i < count; i++)
		ItemPointerSet(&tuples[i]->t_ctid, heap->rs_cblock, offsets[i]);
}

/* Fills state->tuples, and returns their number. */
static int
read_tuples(HeapScanState *state)
{
	ScanState *scan = &state->node.css.ss;
	int nrows = 0;

	if (state->scan == NULL)
		state->scan = table_beginscan(scan->ss_currentRelation,
									  scan->ps.state->es_snapshot, 0, NULL);

	for (int page = 0; page < MAX_PAGES && nrows < BATCH_ROWS; page++)
	{
		int count;

		if (state->next_tuple == state->ntuples && !next_page(state))
			break;

		/* A page that does not fit waits for the next batch, to be copied only once. */
		count = state->ntuples - state->next_tuple;
		if (nrows > 0 && nrows + count > BATCH_ROWS)
			break;
		count = Min(count, BATCH_ROWS);

		if (state->needs_columns)
			take_tuples(state, &state->pages[page], state->tuples + nrows, count);
		state->next_tuple += count;
		nrows += count;
	}
	return nrows;
}

static Batch *
scan_produce(BatchNode *node)
{
	HeapScanState *state = (HeapScanState *) node;

	for (int nrows; (nrows = read_tuples(state)) > 0;)
	{
		bool is_late = state->is_selective;
		Batch *batch =
			batch_deform(is_late ? state->early : state->deformer, state->tuples, nrows);
		BatchRows rows = state->filter ? batch_filter_apply(state->filter, batch)
									   : batch_all_rows(batch);

		InstrCountFiltered1(node, nrows - rows.count);
		state->is_selective = rows.count * LATE_RATIO < nrows;
		if (rows.count == 0)
			continue;
		if (is_late)
		{
			for (int i = 0; i < rows.count; i++)
				state->tuples[i] = state->tuples[rows.positions[i]];
			rows = batch_all_rows(batch_deform(state->late, state->tuples, rows.count));
		}
		node->passed = rows;
		return unconstify(Batch *, rows.batch);
	}
	return NULL;
}

static void
scan_begin(CustomScanState *node, EState *estate, int eflags)
{
	HeapScanState *state = (HeapScanState *) node;
	Plan *plan = node->ss.ps.plan;
	TupleDesc table = RelationGetDescr(node->ss.ss_currentRelation);
	Bitmapset *columns = batch_node_columns(&state->node);

	state->needs_columns = !bms_is_empty(columns);
	state->needs_ctids = bms_is_member(table->natts, columns);
	state->deformer = batch_deformer_create(table, columns);
	state->filter = batch_filter_create(plan->qual, &node->ss);
	if (state->filter != NULL)
	{
		state->early =
			batch_deformer_create(table, batch_expr_columns((Node *) plan->qual, NULL));
		state->late = batch_deformer_create(
			table, batch_expr_columns((Node *) plan->targetlist, NULL));
	}
	state->node.filters_itself = true;
	batch_node_begin(&state->node, scan_produce);
}

static void
scan_end(CustomScanState *node)
{
	HeapScanState *state = (HeapScanState *) node;

	if (state->scan != NULL)
		table_endscan(state->scan);
}

static void
scan_rescan(CustomScanState *node)
{
	HeapScanState *state = (HeapScanState *) node;

	batch_node_rescan(&state->node);
	if (state->scan != NULL)
		table_rescan(state->scan, NULL);
	state->exhausted = false;
	state->next_tuple = 0;
	state->ntuples = 0;
}

static Size
scan_estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return table_parallelscan_estimate(node->ss.ss_currentRelation,
									   node->ss.ps.state->es_snapshot);
}

static void
scan_attach_shared(CustomScanState *node, shm_toc *toc, void *shared)
{
	((HeapScanState *) node)->scan =
		table_beginscan_parallel(node->ss.ss_currentRelation, shared);
}

static void
scan_initialize_shared(CustomScanState *node, ParallelContext *context, void *shared)
{
	table_parallelscan_initialize(node->ss.ss_currentRelation, shared,
								  node->ss.ps.state->es_snapshot);
	scan_attach_shared(node, context->toc, shared);
}

static void
scan_reinitialize_shared(CustomScanState *node, ParallelContext *context, void *shared)
{
	table_parallelscan_reinitialize(node->ss.ss_currentRelation, shared);
}

static const CustomExecMethods scan_exec_methods = {
	.CustomName = "BatchScan",
	.BeginCustomScan = scan_begin,
	.ExecCustomScan = batch_node_exec,
	.EndCustomScan = scan_end,
	.ReScanCustomScan = scan_rescan,
	.EstimateDSMCustomScan = scan_estimate_shared,
	.InitializeDSMCustomScan = scan_initialize_shared,
	.ReInitializeDSMCustomScan = scan_reinitialize_shared,
	.InitializeWorkerCustomScan = scan_attach_shared,
};

static Node *
scan_create(CustomScan *plan)
{
	return batch_node_create(sizeof(HeapScanState), &scan_exec_methods);
}

const CustomScanMethods batch_scan_methods = {"BatchScan", scan_create};

/* Returns the table's columns, and then its ctid. */
static List *
columns_and_ctid(TupleDesc table)
{
	List *columns = NIL;

	for (int i = 0; i < table->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(table, i);

		columns = batch_plan_append_target(
			columns, (Expr *) (column->attisdropped
								   ? makeNullConst(INT4OID, -1, InvalidOid)
								   : makeNullConst(column->atttypid, column->atttypmod,
												   column->attcollation)));
	}
	return batch_plan_append_target(columns,
									(Expr *) makeNullConst(TIDOID, -1, InvalidOid));
}

static Node *
read_columns_and_ctid(Node *node, void *ctid_column)
{
	const Var *column = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, read_columns_and_ctid, ctid_column);
	if (column->varattno == SelfItemPointerAttributeNumber)
		return (Node *) batch_plan_column(*(int *) ctid_column, node);
	return column->varattno > 0 ? (Node *) batch_plan_column(column->varattno - 1, node)
								: node;
}

Plan *
batch_plan_scan(BatchRewrite *rewrite, Plan *plan)
{
	Index scanrelid = ((Scan *) plan)->scanrelid;
	Relation relation =
		table_open(rt_fetch(scanrelid, rewrite->stmt->rtable)->relid, NoLock);
	bool is_heap = relation->rd_tableam == GetHeapamTableAmRoutine();
	int ncolumns = RelationGetNumberOfAttributes(relation);
	List *outputs = plan->targetlist;
	List *columns = NIL;
	CustomScan *node;

	/* An UPDATE or a DELETE finds its rows again by their ctids. */
	if (!batch_plan_supports((Node *) outputs))
	{
		columns = columns_and_ctid(RelationGetDescr(relation));
		outputs = (List *) read_columns_and_ctid((Node *) outputs, &ncolumns);
	}
	table_close(relation, NoLock);
	if (!is_heap || !batch_plan_supports((Node *) list_make2(outputs, plan->qual)))
		return plan;

	node = batch_plan_create(plan, &batch_scan_methods);
	node->scan.plan.targetlist = outputs;
	node->custom_scan_tlist = columns;
	node->scan.scanrelid = scanrelid;
	node->custom_relids = bms_make_singleton((int) scanrelid);
	return &node->scan.plan;
}
