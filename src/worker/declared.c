/*
 * declared.c
 *	  join_opt.as_declared(value, NULL::type): a shard's column as the coordinator
 *	  declared it.
 *
 * A foreign table's column may have another type than the remote one; postgres_fdw
 * converts through text, and so does this.  In the usual case, where the two agree,
 * the planner replaces the call with the bare column.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/supportnodes.h"
#include "utils/lsyscache.h"

#include "compat.h"

PG_FUNCTION_INFO_V1(join_opt_as_declared);
PG_FUNCTION_INFO_V1(join_opt_as_declared_support);

typedef struct Conversion
{
	FmgrInfo output;
	FmgrInfo input;
	Oid input_parameter;
	int32 typmod;
} Conversion;

static Conversion *
prepare_conversion(FmgrInfo *call)
{
	Conversion *conversion = MemoryContextAllocZero(call->fn_mcxt, sizeof(Conversion));
	Oid function;
	bool is_varlena;

	if (call->fn_expr == NULL || !IsA(call->fn_expr, FuncExpr))
		elog(ERROR, "could not determine the types for join_opt.as_declared()");
	getTypeOutputInfo(get_fn_expr_argtype(call, 0), &function, &is_varlena);
	fmgr_info_cxt(function, &conversion->output, call->fn_mcxt);
	getTypeInputInfo(get_fn_expr_rettype(call), &function, &conversion->input_parameter);
	fmgr_info_cxt(function, &conversion->input, call->fn_mcxt);
	conversion->typmod = exprTypmod(lsecond(((FuncExpr *) call->fn_expr)->args));
	return conversion;
}

Datum
join_opt_as_declared(PG_FUNCTION_ARGS)
{
	Conversion *conversion = fcinfo->flinfo->fn_extra;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	if (conversion == NULL)
		conversion = fcinfo->flinfo->fn_extra = prepare_conversion(fcinfo->flinfo);
	return InputFunctionCall(&conversion->input,
							 OutputFunctionCall(&conversion->output, PG_GETARG_DATUM(0)),
							 conversion->input_parameter, conversion->typmod);
}

static bool
is_plain_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

Datum
join_opt_as_declared_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	FuncExpr *call;
	Node *value;
	int32 declared_typmod;
	int32 typmod;
	Oid type;

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);
	call = request->fcall;
	value = linitial(call->args);
	declared_typmod = exprTypmod(lsecond(call->args));
	typmod = exprTypmod(value);
	type = getBaseTypeAndTypmod(exprType(value), &typmod);

	if ((declared_typmod >= 0 && declared_typmod != typmod) ||
		(type != call->funcresulttype &&
		 !(is_plain_text(type) && is_plain_text(call->funcresulttype))))
		PG_RETURN_POINTER(NULL);
	PG_RETURN_POINTER(applyRelabelType(value, call->funcresulttype, typmod,
									   call->funccollid, COERCE_IMPLICIT_CAST, -1,
									   false));
}
