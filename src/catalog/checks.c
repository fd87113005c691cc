/*
 * checks.c
 *	  Finds what a worker might compute differently in a CHECK constraint.
 *
 * A shard tests its rows in the worker's session, with that server's clock, settings and
 * tables.  So a check may read nothing but the row.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "catalog/checks.h"
#include "catalog/tables.h"
#include "deparse/builtin.h"
#include "deparse/shippable.h"

PG_FUNCTION_INFO_V1(join_opt_read_beyond_row);

/* These are stable only because the text of some types is. */
static const char *const by_text =
	" concat concat_ws format array_to_string quote_literal quote_nullable textanycat"
	" anytextcat to_json to_jsonb ";

/* The workers have an enum's labels. */
static bool
has_fixed_text(Oid type)
{
	Oid output;
	bool is_varlena;

	type = getBaseType(type_of_elements(type));
	getTypeOutputInfo(type, &output, &is_varlena);
	return type_is_enum(type) || func_volatile(output) == PROVOLATILE_IMMUTABLE;
}

static bool
only_prints_fixed_text(Oid function, List *arguments)
{
	ListCell *cell;

	foreach (cell, arguments)
		if (!has_fixed_text(exprType(lfirst(cell))))
			return false;
	return is_built_in(function) && builtin_is_listed(get_func_name(function), by_text);
}

/* Is the node harmless in itself, whatever its functions are marked as? */
static bool
converts_fixed_text(Node *node)
{
	if (IsA(node, FuncExpr))
		return only_prints_fixed_text(((FuncExpr *) node)->funcid,
									  ((FuncExpr *) node)->args);
	if (IsA(node, OpExpr))
		return only_prints_fixed_text(get_opcode(((OpExpr *) node)->opno),
									  ((OpExpr *) node)->args);
	return IsA(node, CoerceViaIO) && has_fixed_text(exprType(node)) &&
		   has_fixed_text(exprType((Node *) ((CoerceViaIO *) node)->arg));
}

static bool
function_reads_more(Oid function, void *culprit)
{
	const Builtin *builtin = builtin_facts(function);

	if (func_volatile(function) == PROVOLATILE_IMMUTABLE && !builtin->reads_session &&
		!builtin->reads_setting)
		return false;
	*(char **) culprit =
		psprintf("calls %s, which is not immutable", format_procedure(function));
	return true;
}

static bool
reads_more(Node *node, void *culprit)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_more, culprit, 0);
	if (IsA(node, SQLValueFunction))
	{
		*(char **) culprit = "reads the session's time, user or database";
		return true;
	}
	return (!converts_fixed_text(node) &&
			check_functions_in_node(node, function_reads_more, culprit)) ||
		   expression_tree_walker(node, reads_more, culprit);
}

const char *
catalog_unsteady_check(Relation shard)
{
	const TupleConstr *rules = RelationGetDescr(shard)->constr;
	char *culprit;

	if (shard->rd_rel->relkind != RELKIND_FOREIGN_TABLE || rules == NULL)
		return NULL;
	for (int i = 0; i < rules->num_check; i++)
		if (reads_more(stringToNode(rules->check[i].ccbin), &culprit))
			return catalog_is_managed_shard(RelationGetRelid(shard))
					   ? pstrdup(rules->check[i].ccname)
					   : NULL;
	return NULL;
}

/*
 * _read_beyond_row(condition pg_node_tree) returns text: how a check or a function's body
 * does so, or NULL
 */
Datum
join_opt_read_beyond_row(PG_FUNCTION_ARGS)
{
	char *culprit = NULL;

	if (!reads_more(stringToNode(text_to_cstring(PG_GETARG_TEXT_PP(0))), &culprit))
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(culprit));
}
