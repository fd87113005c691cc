/*
 * nest.c
 *	  Wraps a query in another, and moves expressions between the two.
 */
#include "postgres.h"

#include "planner/rewrite/sublinks.h"
#include "planner/write/compat.h"
#include "planner/write/nest.h"

typedef struct Replacement
{
	Node *(*replace)(Node *value, void *context);
	void *context;
	int depth;
} Replacement;

/* A reference to a CTE counts the levels up to it, and there is now one more. */
static bool
deepen_cte_references(Node *node, void *context)
{
	int *depth = context;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *entry = (RangeTblEntry *) node;

		if (entry->rtekind == RTE_CTE && (int) entry->ctelevelsup >= *depth)
			entry->ctelevelsup++;
		return false;
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, deepen_cte_references, depth);
	return query_tree_walker((Query *) node, deepen_cte_references, &(int){*depth + 1},
							 QTW_EXAMINE_RTES_BEFORE);
}

void
nest(Query *query, bool is_fenced)
{
	Query *inner = makeNode(Query);
	RangeTblRef *reference = makeNode(RangeTblRef);

	Assert(query->commandType == CMD_SELECT);
	*inner = *query;
	inner->cteList = NIL;
	inner->hasRecursive = inner->hasModifyingCTE = false;
	deepen_cte_references((Node *) inner, &(int){-1});
	if (is_fenced)
		inner->limitOffset = (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
												Int64GetDatum(0), false, FLOAT8PASSBYVAL);

	reference->rtindex = 1;
	*query = (Query){.type = T_Query,
					 .commandType = CMD_SELECT,
					 .querySource = query->querySource,
					 .queryId = query->queryId,
					 .canSetTag = query->canSetTag,
					 .hasSubLinks = query->hasSubLinks,
					 .hasRecursive = query->hasRecursive,
					 .hasModifyingCTE = query->hasModifyingCTE,
					 .hasRowSecurity = query->hasRowSecurity,
					 .cteList = query->cteList,
					 .rtable = list_make1(sublink_make_entry(inner)),
					 .jointree = makeFromExpr(list_make1(reference), NULL),
					 .stmt_location = query->stmt_location,
					 .stmt_len = query->stmt_len};
	linitial_node(RangeTblEntry, query->rtable)->eref->aliasname = "changes";
}

TargetEntry *
append_output(Query *query, Node *expr, char *name, bool is_hidden)
{
	TargetEntry *output =
		makeTargetEntry((Expr *) expr, (AttrNumber) (list_length(query->targetList) + 1),
						name, is_hidden);

	query->targetList = lappend(query->targetList, output);
	return output;
}

Var *
nest_expose(Query *outer, Node *expr)
{
	RangeTblEntry *entry = linitial(outer->rtable);
	char *name = psprintf("c%d", list_length(entry->subquery->targetList) + 1);
	ListCell *cell;

	foreach (cell, entry->subquery->targetList)
		if (IsA(expr, Var) && equal(lfirst_node(TargetEntry, cell)->expr, expr))
			return makeVarFromTargetEntry(1, lfirst(cell));

	expr = copyObject(expr);
	deepen_cte_references(expr, &(int){0});
	entry->eref->colnames = lappend(entry->eref->colnames, makeString(name));
	return makeVarFromTargetEntry(1, append_output(entry->subquery, expr, name, false));
}

static Node *
replace_values(Node *node, void *context)
{
	Replacement *replacement = context;
	Replacement deeper = *replacement;

	if (node == NULL)
		return NULL;
	if (compat_is_merge_action(node) ||
		(IsA(node, Var) && (int) ((Var *) node)->varlevelsup == replacement->depth))
	{
		node = copyObject(node);
		if (IsA(node, Var))
			((Var *) node)->varlevelsup = 0;
		node = replacement->replace(node, replacement->context);
		IncrementVarSublevelsUp(node, replacement->depth, 0);
		return node;
	}
	if (!IsA(node, Query))
		return expression_tree_mutator(node, replace_values, context);
	deeper.depth++;
	return (Node *) query_tree_mutator((Query *) node, replace_values, &deeper, 0);
}

Node *
replace_own_values(Node *expr, Node *(*replace)(Node *value, void *context),
				   void *context)
{
	return replace_values(expr, &(Replacement){replace, context});
}

static Node *
expose_value(Node *value, void *outer)
{
	return (Node *) nest_expose(outer, value);
}

Node *
nest_lift(Query *outer, Node *expr)
{
	return replace_own_values(expr, expose_value, outer);
}
