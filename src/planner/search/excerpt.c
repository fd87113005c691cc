/*
 * excerpt.c
 *	  Computes substr(body, 1, 20) or the like below the joins, and not above them.
 *
 * A step yields only the columns that the one above reads.  So once the excerpt is a
 * column of each candidate on its way up, the large value itself stays behind.  It is
 * then computed for rows that a join drops, and so must be unable to fail.
 */
#include "postgres.h"

#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/join_rules.h"
#include "deparse/failure.h"
#include "planner/core/columns.h"
#include "planner/core/cost.h"
#include "planner/core/widths.h"
#include "planner/core/workers.h"
#include "planner/search/excerpt.h"

typedef struct Excerpts
{
	const Candidate *input;
	List *found;
	List *whole; /* the columns that are read in some other way */
} Excerpts;

static bool
is_short(Node *call)
{
	Oid function = IsA(call, FuncExpr) ? ((FuncExpr *) call)->funcid
									   : get_opcode(((OpExpr *) call)->opno);

	return get_typlen(exprType(call)) > 0 || function == F_SUBSTR_TEXT_INT4_INT4 ||
		   function == F_SUBSTRING_TEXT_INT4_INT4 || function == F_LEFT ||
		   function == F_RIGHT || function == F_MD5_TEXT ||
		   function == F_JSONB_OBJECT_FIELD_TEXT;
}

static bool
find_excerpts(Node *node, void *context)
{
	Excerpts *excerpts = context;
	const Candidate *input = excerpts->input;

	if (node == NULL)
		return false;
	if (columns_find(input->columns, node) >= 0)
	{
		columns_add(&excerpts->whole, node);
		return false;
	}

	/* Its test reads parameters that have a value nowhere else. */
	if (IsA(node, SubPlan))
	{
		excerpts->whole = columns_add_used(excerpts->whole, node, input->columns);
		return false;
	}
	if ((IsA(node, FuncExpr) || IsA(node, OpExpr)) && is_short(node) &&
		widths_of_large(input->root, columns_add_used(NIL, node, input->columns)) > 0 &&
		!expr_may_fail(node) && columns_compute(input->columns, node) &&
		candidate_check(list_make1(node), input->columns, &(Needs){0}) == NULL)
	{
		columns_add(&excerpts->found, node);
		return false;
	}
	return expression_tree_walker(node, find_excerpts, context);
}

/* Returns the position of the input that can compute the excerpt instead, or -1. */
static int
input_to_compute(const Candidate *node, Node *excerpt)
{
	ListCell *cell;

	if (node->definitions != NIL || node->lookup != NULL ||
		(node->kind != CANDIDATE_JOIN && node->kind != CANDIDATE_SELECT &&
		 node->kind != CANDIDATE_SORT && !candidate_is_exchange(node)) ||
		node->is_barrier)
		return -1;
	foreach (cell, node->inputs)
	{
		const Candidate *input = lfirst(cell);
		int side = foreach_current_index(cell);

		/* A lookup has few rows, and its step must be right below its exchange. */
		if (candidate_is_exchange(input) &&
			((Candidate *) linitial(input->inputs))->lookup != NULL)
			continue;
		if (input->kind != CANDIDATE_SHARDS && columns_compute(input->columns, excerpt) &&
			(node->kind != CANDIDATE_JOIN || !join_pads(node->join_type, side) ||
			 !contain_nonstrict_functions(excerpt)))
			return side;
	}
	return -1;
}

/* "saved" is the width of the values that need not travel any more. */
static Candidate *
add_excerpt(Candidate *node, Node *excerpt, int saved)
{
	int position = input_to_compute(node, excerpt);
	Candidate *result;

	if (position < 0 && !candidate_is_local(node))
	{
		List *columns = lappend(list_copy(node->columns), excerpt);

		result = candidate_select(node, columns, columns);
	}
	else
	{
		result = memcpy(palloc(sizeof(Candidate)), node, sizeof(Candidate));
		result->columns = lappend(list_copy(node->columns), excerpt);
	}
	result->width = Max(result->width - saved, 1);
	if (position >= 0)
	{
		Candidate *before = list_nth(node->inputs, position);
		Candidate *after = add_excerpt(before, excerpt, saved);

		result->inputs = list_copy(node->inputs);
		lfirst(list_nth_cell(result->inputs, position)) = after;
		needs_add(&result->needs, &after->needs);
		result->cost += after->cost - before->cost;
		if (node->kind == CANDIDATE_SHUFFLE)
			result->cost += cost_shuffle(after, node->placement.workers) -
							cost_shuffle(before, node->placement.workers);
		else if (node->kind == CANDIDATE_BROADCAST)
			result->cost += cost_broadcast(after, node->placement.workers) -
							cost_broadcast(before, node->placement.workers);
	}
	return result;
}

Candidate *
excerpt_early(Candidate *input, List *exprs)
{
	Excerpts excerpts = {input};
	Candidate *result = input;
	ListCell *cell;

	if (input->residual != NIL || widths_of_large(input->root, input->columns) == 0)
		return input;
	find_excerpts((Node *) exprs, &excerpts);
	foreach (cell, excerpts.found)
	{
		List *unneeded = list_difference(
			columns_add_used(NIL, lfirst(cell), input->columns), excerpts.whole);

		result =
			add_excerpt(result, lfirst(cell), widths_of_large(input->root, unneeded));
		excerpts.whole = list_concat(excerpts.whole, unneeded);
	}
	return workers_check(result) == NULL ? result : input;
}
