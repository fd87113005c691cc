/*
 * copy_rows.c
 *	  Sends the rows of COPY FROM to their shards in blocks.
 *
 * PostgreSQL parses each row, fills in its defaults and finds its partition, as ever.  It
 * then hands the row to the partition's wrapper, whose callback we replace.  The rows are
 * collected into a chunk, and each chunk takes one round to all workers.  So the memory
 * is that of one chunk, however long the input is.
 */
#include "postgres.h"

#include "catalog/pg_trigger.h"
#include "commands/copyfrom_internal.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "base/counters.h"
#include "base/roll.h"
#include "catalog/checks.h"
#include "catalog/tables.h"
#include "executor/stock/copy_rows.h"
#include "planner/core/attempt.h"
#include "planner/core/workers.h"
#include "remote/handshake.h"
#include "write/changes.h"
#include "write/onlookers.h"

/* A chunk ends once one worker's rows fill a message, or all together take this much. */
#define CHUNK_BYTES (INT64CONST(16) * 1024 * 1024)

typedef struct Copy
{
	RollEntry entry;
	const ModifyTableState *owner;
	CopyFromState source; /* known from the first row on, as is the next */
	bool has_onlooker;
	Relation table;
	WritePlan *plan;
	const Reason *problem; /* that keeps all of its rows from going in bulk */
	bool is_managed;
	TupleDesc columns; /* of the changes, and last the shard */
	List *shards;	   /* of CopyShard */
	Counts counts;

	MemoryContext chunk;
	List *batches;
	int64 bytes;
} Copy;

typedef struct CopyShard
{
	FdwRoutine routine; /* first, as the executor has a pointer to it */
	const FdwRoutine *stock;
	Copy *copy;
	WriteShard shard;
	Worker worker;
	int64 *worker_bytes; /* of the chunk; all shards of a worker share it */
	int *positions;		 /* of each column in this partition's rows */
	ShardChange *change;
	StringInfoData lines; /* of its rows in the chunk; NULL data if it has none */
} CopyShard;

/* A default or a trigger may run a COPY of its own. */
static RollEntry *copies = NULL;
static uint64 dropped_rows = 0;

static int
compare_shards(const ListCell *a, const ListCell *b)
{
	Oid first = ((const CopyShard *) lfirst(a))->shard.table;
	Oid second = ((const CopyShard *) lfirst(b))->shard.table;

	return (first > second) - (first < second);
}

/* Writes the chunk into a spool that has a part for each of these shards. */
static List *
write_blocks(Copy *copy, List *shards, Spool **spool)
{
	WritePlan plan = *copy->plan;
	OutputSpec spec = {copy->columns->natts - 1,
					   .compression = join_opt_settings.compression};
	BlockWriter *writer;
	ListCell *cell;

	foreach (cell, shards)
		plan.shards = lappend(plan.shards, &((CopyShard *) lfirst(cell))->shard);
	spec.routing = write_plan_routing(&plan, copy->columns->natts);
	*spool = spool_create(spec.routing.nbuckets, 2 * CHUNK_BYTES);
	writer = writer_create(&spec, copy->columns, *spool);
	foreach (cell, copy->batches)
		writer_append(writer, lfirst(cell));
	return writer_finish(writer, &(KeySummary){0});
}

static Call *
make_call(CopyShard *shard, const Segment *blocks, int64 rows)
{
	Call *call = control_new_call(&shard->worker, REQUEST_RUN, shard);
	StageInput *input = palloc(sizeof(StageInput));
	char *data = palloc(blocks->size);

	segment_read(blocks, 0, data, blocks->size);
	*input = (StageInput){CHANGES_STEP, rows, {data, (int) blocks->size}};
	call->request.stage = shard->change->stage;
	call->request.stage.inputs = list_make1(input);
	call->request.stage.change.copied_table = RelationGetRelationName(shard->copy->table);
	call->request.stage.change.lines = (Bytes){shard->lines.data, shard->lines.len};
	shard->lines.data = NULL;
	*shard->worker_bytes = 0;
	return call;
}

static void
send_chunk(Copy *copy)
{
	MemoryContext caller = MemoryContextSwitchTo(copy->chunk);
	int64 *count = copy->counts.of;
	List *shards = NIL;
	List *calls = NIL;
	List *sizes;
	Spool *spool;
	ListCell *cell;

	foreach (cell, copy->shards)
		if (((CopyShard *) lfirst(cell))->lines.data != NULL)
			shards = lappend(shards, lfirst(cell));
	list_sort(shards, compare_shards);
	sizes = write_blocks(copy, shards, &spool);
	foreach (cell, shards)
	{
		int bucket = foreach_current_index(cell);
		int64 rows = ((BucketSize *) list_nth(sizes, bucket))->rows;

		calls =
			lappend(calls, make_call(lfirst(cell), spool_segment(spool, bucket), rows));
		count[COUNTER_ROWS_MOVED] += rows;
	}
	count[COUNTER_COORDINATOR_BYTES] += control_call(calls);
	foreach (cell, calls)
		count[COUNTER_ROWS_WRITTEN] += ((Call *) lfirst(cell))->reply.stage.rows_written;

	MemoryContextSwitchTo(caller);
	MemoryContextReset(copy->chunk);
	copy->batches = NIL;
	copy->bytes = 0;
}

/* Returns about how many bytes the row will take. */
static int64
add_to_chunk(CopyShard *shard, TupleTableSlot *row, uint64 line)
{
	Copy *copy = shard->copy;
	MemoryContext caller = MemoryContextSwitchTo(copy->chunk);
	int ncolumns = copy->columns->natts - 1;
	int64 bytes = sizeof(line) + ncolumns * sizeof(Datum);
	Batch *batch;

	if (copy->batches == NIL || ((Batch *) llast(copy->batches))->nrows == BATCH_ROWS)
		copy->batches = lappend(copy->batches, batch_create(ncolumns + 1));
	batch = llast(copy->batches);
	slot_getallattrs(row);
	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute type = TupleDescAttr(copy->columns, i);
		bool isnull = row->tts_isnull[shard->positions[i]];
		Datum value = isnull ? 0 : row->tts_values[shard->positions[i]];

		if (!isnull && !type->attbyval)
		{
			value = datumCopy(value, false, type->attlen);
			bytes += (int64) datumGetSize(value, false, type->attlen);
		}
		batch->columns[i].values[batch->nrows] = value;
		batch->columns[i].isnull[batch->nrows] = isnull;
		batch->columns[i].has_nulls =
			isnull || (batch->nrows > 0 && batch->columns[i].has_nulls);
	}
	batch->columns[ncolumns].values[batch->nrows] = ObjectIdGetDatum(shard->shard.table);
	batch->columns[ncolumns].isnull[batch->nrows++] = false;

	if (shard->lines.data == NULL)
		initStringInfo(&shard->lines);
	appendBinaryStringInfo(&shard->lines, (const char *) &line, sizeof(line));
	MemoryContextSwitchTo(caller);
	return bytes;
}

/*
 * A wrapper is not told of the COPY, but during a row its error context is the innermost.
 */
static void
meet_source(Copy *copy, const ErrorContextCallback *frame)
{
	TupleDesc columns = RelationGetDescr(copy->table);
	List *exprs;

	if (frame == NULL || frame->callback != CopyFromErrorCallback)
		elog(ERROR, "a row without a plan does not come from COPY");
	copy->source = frame->arg;
	exprs = list_make1(copy->source->whereClause);
	for (int i = 0; copy->source->volatile_defexprs && i < columns->natts; i++)
		if (!TupleDescAttr(columns, i)->attisdropped)
			exprs = lappend(exprs, build_column_default(copy->table, i + 1));
	copy->has_onlooker = function_may_look((Node *) exprs);
}

static TupleTableSlot *
insert_row(EState *estate, ResultRelInfo *target, TupleTableSlot *row,
		   TupleTableSlot *unused)
{
	CopyShard *shard = (CopyShard *) target->ri_FdwRoutine;
	Copy *copy = shard->copy;
	ErrorContextCallback *frame = error_context_stack;
	int64 bytes;

	if (copy->source == NULL)
		meet_source(copy, frame);
	if (copy->has_onlooker)
		return shard->stock->ExecForeignInsert(estate, target, row, unused);

	/* The shard checks these too, but here the error can quote the line. */
	if (copy->is_managed && RelationGetDescr(target->ri_RelationDesc)->constr != NULL)
		ExecConstraints(target, row, estate);

	bytes = add_to_chunk(shard, row, copy->source->cur_lineno);
	copy->bytes += bytes;
	*shard->worker_bytes += bytes;
	if (*shard->worker_bytes >= (int64) CONTROL_CHUNK_BYTES || copy->bytes >= CHUNK_BYTES)
	{
		/* An error is then about an earlier line, which the worker names. */
		error_context_stack = frame->previous;
		send_chunk(copy);
		error_context_stack = frame;
	}
	return row;
}

/* The first shard to end sends the last chunk, for all of them. */
static void
end_insert(EState *estate, ResultRelInfo *target)
{
	CopyShard *shard = (CopyShard *) target->ri_FdwRoutine;
	int64 *count = shard->copy->counts.of;

	if (shard->copy->batches != NIL)
		send_chunk(shard->copy);
	if (count[COUNTER_ROWS_MOVED] > 0)
	{
		dropped_rows = count[COUNTER_ROWS_MOVED] - count[COUNTER_ROWS_WRITTEN];
		count[COUNTER_WRITES] = 1;
		count[COUNTER_BYTES_MOVED] = count[COUNTER_COORDINATOR_BYTES];
		counters_add(&shard->copy->counts);
		shard->copy->counts = (Counts){0};
	}
	shard->stock->EndForeignInsert(estate, target);
}

uint64
copy_rows_take_dropped(void)
{
	uint64 dropped = dropped_rows;

	dropped_rows = 0;
	return dropped;
}

static void
describe_columns(Copy *copy)
{
	const WriteAction *insert = linitial(copy->plan->actions);
	ListCell *cell;

	copy->columns = CreateTemplateTupleDesc(list_length(insert->attributes) + 1);
	foreach (cell, insert->attributes)
	{
		Form_pg_attribute attribute =
			TupleDescAttr(RelationGetDescr(copy->table), lfirst_int(cell) - 1);

		TupleDescInitEntry(copy->columns, (AttrNumber) (foreach_current_index(cell) + 1),
						   NameStr(attribute->attname), attribute->atttypid,
						   attribute->atttypmod, 0);
		if (copy->problem == NULL)
			copy->problem = write_plan_note_value(
				copy->plan, (Node *) makeNullConst(attribute->atttypid,
												   attribute->atttypmod, InvalidOid));
	}
	TupleDescInitEntry(copy->columns, (AttrNumber) copy->columns->natts, "shard", OIDOID,
					   -1, 0);
	if (insert->attributes == NIL)
		copy->problem = reason_make(REASON_STATEMENT, "it has no columns");
}

static Copy *
copy_of(const ModifyTableState *owner)
{
	Copy *copy = roll_find(copies, owner);

	if (copy != NULL)
		return copy;
	copy = roll_add(&copies, owner, CurrentMemoryContext, sizeof(Copy));
	copy->owner = owner;
	copy->table = owner->resultRelInfo->ri_RelationDesc;
	copy->plan =
		changes_of_whole_rows(&(WritePlan){.table = RelationGetRelid(copy->table)});
	copy->is_managed = list_member_oid(catalog_managed_tables(), copy->plan->table);
	copy->chunk = AllocSetContextCreate(CurrentMemoryContext, "join_opt chunk",
										ALLOCSET_DEFAULT_SIZES);
	describe_columns(copy);
	return copy;
}

/* Such a trigger might look for the rows that are still in the chunk. */
static bool
has_insert_trigger(const TriggerDesc *triggers)
{
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (TRIGGER_FOR_INSERT(trigger->tgtype) && !catalog_is_idle_trigger(trigger) &&
			(TRIGGER_FOR_ROW(trigger->tgtype) || TRIGGER_FOR_AFTER(trigger->tgtype)))
			return true;
	}
	return false;
}

static const Reason *
check_shard(const Copy *copy, const ResultRelInfo *target, Worker *worker)
{
	if (copy->problem != NULL)
		return copy->problem;
	if (has_insert_trigger(copy->table->trigdesc) ||
		has_insert_trigger(target->ri_TrigDesc))
		return reason_make(REASON_STATEMENT, "a trigger must run on the coordinator");
	if (catalog_unsteady_check(target->ri_RelationDesc) != NULL)
		return reason_make(REASON_STATEMENT, "a check must run on the coordinator");
	if (list_length(copy->shards) == WRITE_MAX_SHARDS)
		return reason_make(REASON_STATEMENT, "it has more than %d shards",
						   WRITE_MAX_SHARDS);
	handshake_confirm(list_make1(worker));
	return workers_check_writer(worker, &copy->plan->needs);
}

static void
add_shard(Copy *copy, ResultRelInfo *target, Worker worker)
{
	CopyShard *shard = palloc(sizeof(CopyShard));
	Oid table = RelationGetRelid(target->ri_RelationDesc);
	ListCell *cell;

	*shard = (CopyShard){*target->ri_FdwRoutine,
						 target->ri_FdwRoutine,
						 copy,
						 {table},
						 worker,
						 palloc0(sizeof(int64)),
						 palloc(copy->columns->natts * sizeof(int)),
						 linitial(changes_for_shard(copy->plan, table))};
	foreach (cell, copy->shards)
		if (worker_is_same(&((CopyShard *) lfirst(cell))->worker, &worker))
			shard->worker_bytes = ((CopyShard *) lfirst(cell))->worker_bytes;
	for (int i = 0; i < copy->columns->natts - 1; i++)
		shard->positions[i] =
			get_attnum(table, NameStr(TupleDescAttr(copy->columns, i)->attname)) - 1;
	copy->shards = lappend(copy->shards, shard);

	shard->routine.ExecForeignInsert = insert_row;
	shard->routine.ExecForeignBatchInsert = NULL;
	shard->routine.EndForeignInsert = end_insert;
	target->ri_FdwRoutine = &shard->routine;
}

void
copy_rows_begin(ModifyTableState *owner, ResultRelInfo *target, Worker worker)
{
	MemoryContext caller = MemoryContextSwitchTo(owner->ps.state->es_query_cxt);
	Copy *copy = copy_of(owner);
	const Reason *problem = check_shard(copy, target, &worker);

	if (problem == NULL)
		add_shard(copy, target, worker);
	else
		fallback_announce(&(Fallback){RelationGetRelationName(target->ri_RelationDesc),
									  problem, FALLBACK_WRITE});
	MemoryContextSwitchTo(caller);
}
