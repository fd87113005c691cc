/*
 * failure.c
 *	  Tells the expressions that can raise an error from those that cannot.
 *
 * Whatever is not known to be safe counts as able to fail.  A mistake in that direction
 * only makes the planner forgo an optimization.  Running out of memory, and values at
 * the limit of their size, do not count as failures.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/extension.h"
#include "deparse/failure.h"

static bool may_fail(Node *node, void *queries);

static bool
is_among(const char *name, const char *const *names)
{
	while (*names != NULL && strcmp(name, *names) != 0)
		names++;
	return *names != NULL;
}

static bool
function_may_fail(Oid function, void *unused)
{
	static const char *const aggregates[] = {
		"min",	   "max",		 "bool_and", "bool_or",	  "every", "bit_and", "bit_or",
		"bit_xor", "string_agg", "json_agg", "jsonb_agg", "mode",  NULL};

	switch (function)
	{
		case F_ARRAY_AGG_ANYNONARRAY:
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
		case F_AVG_NUMERIC:
		case F_BTRIM_TEXT:
		case F_CONCAT:
		case F_CONCAT_WS:
		case F_COUNT_:
		case F_COUNT_ANY:
		case F_JSON_BUILD_ARRAY_ANY:
		case F_JSONB_BUILD_ARRAY_ANY:
		case F_JSONB_OBJECT_FIELD:
		case F_JSONB_OBJECT_FIELD_TEXT:
		case F_LEFT:
		case F_LENGTH_TEXT:
		case F_MD5_TEXT:
		case F_OCTET_LENGTH_TEXT:
		case F_RANK_:
		case F_RIGHT:
		case F_ROW_NUMBER:
		case F_LOWER_TEXT:
		case F_NOW:
		case F_NUMERIC_ADD:
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
		case F_NUMERIC_MUL:
		case F_NUMERIC_SUB:
		case F_STDDEV_INT4:
		case F_STDDEV_INT8:
		case F_STDDEV_NUMERIC:
		case F_SUM_INT2:
		case F_SUM_INT4:
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
		case F_TEXT_BPCHAR:
		case F_TEXTCAT:
		case F_UPPER_TEXT:
		case F_VARIANCE_INT4:
		case F_VARIANCE_INT8:
		case F_VARIANCE_NUMERIC:
			return false;
		default:
			break;
	}
	if (function >= FirstGenbkiObjectId &&
		strcmp(get_func_name(function), "_labels") == 0)
		return function != extension_function("_labels");

	/* Bit strings must be of one length. */
	if (function < FirstGenbkiObjectId && get_func_prokind(function) == PROKIND_AGGREGATE)
		return !is_among(get_func_name(function), aggregates) ||
			   get_func_rettype(function) == BITOID;

	/* A leakproof function raises no error, since an error would reveal its argument. */
	return !get_func_leakproof(function);
}

/*
 * Is this a built-in comparison that cannot fail?  Geometric types are compared by their
 * area, which can overflow, and arrays and records by their elements, of any type.
 */
static bool
is_safe_comparison(Oid operator)
{
	static const char *const names[] = {"=", "<>", "<", "<=", ">", ">=", NULL};
	Oid left;
	Oid right;

	if (operator>= FirstGenbkiObjectId || !is_among(get_opname(operator), names))
		return false;
	op_input_types(operator, & left, &right);
	return left == ANYENUMOID || (TypeCategory(left) != TYPCATEGORY_PSEUDOTYPE &&
								  TypeCategory(left) != TYPCATEGORY_GEOMETRIC);
}

/* Is its last argument a constant with which no value of the others can make it fail? */
static bool
is_safe_by_argument(Oid function, List *arguments)
{
	Const *last = arguments ? llast(arguments) : NULL;

	if (last == NULL || !IsA(last, Const) || last->constisnull)
		return false;
	switch (function)
	{
		case F_INT24DIV:
		case F_INT4DIV:
		case F_INT4MOD:
		case F_INT84DIV:
		case F_SUBSTR_TEXT_INT4_INT4:
		case F_SUBSTRING_TEXT_INT4_INT4:
			return DatumGetInt32(last->constvalue) > 0;
		case F_BPCHARLIKE:
		case F_BPCHARNLIKE:
		case F_TEXTLIKE:
		case F_TEXTNLIKE:
			return strchr(TextDatumGetCString(last->constvalue), '\\') == NULL;
		default:
			return false;
	}
}

/* An object's keys must not be NULL, nor arrays. */
static bool
is_safe_object(const FuncExpr *call)
{
	ListCell *cell;

	if ((call->funcid != F_JSON_BUILD_OBJECT_ANY &&
		 call->funcid != F_JSONB_BUILD_OBJECT_ANY) ||
		call->funcvariadic || list_length(call->args) % 2 != 0)
		return false;
	foreach (cell, call->args)
	{
		const Const *key = lfirst(cell);

		if (foreach_current_index(cell) % 2 == 0 &&
			(!IsA(key, Const) || key->constisnull ||
			 (key->consttype != UNKNOWNOID && key->consttype != TEXTOID)))
			return false;
	}
	return true;
}

static bool
is_fraction(Node *node)
{
	const Const *constant = (Const *) eval_const_expressions(NULL, node);

	return IsA(constant, Const) && !constant->constisnull &&
		   DatumGetFloat8(constant->constvalue) >= 0 &&
		   DatumGetFloat8(constant->constvalue) <= 1;
}

static bool
is_safe_percentile(const Aggref *aggregate)
{
	return (aggregate->aggfnoid == F_PERCENTILE_CONT_FLOAT8_FLOAT8 ||
			aggregate->aggfnoid == F_PERCENTILE_DISC_FLOAT8_ANYELEMENT) &&
		   is_fraction(linitial(aggregate->aggdirectargs));
}

static bool
is_mutable(Oid function, void *unused)
{
	return func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

static bool
is_datetime(Node *node)
{
	return TypeCategory(exprType(node)) == TYPCATEGORY_DATETIME;
}

/*
 * Can the expression's value vary?  If not, we count it as safe: PostgreSQL folds
 * constants before any row is read, so an error in them does not depend on the plan.  A
 * fixed distance from now() is as good as a constant.
 */
static bool
is_variable(Node *node, void *unused)
{
	if (node == NULL || IsA(node, Const))
		return false;
	switch (nodeTag(node))
	{
		case T_SQLValueFunction:
			return !is_datetime(node);
		case T_FuncExpr:
			if (((FuncExpr *) node)->funcid == F_NOW)
				return false;
			if (((FuncExpr *) node)->funcretset ||
				check_functions_in_node(node, is_mutable, NULL))
				return true;
			break;
		case T_OpExpr:
			if (check_functions_in_node(node, is_mutable, NULL) &&
				!(((OpExpr *) node)->opno < FirstGenbkiObjectId && is_datetime(node)))
				return true;
			break;
		case T_ArrayExpr:
		case T_List:
		case T_RelabelType:
			break;
		default:
			return true;
	}
	return expression_tree_walker(node, is_variable, NULL);
}

static bool
is_deterministic(Oid collation)
{
	return !OidIsValid(collation) || get_collation_isdeterministic(collation);
}

/* Can this one node fail?  The caller looks at its arguments. */
static bool
node_may_fail(Node *node)
{
	switch (nodeTag(node))
	{
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_OpExpr:
			if (is_safe_comparison(((OpExpr *) node)->opno) ||
				(is_deterministic(exprInputCollation(node)) &&
				 is_safe_by_argument(get_opcode(((OpExpr *) node)->opno),
									 ((OpExpr *) node)->args)))
				return false;
			return check_functions_in_node(node, function_may_fail, NULL);
		case T_ScalarArrayOpExpr:
			return !is_safe_comparison(((ScalarArrayOpExpr *) node)->opno) &&
				   check_functions_in_node(node, function_may_fail, NULL);
		case T_FuncExpr:
			return !is_safe_object((FuncExpr *) node) &&
				   !is_safe_by_argument(((FuncExpr *) node)->funcid,
										((FuncExpr *) node)->args) &&
				   check_functions_in_node(node, function_may_fail, NULL);
		case T_Aggref:
			return !is_safe_percentile((Aggref *) node) &&
				   check_functions_in_node(node, function_may_fail, NULL);
		case T_CoerceViaIO:
		case T_RowCompareExpr:
		case T_WindowFunc:
			return check_functions_in_node(node, function_may_fail, NULL);
		case T_ArrayExpr:
			return ((ArrayExpr *) node)->multidims;
		case T_SubLink:
			return ((SubLink *) node)->subLinkType != EXISTS_SUBLINK &&
				   ((SubLink *) node)->subLinkType != ANY_SUBLINK &&
				   ((SubLink *) node)->subLinkType != ALL_SUBLINK &&
				   !query_has_one_row((Query *) ((SubLink *) node)->subselect);
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_CollateExpr:
		case T_FieldSelect:
		case T_FromExpr:
		case T_GroupingFunc:
		case T_JoinExpr:
		case T_List:
		case T_MinMaxExpr:
		case T_NullTest:
		case T_Param:
		case T_RangeTblRef:
		case T_RelabelType:
		case T_RowExpr:
		case T_SetOperationStmt:
		case T_SortGroupClause:
		case T_SQLValueFunction:
		case T_TargetEntry:
			return false;
		default:
			return true;
	}
}

static bool
cte_may_fail(const RangeTblEntry *rte, List *queries)
{
	List *around = list_copy_tail(queries, (int) rte->ctelevelsup);
	ListCell *cell;

	foreach (cell, around ? linitial_node(Query, around)->cteList : NIL)
	{
		CommonTableExpr *cte = lfirst(cell);

		/* A recursive CTE may rely on its reader to stop, and never end if read whole. */
		if (strcmp(cte->ctename, rte->ctename) == 0)
			return cte->cterecursive || may_fail(cte->ctequery, around);
	}
	return true;
}

static bool
column_may_fail(const Var *column, List *queries)
{
	List *around = list_copy_tail(queries, (int) column->varlevelsup);
	RangeTblEntry *rte;

	if (around == NIL)
		return false;
	rte = rt_fetch(column->varno, linitial_node(Query, around)->rtable);
	switch (rte->rtekind)
	{
		case RTE_RELATION:
		case RTE_FUNCTION:
			return false;
		case RTE_CTE:
			return cte_may_fail(rte, around);
		case RTE_JOIN:
			return may_fail(column->varattno > 0
								? list_nth(rte->joinaliasvars, column->varattno - 1)
								: rte->joinaliasvars,
							around);
		case RTE_SUBQUERY:
			if (column->varattno <= 0 || rte->subquery->setOperations != NULL)
				return may_fail((Node *) rte->subquery, around);
			return may_fail(
				(Node *) get_tle_by_resno(rte->subquery->targetList, column->varattno),
				lcons(rte->subquery, around));
		case RTE_VALUES:
			return may_fail((Node *) rte->values_lists, around);
		default:
			return may_fail((Node *) compat_group_expressions(rte), around);
	}
}

/* PostgreSQL applies a policy to whichever rows it scans, so none is safe from it. */
static Query *
without_policies(const Query *query)
{
	Query *bare = memcpy(palloc(sizeof(Query)), query, sizeof(Query));
	ListCell *cell;

	bare->rtable = list_copy(query->rtable);
	foreach (cell, bare->rtable)
		if (lfirst_node(RangeTblEntry, cell)->securityQuals != NIL)
		{
			lfirst(cell) = copyObject(lfirst_node(RangeTblEntry, cell));
			lfirst_node(RangeTblEntry, cell)->securityQuals = NIL;
		}
	return bare;
}

static bool
may_fail(Node *node, void *queries)
{
	Query *query = (Query *) node;

	check_stack_depth();
	if (node == NULL || IsA(node, PlaceHolderVar) || !is_variable(node, NULL))
		return false;
	if (IsA(node, Var))
		return column_may_fail((Var *) node, queries);
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_CTE &&
			   cte_may_fail((RangeTblEntry *) node, queries);
	if (IsA(node, Query))
		return is_variable(query->limitCount, NULL) ||
			   is_variable(query->limitOffset, NULL) ||
			   query_tree_walker(without_policies(query), may_fail,
								 lcons(query, list_copy(queries)),
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES |
									 QTW_IGNORE_CTE_SUBQUERIES);
	return node_may_fail(node) || expression_tree_walker(node, may_fail, queries);
}

bool
expr_may_fail(Node *expr)
{
	return may_fail(expr, NIL);
}

bool
parse_tree_may_fail(Node *node, List *queries)
{
	return may_fail(node, queries);
}

bool
query_has_limit_of_one(const Query *query)
{
	const Const *count = (Const *) strip_implicit_coercions(query->limitCount);

	return count != NULL && IsA(count, Const) && !count->constisnull &&
		   (count->consttype == INT4OID || count->consttype == INT8OID) &&
		   DatumGetInt64(count->constvalue) == 1 &&
		   query->limitOption == LIMIT_OPTION_COUNT;
}

bool
query_has_one_row(const Query *query)
{
	return query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL &&
		   !query->hasTargetSRFs;
}
