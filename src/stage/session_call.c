/*
 * session_call.c
 *	  join_opt.in_session(call): a stable call that must see the user's settings.
 *
 * The mark itself is never run.  Before the stage is planned, it becomes
 *
 *	  join_opt._session_call(NULL::internal, template, argument, ...)
 *
 * where the template is the call with a Var for each argument that is no constant.  The
 * arguments are thus computed outside of it, under the stage's own settings, even if they
 * come from a worker's view.
 *
 * A template is trusted, so none may come from anywhere but this file.  Only recent minor
 * releases keep SQL from passing NULL as an internal.  So the call also has an input
 * collation that no SQL can give it.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "utils/builtins.h"

#include "base/compat.h"
#include "base/extension.h"
#include "base/wire.h"
#include "stage/day_memo.h"
#include "stage/session_call.h"
#include "stage/session_modes.h"
#include "stage/zone_compare.h"

#define FIRST_ARGUMENT 2
#define NO_SUCH_COLLATION INTERNALOID

typedef struct Marks
{
	Oid in_session;
	Oid session_call;
	ParamListInfo parameters;
} Marks;

typedef struct SessionCall
{
	SessionModes modes;
	Expr *template;
	ExprState *state; /* made on first use, as simplifying the template may run it */
	ExprContext *context;
	DayMemo *memo; /* NULL unless the result depends on a timestamp's day alone */
} SessionCall;

PG_FUNCTION_INFO_V1(join_opt_in_session);
PG_FUNCTION_INFO_V1(join_opt_session_call);

Datum
join_opt_in_session(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("join_opt.in_session() works only within a stage of a query"));
}

static Node *
take_arguments(Node *node, void *context)
{
	List **arguments = context;

	if (node == NULL || IsA(node, Const))
		return node;
	if (IsA(node, List) || IsA(node, NamedArgExpr))
		return expression_tree_mutator(node, take_arguments, context);
	*arguments = lappend(*arguments, node);
	return (Node *) makeVar(1, (AttrNumber) list_length(*arguments), exprType(node),
							exprTypmod(node), exprCollation(node), 0);
}

static Node *
wrap_call(Node *call, const Marks *marks)
{
	List *arguments = NIL;
	Node *template = expression_tree_mutator(call, take_arguments, &arguments);
	List *leading =
		list_make2(makeNullConst(INTERNALOID, -1, InvalidOid),
				   makeConst(TEXTOID, -1, InvalidOid, -1,
							 CStringGetTextDatum(nodeToString(template)), false, false));

	/* The call may have only constants, but VARIADIC takes one argument at least. */
	if (arguments == NIL)
		arguments = list_make1(makeBoolConst(false, true));
	wire_require(!expression_returns_set(call) &&
				 list_length(arguments) <= FUNC_MAX_ARGS - FIRST_ARGUMENT);
	return (Node *) makeFuncExpr(marks->session_call, exprType(call),
								 list_concat(leading, arguments), exprCollation(call),
								 NO_SUCH_COLLATION, COERCE_EXPLICIT_CALL);
}

/* The parser may have put nodes that run nothing between the mark and its call. */
static Node *
replace_mark(Node *marked, void *context)
{
	const Marks *marks = context;

	switch (nodeTag(marked))
	{
		case T_CollateExpr:
		case T_RelabelType:
			return expression_tree_mutator(marked, replace_mark, context);
		case T_OpExpr:
			return zone_compare_for_indexes((OpExpr *) marked, wrap_call(marked, marks),
											marks->parameters);
		case T_CoerceViaIO:
		case T_DistinctExpr:
		case T_FuncExpr:
		case T_NullIfExpr:
		case T_ScalarArrayOpExpr:
			return wrap_call(marked, marks);
		default:
			return marked;
	}
}

static Node *
replace_marks(Node *node, void *context)
{
	const Marks *marks = context;

	if (node != NULL && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, replace_marks, context, 0);
	node = expression_tree_mutator(node, replace_marks, context);
	if (node == NULL || !IsA(node, FuncExpr) ||
		((FuncExpr *) node)->funcid != marks->in_session)
		return node;
	return replace_mark(linitial(((FuncExpr *) node)->args), context);
}

Query *
session_call_prepare(Query *stage, ParamListInfo parameters)
{
	Marks marks = {extension_function("in_session"), extension_function("_session_call"),
				   parameters};

	return (Query *) replace_marks((Node *) stage, &marks);
}

static SessionCall *
prepare_call(FunctionCallInfo fcinfo)
{
	MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	SessionCall *call = palloc0(sizeof(SessionCall));
	List *arguments = castNode(FuncExpr, fcinfo->flinfo->fn_expr)->args;

	call->modes = session_modes_of_coordinator();
	call->template = stringToNode(text_to_cstring(PG_GETARG_TEXT_PP(1)));
	call->context = CreateStandaloneExprContext();
	call->context->ecxt_scantuple = MakeSingleTupleTableSlot(
		ExecTypeFromExprList(list_copy_tail(arguments, FIRST_ARGUMENT)), &TTSOpsVirtual);
	ExecStoreVirtualTuple(call->context->ecxt_scantuple);
	call->memo = day_memo_create(call->template, call->modes.zone);
	MemoryContextSwitchTo(caller);
	return call;
}

static NullableDatum
evaluate(SessionCall *call, FunctionCallInfo fcinfo)
{
	TupleTableSlot *slot = call->context->ecxt_scantuple;
	NullableDatum result;

	if (call->state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		call->state = ExecInitExpr(expression_planner(call->template), NULL);
		MemoryContextSwitchTo(caller);
	}
	for (int i = FIRST_ARGUMENT; i < PG_NARGS(); i++)
	{
		slot->tts_values[i - FIRST_ARGUMENT] = PG_GETARG_DATUM(i);
		slot->tts_isnull[i - FIRST_ARGUMENT] = PG_ARGISNULL(i);
	}
	result.value = ExecEvalExpr(call->state, call->context, &result.isnull);
	return result;
}

static void
evaluate_in_session(SessionCall *call, FunctionCallInfo fcinfo, NullableDatum *result)
{
	SessionModes own = session_modes_in_force();

	PG_TRY();
	{
		session_modes_use(&call->modes);
		*result = evaluate(call, fcinfo);
	}
	PG_FINALLY();
	{
		session_modes_use(&own);
	}
	PG_END_TRY();
}

Datum
join_opt_session_call(PG_FUNCTION_ARGS)
{
	SessionCall *call = fcinfo->flinfo->fn_extra;
	DayResult *known = NULL;
	NullableDatum result;

	wire_require(PG_GET_COLLATION() == NO_SUCH_COLLATION);
	if (call == NULL)
		call = fcinfo->flinfo->fn_extra = prepare_call(fcinfo);
	if (call->memo != NULL && !PG_ARGISNULL(FIRST_ARGUMENT))
		known = day_memo_find(call->memo, PG_GETARG_INT64(FIRST_ARGUMENT));
	if (known != NULL && known->is_set)
		return known->value;

	evaluate_in_session(call, fcinfo, &result);
	if (known != NULL && !result.isnull)
		day_memo_set(call->memo, known, result.value);
	fcinfo->isnull = result.isnull;
	return result.value;
}
