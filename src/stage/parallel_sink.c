/*
 * parallel_sink.c
 *	  A sink below a stage's Gather, so that each process writes its own blocks.
 *
 * All append to the files of one spool.  No row passes the Gather: a process sends only
 * an account of what it wrote, which the leader's writer adds to its own.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"

#include "base/compat.h"
#include "batch/node.h"
#include "stage/parallel_sink.h"
#include "stage/sink.h"

#define PARALLEL_SINK_NAME "JoinOptParallelSink"

/* What each process is to do. */
typedef struct Order
{
	OutputSpec output;
	char *prefix;
	int64 limit;
} Order;

typedef struct SharedOrder
{
	int size;
	char data[FLEXIBLE_ARRAY_MEMBER];
} SharedOrder;

typedef struct Account
{
	List *buckets;
	KeySummary keys;
} Account;

typedef struct ParallelSink
{
	CustomScanState css;
	Bytes order;
	bool is_done;
} ParallelSink;

static void
order_wire(Wire *wire, void *object)
{
	Order *order = object;

	output_spec_wire(wire, &order->output);
	wire_string(wire, &order->prefix);
	wire_size(wire, &order->limit);
}

static void
account_wire(Wire *wire, void *object)
{
	Account *account = object;

	wire_list(wire, &account->buckets, sizeof(BucketSize), bucket_size_wire);
	key_summary_wire(wire, &account->keys);
}

static TupleTableSlot *
write_share(CustomScanState *node)
{
	ParallelSink *sink = (ParallelSink *) node;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ps.ps_ResultTupleSlot);
	Order order = {0};
	Account account = {0};
	BlockWriter *writer;
	Spool *spool;

	if (sink->is_done)
		return slot;
	sink->is_done = true;
	wire_unpack(sink->order, order_wire, &order);
	spool = spool_join(order.prefix, order.output.routing.nbuckets);
	writer = writer_create(&order.output, ExecGetResultType(outerPlanState(node)), spool);
	writer_drain(writer, batch_source_create(outerPlanState(node)), order.limit);
	account.buckets = writer_finish(writer, &account.keys);
	spool_free(spool);

	slot->tts_values[0] = wire_pack_const(account_wire, &account)->constvalue;
	slot->tts_isnull[0] = false;
	return ExecStoreVirtualTuple(slot);
}

static Size
estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return offsetof(SharedOrder, data) + ((ParallelSink *) node)->order.size;
}

static void
initialize_shared(CustomScanState *node, ParallelContext *context, void *shared)
{
	Bytes order = ((ParallelSink *) node)->order;

	((SharedOrder *) shared)->size = order.size;
	memcpy(((SharedOrder *) shared)->data, order.data, order.size);
}

static void
attach_shared(CustomScanState *node, shm_toc *toc, void *shared)
{
	SharedOrder *order = shared;

	((ParallelSink *) node)->order = (Bytes){order->data, order->size};
}

static const CustomExecMethods exec_methods = {
	.CustomName = PARALLEL_SINK_NAME,
	.BeginCustomScan = sink_begin,
	.ExecCustomScan = write_share,
	.EndCustomScan = sink_end,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = initialize_shared,
	.InitializeWorkerCustomScan = attach_shared,
};

static Node *
create_state(CustomScan *scan)
{
	ParallelSink *sink =
		(ParallelSink *) newNode(sizeof(ParallelSink), T_CustomScanState);

	sink->css.methods = &exec_methods;
	return (Node *) sink;
}

static const CustomScanMethods scan_methods = {PARALLEL_SINK_NAME, create_state};

void
parallel_sink_init(void)
{
	RegisterCustomScanMethods(&scan_methods);
}

/*
 * We offer the path on the conditions under which PostgreSQL lets a subquery hand its
 * partial paths up.
 */
void
parallel_sink_add_path(PlannerInfo *root, RelOptInfo *input, RelOptInfo *final,
					   const FinalPathExtraData *extra)
{
	Path *partial;
	Path *gather;
	double no_rows = 0;

	if (!final->consider_parallel || extra->limit_needed ||
		input->partial_pathlist == NIL)
		return;
	partial = linitial(input->partial_pathlist);
	gather = (Path *) create_gather_path(root, final, partial, partial->pathtarget, NULL,
										 &no_rows);
	gather->rows = input->rows;
	add_path(final, gather);
}

static bool
passes_columns_on(const Plan *gather)
{
	List *below = outerPlan(gather)->targetlist;
	ListCell *cell;
	ListCell *other;

	forboth (cell, gather->targetlist, other, below)
	{
		Expr *column = lfirst_node(TargetEntry, cell)->expr;

		if (IsA(column, Var))
			column =
				list_nth_node(TargetEntry, below, ((Var *) column)->varattno - 1)->expr;
		else if (!IsA(column, Const))
			return false;
		if (!equal(column, lfirst_node(TargetEntry, other)->expr))
			return false;
	}
	return list_length(gather->targetlist) == list_length(below);
}

static List *
one_column(Expr *expr)
{
	return list_make1(makeTargetEntry(expr, 1, NULL, false));
}

bool
parallel_sink_insert(Plan *top)
{
	CustomScan *sink;

	if (!IsA(top, Gather) || !passes_columns_on(top))
		return false;
	sink = makeNode(CustomScan);
	sink->methods = &scan_methods;
	sink->scan.plan.lefttree = outerPlan(top);
	sink->scan.plan.parallel_aware = true;
	sink->scan.plan.parallel_safe = true;
	sink->scan.plan.plan_node_id = PG_INT32_MAX; /* names its shared memory */
	sink->scan.plan.targetlist =
		one_column((Expr *) makeNullConst(BYTEAOID, -1, InvalidOid));
	outerPlan(top) = &sink->scan.plan;
	top->targetlist =
		one_column((Expr *) makeVar(OUTER_VAR, 1, BYTEAOID, -1, InvalidOid, 0));
	return true;
}

void
parallel_sink_run(PlanState *gather, const StageRequest *stage, Spool *spool,
				  BlockWriter *writer)
{
	Order order = {stage->output, spool_share(spool), stage->output_limit};

	/*
	 * Only the leader will know how many keys there are in all.  Claiming many writers
	 * keeps each process from folding its key filter to a smaller size.
	 */
	order.output.keys.nwriters = PG_UINT16_MAX;
	((ParallelSink *) outerPlanState(gather))->order = wire_pack(order_wire, &order);

	for (TupleTableSlot *slot = ExecProcNode(gather); !TupIsNull(slot);
		 slot = ExecProcNode(gather))
	{
		Account account = {0};
		bool isnull;
		bytea *packed = DatumGetByteaPP(slot_getattr(slot, 1, &isnull));

		wire_unpack((Bytes){VARDATA_ANY(packed), (int) VARSIZE_ANY_EXHDR(packed)},
					account_wire, &account);
		writer_absorb(writer, account.buckets, &account.keys);
	}
}
