/*
 * exchange_scan.c
 *	  The scan behind join_opt.exchange(): streams a stage's input from its blocks.
 *
 * The plan carries the paths of the spool files, and any inline blocks themselves, so
 * a parallel worker needs nothing else.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "catalog/pg_type.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "batch/node.h"
#include "exchange/reader.h"
#include "stage/exchange_scan.h"
#include "stage/held.h"
#include "stage/pull.h"

#define EXCHANGE_SCAN_NAME "JoinOptExchange"

PG_FUNCTION_INFO_V1(join_opt_exchange);

typedef struct ExchangeSource
{
	int64 rows;
	List *segments;
} ExchangeSource;

typedef struct ExchangeScanState
{
	BatchNode node;
	BlockReader *reader;
} ExchangeScanState;

/* exchange() returns setof record: a name for the planner to replace. */
Datum
join_opt_exchange(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("join_opt.exchange() has rows only within a stage of a query"));
}

static void
segment_wire(Wire *wire, void *object)
{
	Segment *segment = object;

	wire_optional_string(wire, unconstify(char **, &segment->path));
	wire_size(wire, &segment->size);
	wire_size(wire, &segment->start);
	if (segment->path == NULL)
	{
		Bytes bytes = {segment->data, (int) segment->size};

		wire_bytes(wire, &bytes);
		segment->data = bytes.data;
	}
}

static void
source_wire(Wire *wire, void *object)
{
	ExchangeSource *source = object;

	wire_size(wire, &source->rows);
	wire_list(wire, &source->segments, sizeof(Segment), segment_wire);
}

static Batch *
produce_batch(BatchNode *node)
{
	return reader_next(((ExchangeScanState *) node)->reader);
}

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	ExchangeScanState *state = (ExchangeScanState *) node;
	ExchangeSource source = {0};

	wire_unpack_const(linitial(((CustomScan *) node->ss.ps.plan)->custom_private),
					  source_wire, &source);
	state->reader = reader_create(
		source.segments, node->ss.ss_ScanTupleSlot->tts_tupleDescriptor, source.rows);
	reader_keep_scaled(state->reader);
	reader_set_gate(state->reader, pull_await);
	batch_node_begin(&state->node, produce_batch);
}

static void
end_scan(CustomScanState *node)
{
}

static void
rescan(CustomScanState *node)
{
	reader_rewind(((ExchangeScanState *) node)->reader);
	batch_node_rescan((BatchNode *) node);
}

static Size
estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return sizeof(pg_atomic_uint64);
}

static void
initialize_shared(CustomScanState *node, ParallelContext *context, void *shared)
{
	pg_atomic_init_u64(shared, 0);
	reader_share(((ExchangeScanState *) node)->reader, shared);
}

static void
attach_shared(CustomScanState *node, shm_toc *toc, void *shared)
{
	reader_share(((ExchangeScanState *) node)->reader, shared);
}

static const CustomExecMethods exec_methods = {
	.CustomName = EXCHANGE_SCAN_NAME,
	.BeginCustomScan = begin_scan,
	.ExecCustomScan = batch_node_exec,
	.EndCustomScan = end_scan,
	.ReScanCustomScan = rescan,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = initialize_shared,
	.ReInitializeDSMCustomScan = initialize_shared,
	.InitializeWorkerCustomScan = attach_shared,
};

static Node *
create_state(CustomScan *scan)
{
	ExchangeScanState *state =
		(ExchangeScanState *) newNode(sizeof(ExchangeScanState), T_CustomScanState);

	state->node.css.methods = &exec_methods;
	return (Node *) state;
}

static const CustomScanMethods scan_methods = {EXCHANGE_SCAN_NAME, create_state};

static Plan *
plan_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
		  List *clauses, List *plans)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->methods = &scan_methods;
	scan->flags = path->flags;
	scan->scan.plan.targetlist = tlist;
	scan->scan.plan.qual = extract_actual_clauses(clauses, false);
	scan->custom_scan_tlist = build_physical_tlist(root, rel);
	scan->custom_private = path->custom_private;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {EXCHANGE_SCAN_NAME, plan_scan};

static Path *
make_path(RelOptInfo *rel, Const *source, int parallel_workers)
{
	CustomPath *path = makeNode(CustomPath);
	double processes = 1 + parallel_workers;

	path->methods = &path_methods;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_private = list_make1(source);
	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->path.parallel_safe = rel->consider_parallel;
	path->path.parallel_aware = parallel_workers > 0;
	path->path.parallel_workers = parallel_workers;
	path->path.rows = clamp_row_est(rel->rows / processes);
	path->path.total_cost =
		(cpu_tuple_cost + rel->baserestrictcost.per_tuple) * rel->tuples / processes;
	return &path->path;
}

void
exchange_scan_set_paths(PlannerInfo *root, RelOptInfo *rel, const StageInput *input)
{
	ExchangeSource source = {input->rows, held_segments(input)};
	Const *packed;
	int parallel_workers;

	wire_require(rel->lateral_relids == NULL);
	packed = wire_pack_const(source_wire, &source);

	rel->tuples = (double) input->rows;
	set_baserel_size_estimates(root, rel);
	rel->pathlist = NIL;
	add_path(rel, make_path(rel, packed, 0));

	/* The scan gets as many parallel processes as a table of these rows would. */
	parallel_workers = compute_parallel_worker(
		rel,
		rel->tuples * (rel->reltarget->width + MAXALIGN(SizeofHeapTupleHeader)) / BLCKSZ,
		-1, max_parallel_workers_per_gather);
	if (rel->consider_parallel && parallel_workers > 0)
		add_partial_path(rel, make_path(rel, packed, parallel_workers));
}

void
exchange_scan_init(void)
{
	RegisterCustomScanMethods(&scan_methods);
}
