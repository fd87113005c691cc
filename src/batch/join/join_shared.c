/*
 * join_shared.c
 *	  One hash table for all processes of a parallel plan.
 *
 * Each of them could read the whole build side.  The first to need the table builds it in
 * shared memory while the others wait, and from then on it is only read.  The builder
 * returns no row meanwhile, so nothing that it waits for can be waiting for it.  If the
 * rows do not fit, each process spills by itself.
 */
#include "postgres.h"

#include "pgstat.h"
#include "storage/condition_variable.h"

#include "batch/join/join.h"

typedef enum TableState
{
	TABLE_UNCLAIMED,
	TABLE_BUILDING,
	TABLE_BUILT
} TableState;

typedef struct SharedJoin
{
	SharedUsage usage;
	pg_atomic_uint32 state;
	ConditionVariable built;
	dsa_pointer table; /* invalid if the rows did not fit */
} SharedJoin;

/* In shared memory, this is followed by the table's has_nulls. */
typedef struct PublishedTable
{
	uint32 nrows;
	uint32 nslots;
	uint32 nheads;
	int64 least_key;
	dsa_pointer directory;
	uint32 nchunks;
	dsa_pointer chunks[FLEXIBLE_ARRAY_MEMBER];
} PublishedTable;

/* Hands an indexed table over to its area, where other processes can attach to it. */
static dsa_pointer
publish_table(BatchTable *table)
{
	uint32 nchunks = (table->nrows + (1U << table->chunk_bits) - 1) >> table->chunk_bits;
	dsa_pointer pointer =
		dsa_allocate(table->area, sizeof(PublishedTable) + nchunks * sizeof(dsa_pointer) +
									  table->layout.ncolumns);
	PublishedTable *published = dsa_get_address(table->area, pointer);

	*published =
		(PublishedTable){table->nrows,	   table->nslots,			table->nheads,
						 table->least_key, table->shared_directory, nchunks};
	memcpy(published->chunks, table->shared_chunks, nchunks * sizeof(dsa_pointer));
	memcpy(published->chunks + nchunks, table->has_nulls, table->layout.ncolumns);
	table->shared_blocks = NIL;
	return pointer;
}

static void
attach_table(BatchTable *table, dsa_area *area, dsa_pointer pointer)
{
	PublishedTable *published = dsa_get_address(area, pointer);
	void *directory = dsa_get_address(area, published->directory);

	batch_table_share(table, area);
	table->nrows = published->nrows;
	table->nslots = published->nslots;
	table->nheads = published->nheads;
	table->least_key = published->least_key;
	if (table->nheads > 0)
		table->heads = directory;
	else
		table->slots = directory;
	table->chunks =
		MemoryContextAlloc(table->context, published->nchunks * sizeof(char *));
	for (uint32 i = 0; i < published->nchunks; i++)
		table->chunks[i] = dsa_get_address(area, published->chunks[i]);
	memcpy(table->has_nulls, published->chunks + published->nchunks,
		   table->layout.ncolumns);
}

Size
batch_join_estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return sizeof(SharedJoin);
}

void
batch_join_attach_shared(CustomScanState *node, shm_toc *toc, void *shared)
{
	BatchJoin *join = (BatchJoin *) node;

	batch_node_attach_usage(node, toc, shared);

	/* A table whose rows are marked, or that differs with a parameter, stays private. */
	if (!(join->rules & (EMIT_LONE_BUILD | MATCH_BUILD_ONCE)) &&
		bms_is_empty(innerPlan(node->ss.ps.plan)->extParam))
		join->area = node->ss.ps.state->es_query_dsa;
}

void
batch_join_initialize_shared(CustomScanState *node, ParallelContext *context,
							 void *shared)
{
	SharedJoin *state = shared;

	batch_node_share_usage(node, context, shared);
	pg_atomic_init_u32(&state->state, TABLE_UNCLAIMED);
	ConditionVariableInit(&state->built);
	state->table = InvalidDsaPointer;
	batch_join_attach_shared(node, context->toc, shared);
}

/* PostgreSQL is about to free the shared memory, so the join lets go of its table. */
void
batch_join_leave_shared(CustomScanState *node)
{
	BatchJoin *join = (BatchJoin *) node;

	batch_node_pool_usage(node);
	if (join->table->area != NULL)
	{
		batch_table_reset(join->table);
		join->resident = false;
		join->phase = PHASE_DONE;
	}
	join->area = NULL;
}

bool
batch_join_claim_table(BatchJoin *join)
{
	SharedJoin *shared = (SharedJoin *) join->node.shared_usage;
	uint32 state = TABLE_UNCLAIMED;

	if (pg_atomic_compare_exchange_u32(&shared->state, &state, TABLE_BUILDING))
	{
		batch_table_share(join->table, join->area);
		return true;
	}
	while (pg_atomic_read_u32(&shared->state) != TABLE_BUILT)
		ConditionVariableSleep(&shared->built, WAIT_EVENT_HASH_BUILD_HASH_INNER);
	ConditionVariableCancelSleep();
	pg_read_barrier();
	if (DsaPointerIsValid(shared->table))
		attach_table(join->table, join->area, shared->table);
	return !DsaPointerIsValid(shared->table);
}

void
batch_join_release_table(BatchJoin *join)
{
	SharedJoin *shared = (SharedJoin *) join->node.shared_usage;

	if (join->resident)
		shared->table = publish_table(join->table);
	(void) pg_atomic_exchange_u32(&shared->state, TABLE_BUILT);
	ConditionVariableBroadcast(&shared->built);
}
