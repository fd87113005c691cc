/*
 * change.c
 *	  Runs a stage that is an INSERT, an UPDATE or a DELETE on one shard.
 *
 * The statement reads its rows from an exchange, and is otherwise an ordinary one: the
 * shard's privileges, policies, rules, triggers and constraints all apply.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"

#include "base/compat.h"
#include "base/text_modes.h"
#include "stage/bulk.h"
#include "stage/change.h"
#include "stage/session_modes.h"
#include "stage/pin.h"
#include "stage/sink.h"
#include "stage/stage_parameters.h"
#include "stage/stage_planner.h"

typedef struct Execution
{
	const StageRequest *stage;
	ParamListInfo parameters;
	Spool *spool;
	StageReport *report;
	const EState *estate; /* while the rows are being written */
} Execution;

/* Each partition has ctids of its own, so that one ctid would name several rows. */
static void
require_own_ctids(Relation shard)
{
	if (shard->rd_rel->relkind != RELKIND_RELATION ||
		find_inheritance_children(RelationGetRelid(shard), NoLock) != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot update or delete single rows of \"%s\"",
					   RelationGetRelationName(shard)),
				errdetail("It is not a plain table, or it has partitions or children."),
				errhint("Make a foreign table for each table that holds rows."));
}

static bool
deletes_referencing_rows(const Trigger *trigger)
{
	return trigger->tgfoid == F_RI_FKEY_CASCADE_DEL ||
		   trigger->tgfoid == F_RI_FKEY_SETNULL_DEL ||
		   trigger->tgfoid == F_RI_FKEY_SETDEFAULT_DEL;
}

/*
 * A row moves by being deleted here and inserted elsewhere, and that must lose nothing.
 */
static void
require_lossless_move(Relation shard, int moved_columns)
{
	TupleDesc columns = RelationGetDescr(shard);
	const char *loss = NULL;
	int stored_columns = 0;

	for (int i = 0; i < columns->natts; i++)
		stored_columns += !TupleDescAttr(columns, i)->attisdropped &&
						  !TupleDescAttr(columns, i)->attgenerated;
	if (stored_columns > moved_columns)
		loss = "It has columns that the coordinator does not declare.";
	for (int i = 0; shard->trigdesc != NULL && i < shard->trigdesc->numtriggers; i++)
		if (deletes_referencing_rows(&shard->trigdesc->triggers[i]))
			loss = "A foreign key would delete or change the rows that refer to it.";
	if (loss != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot move a row from \"%s\" to another shard",
					   RelationGetRelationName(shard)),
				errdetail_internal("%s", loss),
				errhint("Insert the new row and delete the old one instead."));
}

/* The row that is being written follows those that have been counted. */
static void
name_copied_line(void *argument)
{
	const Execution *execution = argument;
	const Change *change = &execution->stage->change;
	uint64 row = execution->estate->es_processed;
	uint64 line;

	if (change->copied_table == NULL || row >= change->lines.size / sizeof(uint64))
		return;
	memcpy(&line, change->lines.data + row * sizeof(uint64), sizeof(uint64));
	errcontext("COPY %s, line %llu", change->copied_table, (unsigned long long) line);
}

static void
run_query(Execution *execution, Query *query)
{
	const StageRequest *stage = execution->stage;
	bool returns = query->canSetTag && query->returningList != NIL;

	/* A volatile default might look for the rows before its own. */
	bool may_buffer = !contain_volatile_functions_not_nextval((Node *) query);
	PlannedStmt *plan = stage_plan_query(stage, query, execution->parameters);
	ErrorContextCallback frame = {error_context_stack, name_copied_line, execution};
	QueryDesc *running;

	if (returns)
		plan->planTree = sink_make_plan(plan->planTree);
	running = CreateQueryDesc(plan, stage->sql, GetActiveSnapshot(), InvalidSnapshot,
							  None_Receiver, execution->parameters, NULL, 0);
	ExecutorStart(running, 0);
	if (returns)
		sink_attach(running->planstate, stage, execution->spool, execution->report);

	execution->estate = running->estate;
	error_context_stack = &frame;
	if (may_buffer && bulk_is_possible(running->planstate))
		bulk_insert(castNode(ModifyTableState, running->planstate));
	else
		ExecutorRun(running, ForwardScanDirection, 0);
	error_context_stack = frame.previous;

	if (plan->canSetTag)
		execution->report->rows_written = (int64) running->estate->es_processed;
	ExecutorFinish(running);
	ExecutorEnd(running);
	FreeQueryDesc(running);
}

/* One round may bring several changes, and each must see those before it. */
static void
run_command(Execution *execution, Query *query)
{
	PushCopiedSnapshot(GetActiveSnapshot());
	UpdateActiveSnapshotCommandId();
	if (query->commandType == CMD_UTILITY)
		ProcessUtility(linitial(pg_plan_queries(list_make1(query), NULL, 0, NULL)),
					   execution->stage->sql, false, PROCESS_UTILITY_QUERY, NULL, NULL,
					   None_Receiver, NULL);
	else
		run_query(execution, query);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

void
change_execute(const StageRequest *stage, Spool *spool, StageReport *report)
{
	int settings = text_modes_set(MODES_OF_FDW);
	Execution execution = {stage, stage_read_parameters(stage, report), spool, report};
	Query *query = stage_parse(stage, execution.parameters);
	Relation shard =
		table_open(rt_fetch(query->resultRelation, query->rtable)->relid, NoLock);
	ListCell *cell;

	/* The worker's own timeout has covered the wait for the lock, as in other stages. */
	disable_timeout(STATEMENT_TIMEOUT, true);
	session_modes_receive(stage->input_modes);
	if (query->commandType != CMD_INSERT)
		require_own_ctids(shard);
	if (stage->change.pins_reads)
		pin_reads();

	/* The shard's rules may make any number of commands of it. */
	foreach (cell, pg_rewrite_query(query))
		run_command(&execution, lfirst(cell));

	if (stage->change.moved_columns > 0 && report->rows_written > 0)
		require_lossless_move(shard, stage->change.moved_columns);
	table_close(shard, NoLock);
	AtEOXact_GUC(true, settings);
}
