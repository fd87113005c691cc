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

#include "batch/join.h"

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

/* The shared memory goes next. */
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
		batch_table_attach(join->table, join->area, shared->table);
	return !DsaPointerIsValid(shared->table);
}

void
batch_join_release_table(BatchJoin *join)
{
	SharedJoin *shared = (SharedJoin *) join->node.shared_usage;

	if (join->resident)
		shared->table = batch_table_publish(join->table);
	(void) pg_atomic_exchange_u32(&shared->state, TABLE_BUILT);
	ConditionVariableBroadcast(&shared->built);
}
