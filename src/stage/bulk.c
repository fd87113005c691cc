/*
 * bulk.c
 *	  Carries out an INSERT a batch at a time, as COPY does.
 *
 * That locks each page once and logs one record for it, instead of one for each row.
 * PostgreSQL has planned the statement, checked its privileges and opened the table.  We
 * only read its source ourselves, and do for each row what ExecInsert() would.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "catalog/pg_am.h"
#include "executor/nodeModifyTable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "batch/node.h"
#include "stage/bulk.h"

typedef struct Bulk
{
	EState *estate;
	ResultRelInfo *target;
	BulkInsertState pages;
	TupleDesc columns; /* a copy, as a thousand pins of the table's own are slow */
	TupleTableSlot *rows[BATCH_ROWS]; /* made as they are needed */
} Bulk;

bool
bulk_is_possible(const PlanState *plan)
{
	const ModifyTable *insert = (const ModifyTable *) plan->plan;
	const ResultRelInfo *target;

	if (!IsA(insert, ModifyTable) || insert->operation != CMD_INSERT ||
		insert->onConflictAction != ONCONFLICT_NONE || insert->returningLists != NIL)
		return false;
	target = ((const ModifyTableState *) plan)->resultRelInfo;
	return target->ri_RelationDesc->rd_rel->relam == HEAP_TABLE_AM_OID &&
		   target->ri_RelationDesc->rd_rel->relkind == RELKIND_RELATION &&
		   target->ri_TrigDesc == NULL && target->ri_WithCheckOptions == NIL;
}

/* The planner has put the source's columns into the order of the table's. */
static TupleTableSlot *
load_row(Bulk *bulk, const Batch *batch, int position)
{
	TupleDesc columns = bulk->columns;
	TupleTableSlot *row = bulk->rows[position];

	Assert(batch->ncolumns == columns->natts);
	if (row == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(bulk->estate->es_query_cxt);

		row = bulk->rows[position] =
			ExecInitExtraTupleSlot(bulk->estate, columns, &TTSOpsVirtual);
		MemoryContextSwitchTo(caller);
	}
	ExecClearTuple(row);
	for (int i = 0; i < columns->natts; i++)
	{
		row->tts_values[i] = batch->columns[i].values[position];
		row->tts_isnull[i] = batch->columns[i].isnull[position];
	}
	row->tts_tableOid = RelationGetRelid(bulk->target->ri_RelationDesc);
	return ExecStoreVirtualTuple(row);
}

static void
complete_and_check(Bulk *bulk, TupleTableSlot *row)
{
	Relation table = bulk->target->ri_RelationDesc;
	const TupleConstr *constraints = RelationGetDescr(table)->constr;

	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(bulk->target, bulk->estate, row, CMD_INSERT);
	if (constraints != NULL)
		ExecConstraints(bulk->target, row, bulk->estate);
	if (table->rd_rel->relispartition)
		(void) ExecPartitionCheck(bulk->target, row, bulk->estate, true);
}

/* Whenever a row can fail, es_processed is the number of rows before it. */
static void
insert_batch(Bulk *bulk, const Batch *batch)
{
	EState *estate = bulk->estate;
	uint64 first = estate->es_processed;

	for (int i = 0; i < batch->nrows; i++)
	{
		estate->es_processed = first + i;
		complete_and_check(bulk, load_row(bulk, batch, i));
	}
	estate->es_processed = first;

	MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	table_multi_insert(bulk->target->ri_RelationDesc, bulk->rows, batch->nrows,
					   estate->es_output_cid, 0, bulk->pages);
	MemoryContextSwitchTo(estate->es_query_cxt);

	/* Only a deferred constraint would ask for a recheck, and it has a trigger. */
	for (int i = 0; bulk->target->ri_NumIndices > 0 && i < batch->nrows; i++)
	{
		estate->es_processed = first + i;
		(void) compat_insert_index_entries(bulk->target, bulk->rows[i], estate);
	}
	estate->es_processed = first + batch->nrows;
	ResetPerTupleExprContext(estate);
}

void
bulk_insert(ModifyTableState *insert)
{
	MemoryContext caller = MemoryContextSwitchTo(insert->ps.state->es_query_cxt);
	Bulk bulk = {insert->ps.state, insert->resultRelInfo, GetBulkInsertState()};
	BatchSource *source = batch_source_create(outerPlanState(insert));

	bulk.columns =
		CreateTupleDescCopyConstr(RelationGetDescr(bulk.target->ri_RelationDesc));
	bulk.estate->es_direction = ForwardScanDirection;
	ExecOpenIndices(bulk.target, false);
	for (Batch *batch; (batch = batch_source_next(source)) != NULL;)
	{
		CHECK_FOR_INTERRUPTS();
		insert_batch(&bulk, batch);
	}
	FreeBulkInsertState(bulk.pages);
	MemoryContextSwitchTo(caller);
}
