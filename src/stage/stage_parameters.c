/*
 * stage_parameters.c
 *	  Hands a stage's parameters to PostgreSQL's planner and executor.
 *
 * A pending parameter has no value yet.  When a row reaches it, a worker gives up the
 * stage and reports which one it was, so that the coordinator evaluates it and sends the
 * stage again.  In a stage that the coordinator runs itself, it is evaluated on the spot.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "base/text_modes.h"
#include "stage/stage_parameters.h"

typedef struct ParameterSource
{
	const StageRequest *stage;
	StageReport *report;
	MemoryContext context;
} ParameterSource;

bool
stage_has_pending_parameter(const StageRequest *stage)
{
	ListCell *cell;

	foreach (cell, stage->parameters)
		if (((StageParameter *) lfirst(cell))->use == PARAMETER_PENDING)
			return true;
	return false;
}

static void
read_value(ParamExternData *slot, const StageParameter *parameter)
{
	int modes = text_modes_set(MODES_ALL);
	Oid input;
	Oid input_parameter;

	slot->ptype = DatumGetObjectId(
		DirectFunctionCall1(regtypein, CStringGetDatum(parameter->type)));
	wire_require(get_typtype(slot->ptype) != TYPTYPE_PSEUDO);
	getTypeInputInfo(slot->ptype, &input, &input_parameter);
	slot->value = OidInputFunctionCall(input, parameter->value, input_parameter, -1);
	slot->isnull = parameter->value == NULL;
	slot->pflags = parameter->use == PARAMETER_CONSTANT ? PARAM_FLAG_CONST : 0;
	AtEOXact_GUC(true, modes);
}

/* The planner asks speculatively, and takes an invalid type for "not known". */
static ParamExternData *
fetch_parameter(ParamListInfo list, int number, bool is_speculative,
				ParamExternData *workspace)
{
	const ParameterSource *source = list->paramFetchArg;
	const StageRequest *stage = source->stage;
	StageParameter *parameter = list_nth(stage->parameters, number - 1);
	ParamExternData *slot = &list->params[number - 1];

	if (is_speculative &&
		(parameter->use == PARAMETER_OPAQUE || parameter->use == PARAMETER_PENDING))
	{
		*workspace = (ParamExternData){.isnull = true, .ptype = InvalidOid};
		return workspace;
	}
	if (parameter->use == PARAMETER_PENDING)
	{
		MemoryContext caller = MemoryContextSwitchTo(source->context);

		if (stage->evaluate_parameter == NULL)
		{
			source->report->reached_parameter = number;
			elog(ERROR, "a row reached parameter %d, which has no value yet", number);
		}
		*parameter = *stage->evaluate_parameter(stage->owner, number);
		read_value(slot, parameter);
		MemoryContextSwitchTo(caller);
	}
	return slot;
}

bool
stage_parameter_is_pending(ParamListInfo list, int number)
{
	const ParameterSource *source;

	if (list == NULL || list->paramFetch != fetch_parameter)
		return false;
	source = list->paramFetchArg;
	return ((StageParameter *) list_nth(source->stage->parameters, number - 1))->use ==
		   PARAMETER_PENDING;
}

ParamListInfo
stage_read_parameters(const StageRequest *stage, StageReport *report)
{
	ParamListInfo list = makeParamList(list_length(stage->parameters));
	ParameterSource *source = palloc(sizeof(ParameterSource));

	*source = (ParameterSource){stage, report, CurrentMemoryContext};
	list->paramFetch = fetch_parameter;
	list->paramFetchArg = source;
	for (int i = 0; i < list->numParams; i++)
		read_value(&list->params[i], list_nth(stage->parameters, i));
	return list;
}
