/*
 * fold.c
 *	  Any built-in aggregate over the rows of a store, through its own functions.
 *
 * They are called as a window would call them, which every ordinary aggregate allows.
 * The caller has started PostgreSQL's own node too, and that has checked the privileges.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "nodes/execnodes.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/syscache.h"

#include "batch/order/fold.h"
#include "batch/value.h"

struct Fold
{
	const RowStore *store;
	List *arguments;
	FunctionCallInfo transition;
	FunctionCallInfo final; /* or NULL */
	BatchType state_type;
	BatchType result_type;
	NullableDatum initial;

	NullableDatum state;
	bool awaits_first; /* a strict function's state starts as the first value */
	MemoryContext states;
	MemoryContext scratch;
};

static HeapTuple
find_aggregate(Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	return tuple;
}

static Form_pg_aggregate
aggregate_form(Oid function)
{
	return (Form_pg_aggregate) GETSTRUCT(find_aggregate(function));
}

bool
fold_supports(Oid function)
{
	return function < FirstGenbkiObjectId &&
		   aggregate_form(function)->aggkind == AGGKIND_NORMAL;
}

bool
fold_has_inverse(Oid function)
{
	return OidIsValid(aggregate_form(function)->aggminvtransfn);
}

/* All of its arguments start as NULL. */
static FunctionCallInfo
prepare_call(const Fold *fold, Expr *expr)
{
	FuncExpr *call = castNode(FuncExpr, expr);
	int nargs = list_length(call->args);
	FunctionCallInfo info = palloc(SizeForFunctionCallInfo(nargs));
	FmgrInfo *function = palloc(sizeof(FmgrInfo));
	WindowAggState *caller = makeNode(WindowAggState);

	caller->curaggcontext = fold->states;
	fmgr_info(call->funcid, function);
	fmgr_info_set_expr((Node *) call, function);
	InitFunctionCallInfoData(*info, function, nargs, call->inputcollid, (Node *) caller,
							 NULL);
	for (int i = 0; i < nargs; i++)
		info->args[i] = (NullableDatum){0, true};
	return info;
}

static NullableDatum
initial_state(HeapTuple aggregate, Oid type)
{
	NullableDatum state;
	Oid input;
	Oid parameter;

	state.value =
		SysCacheGetAttr(AGGFNOID, aggregate, Anum_pg_aggregate_agginitval, &state.isnull);
	if (state.isnull)
		return state;
	getTypeInputInfo(type, &input, &parameter);
	state.value =
		OidInputFunctionCall(input, TextDatumGetCString(state.value), parameter, -1);
	return state;
}

Fold *
fold_create(const AggregateCall *call, const RowStore *store)
{
	Fold *fold = palloc0(sizeof(Fold));
	HeapTuple tuple = find_aggregate(call->function);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	int count = list_length(call->arguments);
	Oid types[FUNC_MAX_ARGS];
	Oid state_type;
	Expr *expr;

	fold->store = store;
	fold->arguments = call->arguments;
	fold->states = AllocSetContextCreate(CurrentMemoryContext, "batch fold state",
										 ALLOCSET_DEFAULT_SIZES);
	fold->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "batch fold", ALLOCSET_DEFAULT_SIZES);

	for (int i = 0; i < count; i++)
		types[i] = list_nth_node(Var, call->arguments, i)->vartype;
	state_type =
		resolve_aggregate_transtype(call->function, form->aggtranstype, types, count);
	get_typlenbyval(state_type, &fold->state_type.length, &fold->state_type.by_value);
	get_typlenbyval(call->result_type, &fold->result_type.length,
					&fold->result_type.by_value);
	fold->initial = initial_state(tuple, state_type);

	build_aggregate_transfn_expr(types, count, 0, false, state_type, call->collation,
								 form->aggtransfn, InvalidOid, &expr, NULL);
	fold->transition = prepare_call(fold, expr);
	if (OidIsValid(form->aggfinalfn))
	{
		build_aggregate_finalfn_expr(types, form->aggfinalextra ? count + 1 : 1,
									 state_type, call->result_type, call->collation,
									 form->aggfinalfn, &expr);
		fold->final = prepare_call(fold, expr);
	}
	return fold;
}

/* Makes a value the state, copying it unless the old state was changed in place. */
static inline void
set_state(Fold *fold, NullableDatum next)
{
	if (!fold->state_type.by_value && next.value != fold->state.value)
	{
		MemoryContext caller = MemoryContextSwitchTo(fold->states);

		next.value =
			next.isnull ? 0 : datumCopy(next.value, false, fold->state_type.length);
		if (!fold->state.isnull)
			pfree(DatumGetPointer(fold->state.value));
		MemoryContextSwitchTo(caller);
	}
	fold->state = next;
}

void
fold_restart(Fold *fold)
{
	MemoryContextReset(fold->states);
	fold->state = (NullableDatum){0, true};
	fold->awaits_first = fold->initial.isnull;
	if (!fold->initial.isnull)
		set_state(fold, fold->initial);
}

static inline NullableDatum
invoke(FunctionCallInfo call, NullableDatum state)
{
	NullableDatum result = {0, true};

	call->args[0] = state;
	for (int i = 0; call->flinfo->fn_strict && i < call->nargs; i++)
		if (call->args[i].isnull)
			return result;
	call->isnull = false;
	result.value = FunctionCallInvoke(call);
	result.isnull = call->isnull;
	return result;
}

void
fold_add(Fold *fold, uint64 row)
{
	FunctionCallInfo call = fold->transition;
	bool is_strict = call->flinfo->fn_strict;
	MemoryContext caller;

	CHECK_FOR_INTERRUPTS();
	for (int i = 1; i < call->nargs; i++)
	{
		const Var *argument = list_nth(fold->arguments, i - 1);

		call->args[i] = store_value(fold->store, row, argument->varattno - 1);
		if (is_strict && call->args[i].isnull)
			return;
	}

	caller = MemoryContextSwitchTo(fold->scratch);
	set_state(fold, is_strict && fold->awaits_first ? call->args[1]
													: invoke(call, fold->state));
	fold->awaits_first = false;
	batch_release_scratch();
	MemoryContextSwitchTo(caller);
}

NullableDatum
fold_result(Fold *fold)
{
	MemoryContext caller = MemoryContextSwitchTo(fold->scratch);
	NullableDatum result = fold->final ? invoke(fold->final, fold->state) : fold->state;

	MemoryContextSwitchTo(caller);
	if (!result.isnull)
		result.value =
			datumCopy(result.value, fold->result_type.by_value, fold->result_type.length);
	MemoryContextReset(fold->scratch);
	return result;
}
