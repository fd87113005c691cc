/*
 * columns.c
 *	  Matches expressions with columns.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "planner/core/columns.h"

typedef struct Replacement
{
	List *columns;
	List *replacements;
} Replacement;

static bool
has_nulling_joins(Node *node, void *unused)
{
	if (node == NULL || !COMPAT_VARS_NAME_NULLING_JOINS)
		return false;
	return (compat_nulling_joins(node) != NULL && *compat_nulling_joins(node) != NULL) ||
		   expression_tree_walker(node, has_nulling_joins, NULL);
}

static bool
forget_nulling_joins(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (compat_nulling_joins(node) != NULL)
		*compat_nulling_joins(node) = NULL;
	return expression_tree_walker(node, forget_nulling_joins, NULL);
}

static bool
same_column(Node *a, Node *b)
{
	if (nodeTag(a) != nodeTag(b))
		return false;
	if (IsA(a, Var))
		return ((Var *) a)->varno == ((Var *) b)->varno &&
			   ((Var *) a)->varattno == ((Var *) b)->varattno;
	if (IsA(a, PlaceHolderVar))
		return ((PlaceHolderVar *) a)->phid == ((PlaceHolderVar *) b)->phid;
	return equal(a, b);
}

int
columns_find(List *columns, Node *expr)
{
	ListCell *cell;

	foreach (cell, columns)
		if (same_column(lfirst(cell), expr))
			return foreach_current_index(cell);
	return -1;
}

int
columns_add(List **columns, Node *expr)
{
	int position = columns_find(*columns, expr);

	if (position >= 0)
		return position;
	*columns = lappend(*columns, expr);
	return list_length(*columns) - 1;
}

List *
columns_add_inputs(List *columns, Node *exprs)
{
	List *inputs =
		pull_var_clause(exprs, PVC_RECURSE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS |
								   PVC_INCLUDE_PLACEHOLDERS);
	ListCell *cell;

	foreach (cell, inputs)
		columns_add(&columns, lfirst(cell));
	return columns;
}

static bool
reads_other_column(Node *node, void *columns)
{
	if (node == NULL || columns_find(columns, node) >= 0)
		return false;
	if (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, Aggref) ||
		IsA(node, WindowFunc) || IsA(node, GroupingFunc))
		return true;
	return expression_tree_walker(node, reads_other_column, columns);
}

bool
columns_compute(List *columns, Node *expr)
{
	return !reads_other_column(expr, columns);
}

static bool
note_used_columns(Node *node, void *context)
{
	Replacement *walk = context;
	int position = node ? columns_find(walk->columns, node) : -1;

	if (position < 0)
		return expression_tree_walker(node, note_used_columns, context);
	columns_add(&walk->replacements, list_nth(walk->columns, position));
	return false;
}

List *
columns_add_used(List *used, Node *exprs, List *columns)
{
	Replacement walk = {columns, used};

	note_used_columns(exprs, &walk);
	return walk.replacements;
}

static Node *
replace_columns(Node *node, void *context)
{
	Replacement *replacement = context;
	int position = node ? columns_find(replacement->columns, node) : -1;

	if (position >= 0)
		return copyObject(list_nth(replacement->replacements, position));
	return expression_tree_mutator(node, replace_columns, context);
}

Node *
columns_replace(Node *expr, List *columns, List *replacements)
{
	Replacement replacement = {columns, replacements};

	return replace_columns(expr, &replacement);
}

static Node *
strip_relabeling(Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return (Node *) expr;
}

bool
columns_same_value(Expr *a, Expr *b)
{
	Node *one = strip_relabeling(a);
	Node *other = strip_relabeling(b);

	if (same_column(one, other))
		return true;
	if (nodeTag(one) != nodeTag(other) || IsA(one, Var) ||
		!(has_nulling_joins(one, NULL) || has_nulling_joins(other, NULL)))
		return false;
	one = copyObject(one);
	other = copyObject(other);
	forget_nulling_joins(one, NULL);
	forget_nulling_joins(other, NULL);
	return same_column(one, other);
}

int
columns_width(List *columns)
{
	int width = 0;
	ListCell *cell;

	foreach (cell, columns)
		width += get_typavgwidth(exprType(lfirst(cell)), exprTypmod(lfirst(cell)));
	return width;
}

List *
columns_to_target_list(List *columns)
{
	List *entries = NIL;
	ListCell *cell;

	foreach (cell, columns)
		entries =
			lappend(entries, makeTargetEntry(copyObject(lfirst(cell)),
											 (AttrNumber) (list_length(entries) + 1),
											 NULL, false));
	return entries;
}
