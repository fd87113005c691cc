/*
 * call.c
 *	  What a call reads besides its arguments.
 *
 * "Immutable" promises the same result on one server, and even there PostgreSQL bends the
 * word for a few built-ins.  Between servers, the default collation, the encoding, the
 * operator classes, the time zone data and the version can all differ too.
 *
 * test_builtins.py runs every built-in on workers that differ in these ways, and fails
 * for one that this file ought to know of.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/extension.h"
#include "deparse/builtin.h"
#include "deparse/call.h"
#include "deparse/session.h"
#include "deparse/version.h"
#include "exchange/column.h"

/* On a worker, a call under the user's settings gets two more. */
#define MAX_ARGUMENTS (FUNC_MAX_ARGS - 2)

typedef struct CallCheck
{
	List *arguments;
	Needs *needs;
	bool *in_session;
	const Reason *problem;
} CallCheck;

static List *
arguments_of(Node *call)
{
	switch (nodeTag(call))
	{
		case T_FuncExpr:
			return ((FuncExpr *) call)->args;
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			return ((OpExpr *) call)->args;
		case T_ScalarArrayOpExpr:
			return ((ScalarArrayOpExpr *) call)->args;
		case T_MinMaxExpr:
			return ((MinMaxExpr *) call)->args;
		case T_WindowFunc:
			return ((WindowFunc *) call)->args;
		case T_CoerceViaIO:
			return list_make1(((CoerceViaIO *) call)->arg);
		default:
			return list_concat(list_copy(castNode(Aggref, call)->aggdirectargs),
							   get_tlist_exprs(((Aggref *) call)->args, true));
	}
}

bool
type_prints_alike(Oid type)
{
	return TypeCategory(type) == TYPCATEGORY_STRING || type == BOOLOID ||
		   type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID ||
		   type == UUIDOID || type == JSONOID || type == JSONBOID;
}

/*
 * UTC means the same everywhere.  Any other name of a zone may be one of the session's
 * abbreviations, or have other rules in the worker's time zone data.
 */
static bool
is_utc(Node *zone)
{
	const char *name = session_constant_text(zone);

	return name != NULL &&
		   (pg_strcasecmp(name, "UTC") == 0 || pg_strcasecmp(name, "GMT") == 0 ||
			pg_strcasecmp(name, "Etc/UTC") == 0);
}

/*
 * Might this jsonpath call a method for dates or times?  Those read time zones.  A key
 * named "date" does not match, since jsonpath prints keys in quotes.
 */
static bool
may_parse_times(Node *path)
{
	const char *text = session_constant_text(path);

	return text == NULL || strstr(text, ".date") != NULL || strstr(text, ".time") != NULL;
}

/* An aggregate is marked immutable whatever the functions that it is made of are. */
static bool
has_mutable_part(Oid function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
	bool found = false;

	if (HeapTupleIsValid(tuple))
	{
		Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
		Oid parts[] = {form->aggtransfn,  form->aggfinalfn,		form->aggcombinefn,
					   form->aggmtransfn, form->aggminvtransfn, form->aggmfinalfn};

		for (size_t i = 0; i < lengthof(parts); i++)
			found |=
				OidIsValid(parts[i]) && func_volatile(parts[i]) != PROVOLATILE_IMMUTABLE;
		ReleaseSysCache(tuple);
	}
	return found;
}

static bool
reads_setting(Oid function, const Builtin *builtin, List *arguments)
{
	bool prints = has_mutable_part(function);
	ListCell *cell;

	if (builtin->reads_setting || (prints && !is_built_in(function)))
		return true;
	foreach (cell, arguments)
	{
		Oid type = getBaseType(exprType(lfirst(cell)));

		/* The built-in aggregates with a mutable part only print their arguments. */
		if ((prints && !type_prints_alike(type)) ||
			(type == JSONPATHOID && may_parse_times(lfirst(cell))))
			return true;
	}
	return false;
}

/* Checks a call that may look up how its arguments, or their elements, are compared. */
static const Reason *
check_compared_types(List *arguments, bool may_order, Needs *needs)
{
	ListCell *cell;

	foreach (cell, arguments)
	{
		Oid type = exprType(lfirst(cell));

		if (type_has_local_operator_class(type))
			return reason_make(REASON_UNFIT_EXPRESSION,
							   "type %s has an operator class that is not built in",
							   format_type_be(type_of_elements(type)));
		if (may_order && type_of_elements(type) == JSONBOID)
			needs->same_collation = true;
	}
	return NULL;
}

static void
note_encoding(List *arguments, Needs *needs)
{
	ListCell *cell;

	foreach (cell, arguments)
		if (!column_ignores_encoding(type_on_worker(exprType(lfirst(cell)))))
			needs->same_encoding = true;
}

/*
 * shard_of() is marked stable only so that no planner evaluates it ahead of its row,
 * which could raise an error.
 */
static bool
is_immutable(Oid function)
{
	return func_volatile(function) == PROVOLATILE_IMMUTABLE ||
		   (!is_built_in(function) && function == extension_function("shard_of"));
}

/* These are marked stable for what they print, which reads_setting() looks at. */
static bool
is_json_aggregate(Oid function)
{
	return function == F_JSON_AGG || function == F_JSONB_AGG ||
		   function == F_JSON_OBJECT_AGG;
}

static bool
names_other_zone(const Builtin *builtin, List *arguments)
{
	return builtin->zone_argument >= 0 &&
		   !is_utc(list_nth(arguments, builtin->zone_argument));
}

static const Reason *
check_function(Oid function, const CallCheck *check)
{
	const Builtin *builtin = builtin_facts(function);
	Needs *needs = check->needs;

	if (!object_is_shippable(ProcedureRelationId, function, needs))
		return reason_make(REASON_USER_FUNCTION, "function %s is not built in",
						   format_procedure(function));
	if (!is_immutable(function) && !builtin->reads_session &&
		!is_json_aggregate(function))
		return reason_make(REASON_MUTABLE_FUNCTION, "function %s is not immutable",
						   format_procedure(function));
	if (reads_setting(function, builtin, check->arguments))
		return reason_make(
			REASON_UNFIT_FUNCTION,
			"function %s depends on the settings or catalogs of its server",
			format_procedure(function));
	if (builtin->reads_session || names_other_zone(builtin, check->arguments))
	{
		if (check->in_session == NULL || list_length(check->arguments) > MAX_ARGUMENTS)
			return reason_make(REASON_UNFIT_FUNCTION,
							   "function %s depends on the session's settings",
							   format_procedure(function));
		*check->in_session = true;
		session_note_call(function, check->arguments, needs);
	}
	if (builtin->outruns_input)
		return reason_make(REASON_UNFIT_FUNCTION,
						   "the results of function %s cannot always be moved",
						   format_procedure(function));

	needs->same_collation |= builtin->reads_default_collation;
	if (!builtin->ignores_encoding)
		note_encoding(check->arguments, needs);
	if (is_built_in(function))
		version_note_call(function, check->arguments, needs);
	return builtin->is_polymorphic
			   ? check_compared_types(check->arguments, !builtin->ignores_collation,
									  needs)
			   : NULL;
}

static bool
finds_problem(Oid function, void *context)
{
	CallCheck *check = context;

	check->problem = check_function(function, check);
	return check->problem != NULL;
}

/* Checks an aggregate's DISTINCT and ORDER BY.  translate.c sees to their collation. */
static const Reason *
check_sorted_input(Aggref *aggregate, Needs *needs)
{
	List *clauses = list_concat_copy(aggregate->aggorder, aggregate->aggdistinct);
	ListCell *cell;

	foreach (cell, clauses)
	{
		SortGroupClause *clause = lfirst(cell);
		Oid type = exprType(get_sortgroupclause_expr(clause, aggregate->args));

		if (type_has_local_operator_class(type) ||
			!object_is_shippable(OperatorRelationId, clause->sortop, needs) ||
			!operator_is_comparison(clause->sortop, needs))
			return reason_make(REASON_UNFIT_EXPRESSION,
							   "an aggregate sorts type %s in a way that is not built in",
							   format_type_be(type));
		if (type_of_elements(type) == JSONBOID &&
			!call_ignores_collation((Node *) aggregate))
			needs->same_collation = true;
	}
	return NULL;
}

/*
 * Some output functions count as immutable although a setting changes their text.  Those
 * of the built-in types that the workers compute with read nothing but settings.
 */
static const Reason *
check_conversion(CoerceViaIO *conversion, CallCheck *check)
{
	Oid source = getBaseType(exprType((Node *) conversion->arg));
	Oid target = conversion->resulttype;
	Oid input;
	Oid output;
	bool is_varlena;

	if (type_prints_alike(source) &&
		!check_functions_in_node((Node *) conversion, finds_problem, check))
		return NULL;
	if (check->in_session == NULL || type_class(source) != TYPE_NATIVE ||
		type_class(target) != TYPE_NATIVE)
		return check->problem != NULL
				   ? check->problem
				   : reason_make(REASON_UNFIT_EXPRESSION,
								 "the text of type %s may depend on settings",
								 format_type_be(source));

	getTypeInputInfo(target, &input, &output);
	getTypeOutputInfo(source, &output, &is_varlena);
	version_note_call(input, NIL, check->needs);
	version_note_call(output, NIL, check->needs);
	check->needs->same_encoding = true;
	check->needs->same_collation |=
		type_of_elements(target) == TSVECTOROID || type_of_elements(target) == TSQUERYOID;
	*check->in_session = true;
	session_note_conversion(source, target, check->needs);
	return NULL;
}

const Reason *
call_check(Node *call, Needs *needs, bool *in_session)
{
	CallCheck check = {arguments_of(call), needs, in_session};

	if (IsA(call, CoerceViaIO))
		return check_conversion((CoerceViaIO *) call, &check);
	if (IsA(call, MinMaxExpr))
	{
		note_encoding(check.arguments, needs);
		return check_compared_types(check.arguments, true, needs);
	}
	if (check_functions_in_node(call, finds_problem, &check))
		return check.problem;
	return IsA(call, Aggref) ? check_sorted_input((Aggref *) call, needs) : NULL;
}

/* How long a day or a month is depends on the time zone, but an hour is an hour. */
static bool
is_fixed_duration(Node *offset)
{
	Const *constant = (Const *) offset;

	return IsA(offset, Const) && constant->consttype == INTERVALOID &&
		   !constant->constisnull &&
		   DatumGetIntervalP(constant->constvalue)->month == 0 &&
		   DatumGetIntervalP(constant->constvalue)->day == 0;
}

static bool
bound_is_shippable(Oid in_range, Node *offset, Needs *needs)
{
	if (!OidIsValid(in_range))
		return true;
	version_note_call(in_range, NIL, needs);
	return is_built_in(in_range) && (func_volatile(in_range) == PROVOLATILE_IMMUTABLE ||
									 is_fixed_duration(offset));
}

bool
call_frame_is_shippable(const WindowClause *window, Needs *needs)
{
	return bound_is_shippable(window->startInRangeFunc, window->startOffset, needs) &&
		   bound_is_shippable(window->endInRangeFunc, window->endOffset, needs);
}

static bool
depends_on_collation(Oid function, void *unused)
{
	return !builtin_facts(function)->ignores_collation;
}

bool
call_ignores_collation(Node *call)
{
	return !IsA(call, MinMaxExpr) &&
		   !(IsA(call, Aggref) && ((Aggref *) call)->aggorder != NIL) &&
		   !check_functions_in_node(call, depends_on_collation, NULL);
}

static bool
has_collated_call(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (OidIsValid(exprInputCollation(node)) && !call_ignores_collation(node))
		return true;
	return expression_tree_walker(node, has_collated_call, NULL);
}

bool
expr_depends_on_collation(Node *expr)
{
	return has_collated_call(expr, NULL);
}
