/*
 * stage.c
 *	  Runs one stage's SELECT, and spools its rows.
 */
#include "postgres.h"

#include "tcop/dest.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "exchange/column.h"
#include "exchange/slices.h"
#include "worker/worker.h"

static ParamListInfo
read_parameters(List *parameters)
{
	ParamListInfo list = makeParamList(list_length(parameters));

	for (int i = 0; i < list->numParams; i++)
	{
		StageParameter *parameter = list_nth(parameters, i);
		ParamExternData *slot = &list->params[i];
		Oid input;
		Oid input_parameter;

		slot->ptype = DatumGetObjectId(
			DirectFunctionCall1(regtypein, CStringGetDatum(parameter->type)));
		wire_require(get_typtype(slot->ptype) != TYPTYPE_PSEUDO);
		getTypeInputInfo(slot->ptype, &input, &input_parameter);
		slot->value = OidInputFunctionCall(input, parameter->value, input_parameter, -1);
		slot->isnull = parameter->value == NULL;

		/* Not as a rule: folding could raise an error in a branch that no row takes. */
		slot->pflags = parameter->is_constant ? PARAM_FLAG_CONST : 0;
	}
	return list;
}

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

void
stage_execute(const StageRequest *stage, Spool *spool, StageReport *report)
{
	int settings = column_set_text_modes();
	ParamListInfo parameters = read_parameters(stage->parameters);
	PlannedStmt *plan = stage_plan(stage, parameters);
	QueryDesc *query;

	/* Other processes could not wait for them. */
	if (plan->parallelModeNeeded)
		pull_await(NULL, 0);
	declared_set_modes(stage->input_modes);
	plan->planTree = sink_make_plan(plan->planTree);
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
	AtEOXact_GUC(true, settings);
}

void
stage_run(const StageRequest *stage, Reply *reply)
{
	Spool *spool = held_create(stage->output.routing.nbuckets, (int64) INLINE_BYTES);

	stage_execute(stage, spool, &reply->stage);
	hold_large_filter(&reply->stage, stage->output.keys.nwriters);
	if (segments_size(whole_spool(spool)) > (int64) INLINE_BYTES)
		reply->spool = held_add(spool);
	else
	{
		reply->stage.blocks = read_whole(spool);
		spool_free(spool);
	}
}

SpoolHandle
stage_merge_slice(const StageInput *input)
{
	Spool *spool = held_create(1, 0);

	slices_merge(held_segments(input), input->rows, spool);
	return held_add(spool);
}
