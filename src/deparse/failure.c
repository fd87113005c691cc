/*
 * failure.c
 *	  Tells the expressions that can raise an error from those that cannot.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "deparse/failure.h"

static bool
may_raise_error(Oid function, void *unused)
{
	switch (function)
	{
		case F_NUMERIC_ADD:
		case F_NUMERIC_SUB:
		case F_NUMERIC_MUL:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
		case F_NUMERIC_EQ:
		case F_NUMERIC_NE:
		case F_NUMERIC_LT:
		case F_NUMERIC_LE:
		case F_NUMERIC_GT:
		case F_NUMERIC_GE:
		case F_COUNT_:
		case F_COUNT_ANY:
		case F_SUM_INT2:
		case F_SUM_INT4:
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
		case F_AVG_NUMERIC:
			/* At worst they overflow, past 131072 digits. */
			return false;
		default:
			break;
	}
	if (function < FirstGenbkiObjectId && get_func_prokind(function) == PROKIND_AGGREGATE)
	{
		char *name = get_func_name(function);

		return strcmp(name, "min") != 0 && strcmp(name, "max") != 0 &&
			   strcmp(name, "bool_and") != 0 && strcmp(name, "bool_or") != 0;
	}

	/* An error would tell of the argument, so a leakproof function raises none. */
	return !get_func_leakproof(function);
}

static bool
may_fail(Node *node, void *unused)
{
	if (node == NULL || IsA(node, PlaceHolderVar))
		return false;
	return IsA(node, SubLink) || IsA(node, SubPlan) || IsA(node, CoerceToDomain) ||
		   IsA(node, ArrayExpr) || IsA(node, XmlExpr) ||
		   check_functions_in_node(node, may_raise_error, NULL) ||
		   expression_tree_walker(node, may_fail, NULL);
}

bool
expr_may_fail(Node *expr)
{
	return may_fail(expr, NULL);
}
