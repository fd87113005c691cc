/*
 * translate.c
 *	  Decides on each node of an expression, and rewrites it for the workers.
 *
 * call.c says which calls may be shipped.  Whatever depends on no row is evaluated by
 * the coordinator, under the session's own settings, and becomes a parameter.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "base/compat.h"
#include "base/extension.h"
#include "deparse/builtin.h"
#include "deparse/call.h"
#include "deparse/collate.h"
#include "deparse/enums.h"
#include "deparse/session.h"
#include "deparse/translate.h"
#include "deparse/version.h"
#include "exchange/column.h"

static Node *translate_node(Node *node, void *context);

Node *
translate_refuse(Translator *translator, Node *node, const Reason *problem)
{
	if (translator->problem == NULL)
		translator->problem = problem;
	return node;
}

static Node *
refuse_operator(Translator *translator, Node *node, Oid opno)
{
	return translate_refuse(translator, node,
							reason_make(REASON_USER_OPERATOR,
										"operator %s is not built in",
										format_operator(opno)));
}

static Node *
refuse_type(Translator *translator, Node *node)
{
	return translate_refuse(translator, node,
							reason_make(REASON_UNFIT_EXPRESSION,
										"type %s cannot be used on the workers",
										format_type_be(exprType(node))));
}

static bool
depends_on_row(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, Aggref) ||
		IsA(node, GroupingFunc) || IsA(node, WindowFunc) || IsA(node, SubPlan) ||
		IsA(node, AlternativeSubPlan))
		return true;
	return expression_tree_walker(node, depends_on_row, NULL);
}

bool
expr_is_row_independent(Node *expr)
{
	return !depends_on_row(expr, NULL) && !contain_volatile_functions(expr) &&
		   !expression_returns_set(expr);
}

/* The planner can fold a cast of "char" into such a constant, which no worker reads. */
static bool
is_broken_string(const Const *constant)
{
	const char *string;

	if (constant->constisnull || constant->constlen != -1 ||
		TypeCategory(constant->consttype) != TYPCATEGORY_STRING)
		return false;
	string = TextDatumGetCString(constant->constvalue);
	return !pg_verifymbstr(string, (int) strlen(string), true);
}

Node *
expr_converted_as_text(Node *value, Oid type)
{
	CoerceViaIO *conversion = makeNode(CoerceViaIO);

	conversion->arg = (Expr *) value;
	conversion->resulttype = type;
	conversion->resultcollid = get_typcollation(type);
	conversion->coerceformat = COERCE_EXPLICIT_CAST;
	conversion->location = -1;
	return (Node *) conversion;
}

Node *
expr_as_text(Node *expr)
{
	return expr_converted_as_text(expr, TEXTOID);
}

Expr *
expr_as_key(Expr *expr)
{
	if (type_class(exprType((Node *) expr)) != TYPE_ENUM)
		return expr;
	return (Expr *) expr_as_text((Node *) expr);
}

/*
 * The key is marked by a RelabelType with COERCE_SQL_SYNTAX, which the parser never
 * makes.
 */
Node *
expr_as_routing_key(Node *expr)
{
	if (type_class(exprType(expr)) != TYPE_EXTENSION)
		return expr;
	return (Node *) makeRelabelType((Expr *) expr, getBaseType(exprType(expr)), -1,
									exprCollation(expr), COERCE_SQL_SYNTAX);
}

static bool
is_routing_key(Node *expr)
{
	return IsA(expr, RelabelType) &&
		   ((RelabelType *) expr)->relabelformat == COERCE_SQL_SYNTAX;
}

Oid
expr_type_on_worker(Node *expr)
{
	return is_routing_key(expr) ? exprType(expr) : type_on_worker(exprType(expr));
}

static Node *
make_parameter(Translator *translator, Node *expr)
{
	Param *parameter = makeNode(Param);
	ListCell *cell;

	version_note_arrival(expr, &translator->needs);
	translator->parameters = list_append_unique(translator->parameters, expr);
	foreach (cell, translator->parameters)
		if (equal(lfirst(cell), expr))
			parameter->paramid = foreach_current_index(cell) + 1;
	parameter->paramkind = PARAM_EXTERN;
	parameter->paramtype = type_on_worker(exprType(expr));
	parameter->paramtypmod = -1;
	parameter->paramcollid = get_typcollation(parameter->paramtype);
	parameter->location = -1;
	return (Node *) parameter;
}

/*
 * Translates a column, a constant, or an expression that becomes a parameter, to its
 * type on the workers.  Returns NULL for anything else.
 */
static Node *
translate_leaf(Translator *translator, Node *node)
{
	Oid type = type_on_worker(exprType(node));
	Var *column = translator->resolve(node, translator->inputs);

	if (column != NULL)
	{
		column->vartype = translator->as_stock ? exprType(node) : type;
		column->varcollid = get_typcollation(column->vartype);
		return (Node *) column;
	}
	if (IsA(node, Const) && type_class(exprType(node)) == TYPE_NATIVE)
	{
		Const *constant = copyObject((Const *) node);

		if (is_broken_string(constant))
			return translate_refuse(translator, node,
									reason_make(REASON_UNFIT_EXPRESSION,
												"a string is not valid in its encoding"));
		version_note_constant(constant, &translator->needs);
		constant->consttype = type;
		constant->constcollid = get_typcollation(type);
		return (Node *) constant;
	}
	if (expr_is_row_independent(node))
		return make_parameter(translator, node);
	return NULL;
}

static void
note_type(Translator *translator, Oid type)
{
	if (!translator->as_stock && !column_ignores_encoding(type))
		translator->needs.same_encoding = true;
	version_note_type(type, &translator->needs);
}

/* Is the type one that the workers compute with? */
static bool
use_type(Translator *translator, Oid type)
{
	TypeClass class = type_class(type);

	note_type(translator, type_on_worker(type));
	return class == TYPE_NATIVE ||
		   (class == TYPE_EXTENSION &&
			object_is_shippable(TypeRelationId, getBaseType(type), &translator->needs));
}

/* Is the SQL for a stage of ours that reads, so that it may ask anything of a worker? */
static bool
is_for_reading_stage(const Translator *translator)
{
	return !translator->as_stock && !translator->is_change;
}

static Node *
translate_arguments(Translator *translator, Node *node)
{
	return expression_tree_mutator(node, translate_node, translator);
}

/*
 * A function that takes any type prints it.  A bare literal or an enum prints as its text
 * does, unless somebody has given the enum a cast to JSON.
 */
static Node *
as_printed(Node *node, void *unused)
{
	Oid cast;

	if (node == NULL || IsA(node, List))
		return expression_tree_mutator(node, as_printed, NULL);
	if (IsA(node, Const) && exprType(node) == UNKNOWNOID)
		return ((Const *) node)->constisnull
				   ? (Node *) makeNullConst(TEXTOID, -1, DEFAULT_COLLATION_OID)
				   : (Node *) makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1,
										CStringGetTextDatum(session_constant_text(node)),
										false, false);
	if (type_class(exprType(node)) == TYPE_ENUM &&
		find_coercion_pathway(JSONOID, exprType(node), COERCION_EXPLICIT, &cast) !=
			COERCION_PATH_FUNC)
		return expr_as_text(node);
	return node;
}

static Node *
mark_in_session(Node *call)
{
	return (Node *) makeFuncExpr(extension_function("in_session"), exprType(call),
								 list_make1(call), exprCollation(call), InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

static Node *
translate_call(Translator *translator, Node *call)
{
	bool in_session = false;
	const Reason *problem;

	if (IsA(call, FuncExpr) && builtin_facts(((FuncExpr *) call)->funcid)->reads_session)
		call = expression_tree_mutator(call, as_printed, NULL);
	problem = call_check(call, &translator->needs,
						 is_for_reading_stage(translator) ? &in_session : NULL);
	if (problem != NULL || translator->problem != NULL)
		return translate_refuse(translator, call, problem);
	call = translate_arguments(translator, call);

	/*
	 * An assignment to varchar(n) or the like refuses a long value, as its third argument
	 * says.  Printed as a cast, it would cut the value short instead.
	 */
	if (IsA(call, FuncExpr) && ((FuncExpr *) call)->funcformat == COERCE_IMPLICIT_CAST &&
		list_length(((FuncExpr *) call)->args) == 3)
		((FuncExpr *) call)->funcformat = COERCE_EXPLICIT_CALL;

	/*
	 * Without a collation of its own, a call that only prints its arguments needs none.
	 */
	if (!IsA(call, CoerceViaIO) && (OidIsValid(exprInputCollation(call)) || !in_session))
		call = collate_call(translator, call);
	return in_session ? mark_in_session(call) : call;
}

/*
 * postgres_fdw leaves a string that is compared with a column untyped, so that a
 * remote enum can be declared as text.
 */
static void
untype_literal(Node *column, Node *operand)
{
	Const *literal = (Const *) operand;
	Oid output;
	bool is_varlena;
	int modes;

	if (!IsA(column, Var) || !IsA(literal, Const) || literal->constisnull ||
		literal->consttype != exprType(column) ||
		TypeCategory(literal->consttype) == TYPCATEGORY_NUMERIC)
		return;
	getTypeOutputInfo(literal->consttype, &output, &is_varlena);
	modes = column_set_text_modes();
	*literal =
		*makeConst(UNKNOWNOID, -1, InvalidOid, -2,
				   CStringGetDatum(OidOutputFunctionCall(output, literal->constvalue)),
				   false, false);
	AtEOXact_GUC(true, modes);
}

/* Translates an OpExpr, a DistinctExpr or a NullIfExpr, which share one struct. */
static Node *
translate_operator(Translator *translator, OpExpr *call)
{
	Oid function = get_opcode(call->opno);
	Needs *needs = &translator->needs;
	Node *by_rank =
		is_for_reading_stage(translator) ? enum_comparison_by_rank(call) : NULL;

	if (by_rank != NULL)
		return translate_operand(translator, by_rank);
	if (function == F_ENUM_EQ || function == F_ENUM_NE)
	{
		call = copyObject(call);
		call->opno =
			function == F_ENUM_EQ ? TextEqualOperator : get_negator(TextEqualOperator);
		call->args = list_make2(translate_value(translator, linitial(call->args)),
								translate_value(translator, lsecond(call->args)));
		return (Node *) call;
	}

	/*
	 * IS DISTINCT FROM and NULLIF cannot name their operator's schema in SQL, so they
	 * are shipped only with a built-in operator.
	 */
	if (!IsA(call, OpExpr) ? !is_built_in(call->opno)
						   : !object_is_shippable(OperatorRelationId, call->opno, needs))
		return refuse_operator(translator, (Node *) call, call->opno);

	call = (OpExpr *) translate_call(translator, (Node *) call);
	if (translator->as_stock && IsA(call, OpExpr) && list_length(call->args) == 2 &&
		translator->problem == NULL)
	{
		untype_literal(linitial(call->args), lsecond(call->args));
		untype_literal(lsecond(call->args), linitial(call->args));
	}
	return (Node *) call;
}

static Node *
translate_array_operator(Translator *translator, ScalarArrayOpExpr *call)
{
	Oid function = get_opcode(call->opno);

	if ((function == F_ENUM_EQ || function == F_ENUM_NE) &&
		expr_is_row_independent(lsecond(call->args)))
	{
		Node *labels = translate_value(translator, lsecond(call->args));

		call = copyObject(call);
		call->opno =
			function == F_ENUM_EQ ? TextEqualOperator : get_negator(TextEqualOperator);
		call->args = list_make2(translate_value(translator, linitial(call->args)),
								expr_converted_as_text(labels, TEXTARRAYOID));
		return (Node *) call;
	}
	if (!object_is_shippable(OperatorRelationId, call->opno, &translator->needs))
		return refuse_operator(translator, (Node *) call, call->opno);
	return translate_call(translator, (Node *) call);
}

static Node *
substitute_case_value(Node *node, void *value)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, CaseTestExpr))
		return value;

	/* A CaseTestExpr within one of these belongs to it, and not to the CASE around it. */
	if (IsA(node, CaseExpr) || IsA(node, ArrayCoerceExpr))
		return node;
	return expression_tree_mutator(node, substitute_case_value, value);
}

/* Spells out CASE x WHEN y, whose comparisons may no longer fit that form. */
static Node *
translate_case(Translator *translator, CaseExpr *original)
{
	CaseExpr *expr = copyObject(original);
	ListCell *cell;

	foreach (cell, expr->args)
	{
		CaseWhen *when = lfirst(cell);
		Node *test = (Node *) when->expr;

		if (expr->arg != NULL)
			test = substitute_case_value(test, expr->arg);
		when->expr = (Expr *) translate_node(test, translator);
		when->result = (Expr *) translate_node((Node *) when->result, translator);
	}
	expr->defresult = (Expr *) translate_node((Node *) expr->defresult, translator);
	expr->arg = NULL;
	return (Node *) expr;
}

static Node *
translate_text_conversion(Translator *translator, CoerceViaIO *conversion)
{
	Oid source = getBaseType(exprType((Node *) conversion->arg));

	if (type_class(source) == TYPE_ENUM && conversion->resulttype == TEXTOID)
		return translate_value(translator, (Node *) conversion->arg);
	return translate_call(translator, (Node *) conversion);
}

/*
 * An aggregate's ORDER BY may have another collation than its arguments.  We can name
 * only one collation for a call, so they must all agree.
 */
static Node *
translate_sorting_aggregate(Translator *translator, Aggref *aggregate)
{
	ListCell *cell;

	foreach (cell, aggregate->args)
	{
		Oid collation = exprCollation((Node *) lfirst_node(TargetEntry, cell)->expr);

		if (!OidIsValid(aggregate->inputcollid))
			aggregate->inputcollid = collation;
		if (OidIsValid(collation) && collation != aggregate->inputcollid)
			return translate_refuse(
				translator, (Node *) aggregate,
				reason_make(REASON_UNFIT_EXPRESSION, "an aggregate mixes collations"));
	}
	return translate_call(translator, (Node *) aggregate);
}

/*
 * A worker's planner may turn min() or max() into a search for one row, and then computes
 * an argument that reads no row even if there is none.  Any FILTER keeps it from that.
 */
static void
keep_argument_for_rows(Aggref *aggregate)
{
	Node *argument = list_length(aggregate->args) == 1
						 ? (Node *) linitial_node(TargetEntry, aggregate->args)->expr
						 : NULL;

	if (aggregate->aggfilter == NULL && argument != NULL && !IsA(argument, Const) &&
		expr_is_row_independent(argument))
		aggregate->aggfilter = (Expr *) makeBoolConst(true, false);
}

static Node *
translate_aggregate(Translator *translator, Aggref *original)
{
	Aggref *aggregate = copyObject(original);
	TargetEntry *argument;

	keep_argument_for_rows(aggregate);
	if (aggregate->aggdistinct != NIL || aggregate->aggorder != NIL)
		return translate_sorting_aggregate(translator, aggregate);
	if (aggregate->aggfnoid != F_COUNT_ANY)
		return translate_call(translator, (Node *) aggregate);

	argument = linitial(aggregate->args);
	argument->expr = (Expr *) translate_value(translator, (Node *) argument->expr);
	aggregate->aggfilter =
		(Expr *) translate_node((Node *) aggregate->aggfilter, translator);
	return (Node *) aggregate;
}

static Node *
translate_grouping(Translator *translator, GroupingFunc *original)
{
	GroupingFunc *grouping = copyObject(original);
	ListCell *cell;

	foreach (cell, grouping->args)
		lfirst(cell) = translate_value(translator, lfirst(cell));
	return (Node *) grouping;
}

static Node *
translate_null_test(Translator *translator, NullTest *original)
{
	NullTest *test = copyObject(original);

	if (test->argisrow)
		return refuse_type(translator, (Node *) test->arg);
	test->arg = (Expr *) (translator->as_stock ? translate_operand : translate_value)(
		translator, (Node *) test->arg);
	return (Node *) test;
}

/* Translates a node that translate_leaf() did not take. */
static Node *
translate_branch(Translator *translator, Node *node)
{
	if (!use_type(translator, exprType(node)) ||
		getBaseType(exprType(node)) != exprType(node))
		return refuse_type(translator, node);

	switch (nodeTag(node))
	{
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			return translate_operator(translator, (OpExpr *) node);
		case T_ScalarArrayOpExpr:
			return translate_array_operator(translator, (ScalarArrayOpExpr *) node);
		case T_FuncExpr:
			if (((FuncExpr *) node)->funcretset)
				return translate_refuse(
					translator, node,
					reason_make(REASON_UNFIT_FUNCTION, "a function returns a set"));
			return translate_call(translator, node);
		case T_MinMaxExpr:
			return translate_call(translator, node);
		case T_Aggref:
			return translate_aggregate(translator, (Aggref *) node);
		case T_GroupingFunc:
			return translate_grouping(translator, (GroupingFunc *) node);
		case T_WindowFunc:
			if (type_class(exprType(node)) != TYPE_NATIVE)
				return refuse_type(translator, node);
			return translate_call(translator,
								  compat_without_run_condition((WindowFunc *) node));
		case T_CaseExpr:
			return translate_case(translator, (CaseExpr *) node);
		case T_CoerceViaIO:
			return translate_text_conversion(translator, (CoerceViaIO *) node);
		case T_NullTest:
			return translate_null_test(translator, (NullTest *) node);
		case T_SubscriptingRef:
			if (((SubscriptingRef *) node)->refassgnexpr != NULL)
				break;
			version_note_subscript(((SubscriptingRef *) node)->refcontainertype,
								   &translator->needs);
			return translate_arguments(translator, node);
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CoalesceExpr:
		case T_RelabelType:
			return translate_arguments(translator, node);
		case T_Var:
			return translate_refuse(
				translator, node,
				reason_make(REASON_UNFIT_EXPRESSION,
							"it reads a system column or an outer row"));
		case T_SubPlan:
		case T_AlternativeSubPlan:
			return translate_refuse(
				translator, node,
				reason_make(REASON_UNFIT_EXPRESSION,
							"it holds a subquery that runs for some rows only"));
		default:
			break;
	}
	return translate_refuse(
		translator, node,
		reason_make(REASON_UNFIT_EXPRESSION,
					"it holds a kind of expression that is not shipped"));
}

/* Below the place where it is a column, a placeholder is just its expression. */
static Node *
unwrap_placeholders(Translator *translator, Node *node)
{
	while (IsA(node, PlaceHolderVar) &&
		   translator->resolve(node, translator->inputs) == NULL)
		node = (Node *) ((PlaceHolderVar *) node)->phexpr;
	return node;
}

Node *
translate_operand(Translator *translator, Node *expr)
{
	Oid type = getBaseType(exprType(expr));
	Node *leaf;

	check_stack_depth();
	expr = unwrap_placeholders(translator, expr);
	leaf = translate_leaf(translator, expr);
	if (leaf == NULL)
		return translate_branch(translator, expr);
	if (!use_type(translator, type))
		return refuse_type(translator, expr);
	return exprType(leaf) == type ? leaf : expr_converted_as_text(leaf, type);
}

Var *
translate_own_column(Node *expr, void *unused)
{
	return IsA(expr, Var) ? copyObject((Var *) expr) : NULL;
}

/* There SQL has no room for a mark or a COLLATE clause around the call. */
Node *
translate_table_function(Translator *translator, FuncExpr *call)
{
	Node *result = translate_call(translator, (Node *) call);

	if (IsA(result, FuncExpr) && ((FuncExpr *) result)->funcid == call->funcid)
		return result;
	return translate_refuse(
		translator, result,
		reason_make(REASON_UNFIT_FUNCTION,
					"function %s depends on the session's settings or a collation",
					format_procedure(call->funcid)));
}

static Node *
as_label(Node *node, void *unused)
{
	if (node == NULL || IsA(node, List))
		return expression_tree_mutator(node, as_label, NULL);
	return expr_as_text(node);
}

/* Restates an expression that picks one of several enum values to pick its label. */
static Node *
choice_of_labels(Node *expr)
{
	ListCell *cell;

	if (IsA(expr, CoalesceExpr))
	{
		expr = expression_tree_mutator(expr, as_label, NULL);
		((CoalesceExpr *) expr)->coalescetype = TEXTOID;
		return expr;
	}
	if (!IsA(expr, CaseExpr))
		return enum_extreme_by_rank(expr);
	expr = copyObject(expr);
	foreach (cell, ((CaseExpr *) expr)->args)
		lfirst_node(CaseWhen, cell)->result =
			expr_as_key(lfirst_node(CaseWhen, cell)->result);
	((CaseExpr *) expr)->defresult = expr_as_key(((CaseExpr *) expr)->defresult);
	((CaseExpr *) expr)->casetype = TEXTOID;
	return expr;
}

Node *
translate_value(Translator *translator, Node *expr)
{
	TypeClass class = type_class(exprType(expr));
	Node *result;

	if (is_routing_key(expr))
		return translate_operand(translator, (Node *) ((RelabelType *) expr)->arg);
	if (class == TYPE_IMMOBILE)
		return translate_refuse(translator, expr,
								reason_make(REASON_UNFIT_EXPRESSION,
											"values of type %s cannot be moved",
											format_type_be(exprType(expr))));
	note_type(translator, type_on_worker(exprType(expr)));
	expr = unwrap_placeholders(translator, expr);
	result = translate_leaf(translator, expr);
	if (result != NULL)
		return result;

	/* PostgreSQL adds a RelabelType for a COLLATE clause, and to strip a domain. */
	if (IsA(expr, RelabelType) &&
		getBaseType(exprType((Node *) ((RelabelType *) expr)->arg)) == exprType(expr))
		return translate_value(translator, (Node *) ((RelabelType *) expr)->arg);
	if (class == TYPE_ENUM && is_for_reading_stage(translator))
		result = choice_of_labels(expr);
	result = translate_branch(translator, result != NULL ? result : expr);
	return class == TYPE_EXTENSION ? expr_converted_as_text(result, TEXTOID) : result;
}

static Node *
translate_node(Node *node, void *context)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, List) || IsA(node, TargetEntry) || IsA(node, SortGroupClause))
		return expression_tree_mutator(node, translate_node, context);
	return translate_operand(context, node);
}
