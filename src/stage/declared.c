/*
 * declared.c
 *	  join_opt.as_declared(value, NULL::type): a shard's column as the coordinator
 *	  declared it.
 *
 * A foreign table's column may have another type than the remote one; postgres_fdw
 * converts through text, and so does this.  In the usual case, where the two agree,
 * the planner replaces the call with the bare column.
 *
 * postgres_fdw prints under the worker's settings, and reads under the coordinator's.
 * But a composite or the like becomes text only to be carried, and is printed as any
 * value in transit is.
 *
 * join_opt.as_stored(value, NULL::type) is the way back, for a value that is written: it
 * is printed as the coordinator would print it, and read as the shard's column.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/supportnodes.h"
#include "parser/parse_func.h"
#include "utils/array.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"
#include "utils/xml.h"

#include "base/compat.h"
#include "base/text_modes.h"
#include "stage/declared.h"
#include "stage/session_modes.h"

PG_FUNCTION_INFO_V1(join_opt_as_declared);
PG_FUNCTION_INFO_V1(join_opt_as_stored);
PG_FUNCTION_INFO_V1(join_opt_as_declared_support);

/* An enum's label is looked up once, for so many of its values. */
#define KNOWN_LABELS 64

typedef struct KnownLabel
{
	Oid value;
	Datum label;
} KnownLabel;

typedef struct Conversion
{
	SessionModes printing;
	SessionModes reading;
	bool carries_money;
	FmgrInfo output;
	FmgrInfo input;
	Oid input_parameter;
	int32 typmod;
	KnownLabel *labels; /* NULL unless it converts an enum to text */
} Conversion;

/* Is it a value that the workers only carry as text, with money somewhere inside? */
static bool
carries_money(Node *value)
{
	Oid type = getBaseType(exprType(value));
	ListCell *cell;

	if (!IsA(value, RowExpr))
		return type != MONEYOID && type != MONEYARRAYOID &&
			   text_modes_type_has_money(type);
	foreach (cell, ((RowExpr *) value)->args)
		if (text_modes_type_has_money(exprType(lfirst(cell))))
			return true;
	return false;
}

static Conversion *
prepare_conversion(FmgrInfo *call, bool is_stored)
{
	Conversion *conversion = MemoryContextAllocZero(call->fn_mcxt, sizeof(Conversion));
	List *arguments;
	Oid function;
	bool is_varlena;

	if (call->fn_expr == NULL || !IsA(call->fn_expr, FuncExpr))
		elog(ERROR, "could not determine the types of a conversion");
	arguments = ((FuncExpr *) call->fn_expr)->args;
	getTypeOutputInfo(get_fn_expr_argtype(call, 0), &function, &is_varlena);
	fmgr_info_cxt(function, &conversion->output, call->fn_mcxt);
	getTypeInputInfo(get_fn_expr_rettype(call), &function, &conversion->input_parameter);
	fmgr_info_cxt(function, &conversion->input, call->fn_mcxt);
	conversion->typmod = exprTypmod(lsecond(arguments));
	conversion->printing = conversion->reading = session_modes_in_force();
	if (is_stored)
	{
		conversion->printing.zone = session_modes_of_coordinator().zone;
		conversion->carries_money = carries_money(lsecond(arguments));
	}
	else
	{
		conversion->reading = session_modes_of_coordinator();
		conversion->carries_money = get_fn_expr_argtype(call, 0) == RECORDOID ||
									carries_money(linitial(arguments));
	}
	conversion->reading.array_nulls = true;
	conversion->reading.xml_option = XMLOPTION_CONTENT;
	if (type_is_enum(get_fn_expr_argtype(call, 0)) &&
		get_fn_expr_rettype(call) == TEXTOID)
		conversion->labels =
			MemoryContextAllocZero(call->fn_mcxt, KNOWN_LABELS * sizeof(KnownLabel));
	return conversion;
}

static Datum
convert_through_text(Conversion *conversion, Datum value)
{
	SessionModes own = session_modes_in_force();
	volatile Datum result;
	int settings;

	settings = conversion->carries_money ? text_modes_set(MODE_MONEY) : 0;
	PG_TRY();
	{
		char *text;

		session_modes_use(&conversion->printing);
		text = OutputFunctionCall(&conversion->output, value);
		session_modes_use(&conversion->reading);
		result = InputFunctionCall(&conversion->input, text, conversion->input_parameter,
								   conversion->typmod);
	}
	PG_FINALLY();
	{
		session_modes_use(&own);
	}
	PG_END_TRY();
	if (conversion->carries_money)
		AtEOXact_GUC(true, settings);
	return result;
}

static Datum
convert(FunctionCallInfo fcinfo, bool is_stored)
{
	Conversion *conversion = fcinfo->flinfo->fn_extra;
	KnownLabel *known;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	if (conversion == NULL)
		conversion = fcinfo->flinfo->fn_extra =
			prepare_conversion(fcinfo->flinfo, is_stored);
	if (conversion->labels == NULL)
		return convert_through_text(conversion, PG_GETARG_DATUM(0));

	/* The OIDs of an enum's values are even, but for some that were added later. */
	known = &conversion->labels[PG_GETARG_OID(0) / 2 % KNOWN_LABELS];
	if (!OidIsValid(known->value))
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		*known = (KnownLabel){PG_GETARG_OID(0),
							  convert_through_text(conversion, PG_GETARG_DATUM(0))};
		MemoryContextSwitchTo(caller);
	}
	return known->value == PG_GETARG_OID(0)
			   ? known->label
			   : convert_through_text(conversion, PG_GETARG_DATUM(0));
}

Datum
join_opt_as_declared(PG_FUNCTION_ARGS)
{
	return convert(fcinfo, false);
}

Datum
join_opt_as_stored(PG_FUNCTION_ARGS)
{
	return convert(fcinfo, true);
}

static Node *
protect_conversions(Node *node, void *unused)
{
	CoerceViaIO *conversion;

	if (node != NULL && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, protect_conversions, NULL, 0);
	node = expression_tree_mutator(node, protect_conversions, NULL);
	if (node == NULL || !IsA(node, CoerceViaIO))
		return node;

	conversion = (CoerceViaIO *) node;
	if (!type_is_array(conversion->resulttype) &&
		!carries_money((Node *) conversion->arg))
		return node;
	return (Node *) makeFuncExpr(
		LookupFuncName(list_make2(makeString("join_opt"), makeString("as_declared")), 2,
					   (Oid[]){ANYELEMENTOID, ANYCOMPATIBLEOID}, false),
		conversion->resulttype,
		list_make2(conversion->arg,
				   makeNullConst(conversion->resulttype, -1, conversion->resultcollid)),
		conversion->resultcollid, InvalidOid, COERCE_EXPLICIT_CALL);
}

/*
 * A stage prints whole rows, and reads arrays of the types that travel as text.  Those
 * casts become calls of as_declared(), unless the session's settings are right for them.
 */
Query *
declared_protect_conversions(Query *stage)
{
	if (Array_nulls && strcmp(locale_monetary, "C") == 0)
		return stage;
	return (Query *) protect_conversions((Node *) stage, NULL);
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
