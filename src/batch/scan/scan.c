/*
 * scan.c
 *	  A sequential scan of a heap table that returns batches, as an executor node.
 *
 * With the column cache it goes through the table a segment at a time: cached.c returns
 * the rows of the pages that the cache has, and heap.c those of the others.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "batch/plan.h"
#include "batch/scan/scan.h"

static void
choose_policy(BatchScan *scan)
{
	const CustomScan *plan = (CustomScan *) scan->node.css.ss.ps.plan;
	Relation relation = scan->node.css.ss.ss_currentRelation;

	scan->progress->has_policy = true;
	scan->progress->policy = (CachePolicy){false};

	/* The cache has no ctids. */
	if (intVal(linitial(plan->custom_private)) && !bms_is_empty(scan->columns) &&
		!bms_is_member(RelationGetNumberOfAttributes(relation), scan->columns))
		scan->progress->policy = cache_request(relation, scan->columns);
}

static Batch *
scan_produce(BatchNode *node)
{
	BatchScan *scan = (BatchScan *) node;

	if (scan->heap == NULL)
		scan->heap = table_beginscan(node->css.ss.ss_currentRelation,
									 node->css.ss.ps.state->es_snapshot, 0, NULL);
	if (!(scan->heap->rs_flags & SO_ALLOW_PAGEMODE))
		elog(ERROR, "a batch scan needs an MVCC snapshot");
	if (!scan->progress->has_policy)
		choose_policy(scan);

	if (!scan->progress->policy.reads)
		return scan_heap_next(scan) ? unconstify(Batch *, node->passed.batch) : NULL;
	while (scan->segment == NULL || (!scan_cached_next(scan) && !scan_heap_next(scan)))
	{
		CHECK_FOR_INTERRUPTS();
		if (!scan_next_segment(scan))
			return NULL;
		scan_heap_restart(scan);
	}
	return unconstify(Batch *, node->passed.batch);
}

/* Rows that are only counted are counted quickest in the cache, by any narrow column. */
static Bitmapset *
column_for_counting(TupleDesc table)
{
	for (int i = 0; i < table->natts; i++)
	{
		if (!TupleDescAttr(table, i)->attisdropped && TupleDescAttr(table, i)->attbyval)
			return bms_make_singleton(i);
	}
	return NULL;
}

static void
scan_begin(CustomScanState *node, EState *estate, int eflags)
{
	BatchScan *scan = (BatchScan *) node;
	Plan *plan = node->ss.ps.plan;
	ListCell *cell;

	scan->output_columns = batch_expr_columns((Node *) plan->targetlist, NULL);
	scan->columns = batch_node_columns(&scan->node);
	if (bms_is_empty(scan->columns))
		scan->columns =
			column_for_counting(RelationGetDescr(node->ss.ss_currentRelation));
	foreach (cell, plan->qual)
	{
		ScanCondition *condition = palloc(sizeof(ScanCondition));

		*condition = (ScanCondition){
			batch_filter_create(list_make1(lfirst(cell)), &node->ss),
			batch_expr_columns(lfirst(cell), NULL), scan_bound_create(lfirst(cell))};
		scan->conditions = lappend(scan->conditions, condition);
	}
	scan->progress = &scan->own_progress;
	pg_atomic_init_u32(&scan->own_progress.next_segment, 0);
	scan->node.filters_itself = true;
	batch_node_begin(&scan->node, scan_produce);
}

static void
scan_end(CustomScanState *node)
{
	BatchScan *scan = (BatchScan *) node;

	if (scan->heap != NULL)
		table_endscan(scan->heap);
	cache_count_hits(node->ss.ss_currentRelation, scan->hits);
}

static void
scan_rescan(CustomScanState *node)
{
	BatchScan *scan = (BatchScan *) node;

	batch_node_rescan(&scan->node);
	if (scan->heap != NULL)
		table_rescan(scan->heap, NULL);
	scan->segment = NULL;
	pg_atomic_write_u32(&scan->own_progress.next_segment, 0);
	scan_heap_restart(scan);
}

static ParallelTableScanDesc
shared_heap_scan(void *shared)
{
	return (ParallelTableScanDesc) ((char *) shared + MAXALIGN(sizeof(ScanProgress)));
}

static Size
scan_estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return MAXALIGN(sizeof(ScanProgress)) +
		   table_parallelscan_estimate(node->ss.ss_currentRelation,
									   node->ss.ps.state->es_snapshot);
}

static void
scan_attach_shared(CustomScanState *node, shm_toc *toc, void *shared)
{
	BatchScan *scan = (BatchScan *) node;

	batch_node_attach_usage(node, toc, shared);
	if (scan->heap != NULL)
		table_endscan(scan->heap);
	scan->progress = shared;
	scan->heap =
		table_beginscan_parallel(node->ss.ss_currentRelation, shared_heap_scan(shared));
}

static void
scan_initialize_shared(CustomScanState *node, ParallelContext *context, void *shared)
{
	batch_node_share_usage(node, context, shared);
	pg_atomic_init_u32(&((ScanProgress *) shared)->next_segment, 0);
	table_parallelscan_initialize(node->ss.ss_currentRelation, shared_heap_scan(shared),
								  node->ss.ps.state->es_snapshot);
	scan_attach_shared(node, context->toc, shared);
	choose_policy((BatchScan *) node);
}

static void
scan_reinitialize_shared(CustomScanState *node, ParallelContext *context, void *shared)
{
	pg_atomic_write_u32(&((ScanProgress *) shared)->next_segment, 0);
	table_parallelscan_reinitialize(node->ss.ss_currentRelation,
									shared_heap_scan(shared));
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
	.ShutdownCustomScan = batch_node_pool_usage,
};

static Node *
scan_create(CustomScan *plan)
{
	return batch_node_create(sizeof(BatchScan), &scan_exec_methods);
}

const CustomScanMethods batch_scan_methods = {"BatchScan", scan_create};

bool
batch_scan_add_sieve(PlanState *node, int column, const BatchSieve *sieve)
{
	BatchScan *scan = (BatchScan *) node;
	ScanSieve *own;

	if (!IsA(node, CustomScanState) || scan->node.css.methods != &scan_exec_methods)
		return false;
	Assert(bms_is_member(column, scan->columns) && scan->heap == NULL);
	own = palloc(sizeof(ScanSieve));
	*own = (ScanSieve){sieve, column};
	scan->sieves = lappend(scan->sieves, own);
	return true;
}
