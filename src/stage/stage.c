/*
 * stage.c
 *	  Runs one stage's SELECT, and spools its rows.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "tcop/dest.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"

#include "base/compat.h"
#include "base/text_modes.h"
#include "base/traits.h"
#include "exchange/slices.h"
#include "stage/change.h"
#include "stage/session_modes.h"
#include "stage/held.h"
#include "stage/pin.h"
#include "stage/pull.h"
#include "stage/report.h"
#include "stage/sink.h"
#include "stage/stage.h"
#include "stage/stage_parameters.h"
#include "stage/stage_planner.h"

/* An output up to this size goes into one file, since a file for each bucket is dear. */
#define ONE_FILE_BYTES (INT64CONST(4) * 1024 * 1024)

static List *
whole_spool(const Spool *spool)
{
	List *segments = NIL;

	for (int i = 0; i < spool->nparts; i++)
		segments = lappend(segments, spool_segment(spool, i));
	return segments;
}

static Bytes
read_whole(const Spool *spool)
{
	List *segments = whole_spool(spool);
	int64 size = segments_size(segments);
	char *data = palloc(size);

	segments_read(segments, 0, data, size);
	return (Bytes){data, (int) size};
}

static void
load_large_filters(const StageRequest *stage)
{
	ListCell *input;
	ListCell *cell;

	foreach (input, stage->filter_inputs)
		foreach (cell, stage->output.keys.filters)
			if (((KeyFilter *) lfirst(cell))->source ==
				((StageInput *) lfirst(input))->step)
				((KeyFilter *) lfirst(cell))->bits = slices_join(
					held_segments(lfirst(input)), ((StageInput *) lfirst(input))->rows);
}

static void
hold_large_filter(StageReport *report, int nwriters)
{
	Bytes *filter = &report->keys.filter;
	Spool *spool;

	if (filter->size <= INLINE_FILTER_BYTES)
		return;
	spool = held_create(slices_count(nwriters), 0);
	slices_write(spool, *filter);
	report->filter = held_add(spool);
	report->filter_size = filter->size;
	filter->size = 0;
}

static bool
reads_more_than_tables(const PlannedStmt *plan)
{
	ListCell *cell;

	foreach (cell, plan->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->relkind == RELKIND_VIEW || rte->relkind == RELKIND_FOREIGN_TABLE)
			return true;
	}
	return false;
}

/* The coordinator has asked about these, but either server may have changed since. */
static void
require_traits(List *traits)
{
	ListCell *cell;

	foreach (cell, traits)
	{
		const StageTrait *trait = lfirst(cell);

		if (strcmp(trait_describe(trait->name), trait->description) != 0)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("a worker no longer agrees with the coordinator on %s",
						   trait->name),
					errhint("Run the statement again, and it will be planned anew."));
	}
}

void
stage_execute(const StageRequest *stage, Spool *spool, StageReport *report)
{
	bool is_on_coordinator = OidIsValid(stage->reader);

	/*
	 * A worker's views and policies must see the settings that postgres_fdw gives them,
	 * and no others.  On the coordinator there are only foreign scans, which parse
	 * values.
	 */
	int settings = text_modes_set(MODES_OF_FDW |
								  (is_on_coordinator ? MODE_ARRAY_NULLS | MODE_XML : 0));
	ParamListInfo parameters = stage_read_parameters(stage, report);
	PlannedStmt *plan;
	QueryDesc *query;

	require_traits(stage->traits);
	session_modes_receive(stage->input_modes);
	plan = stage_plan(stage, parameters);

	/*
	 * Parallel processes read the pulled rows from files, and cannot wait for more to
	 * arrive, as only this process has the connections.  So all rows must be here first.
	 */
	if (plan->parallelModeNeeded)
		pull_await(NULL, 0);

	/*
	 * A worker's statement_timeout is for postgres_fdw's fetches of a few rows each, and
	 * does not bound a query.  It has covered the wait for the locks; from here on the
	 * coordinator's own timeout applies.
	 */
	if (!is_on_coordinator)
		disable_timeout(STATEMENT_TIMEOUT, true);
	plan->planTree = sink_make_plan(plan->planTree);
	report->may_not_repeat = reads_more_than_tables(plan);
	pin_push_snapshot(stage->as_of > 0
						  ? (CommandId) Min(stage->as_of - 1, (int64) InvalidCommandId)
						  : InvalidCommandId);
	query = CreateQueryDesc(plan, stage->sql, GetActiveSnapshot(), InvalidSnapshot,
							None_Receiver, parameters, NULL, 0);
	ExecutorStart(query, 0);
	load_large_filters(stage);
	sink_attach(query->planstate, stage, spool, report);
	ExecutorRun(query, ForwardScanDirection, 0);

	report_plan(query->planstate, report);
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	PopActiveSnapshot();
	AtEOXact_GUC(true, settings);
}

static SpoolHandle
hold_in_one_file(const Spool *spool)
{
	Spool *copy = held_create(1, 0);
	Bytes bytes = read_whole(spool);

	spool_append(copy, 0, bytes.data, bytes.size);
	pfree(unconstify(char *, bytes.data));
	return held_add(copy);
}

void
stage_run(const StageRequest *stage, Reply *reply)
{
	Spool *spool = held_create(stage->output.routing.nbuckets,
							   Min(work_mem * INT64CONST(1024), ONE_FILE_BYTES));

	(stage->is_change ? change_execute : stage_execute)(stage, spool, &reply->stage);
	hold_large_filter(&reply->stage, stage->output.keys.nwriters);
	if (segments_size(whole_spool(spool)) <= (int64) INLINE_BYTES)
		reply->stage.blocks = read_whole(spool);
	else if (spool->prefix == NULL)
	{
		reply->spool = hold_in_one_file(spool);
		reply->stage.is_one_file = true;
	}
	else
	{
		reply->spool = held_add(spool);
		return;
	}
	spool_free(spool);
}

SpoolHandle
stage_merge_slice(const StageInput *input)
{
	Spool *spool = held_create(1, 0);

	slices_merge(held_segments(input), input->rows, spool);
	return held_add(spool);
}
