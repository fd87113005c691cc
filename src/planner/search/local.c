/*
 * local.c
 *	  Makes the candidate for rows that the coordinator computes.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/regproc.h"

#include "base/compat.h"
#include "deparse/builtin.h"
#include "planner/core/candidate.h"
#include "planner/core/widths.h"
#include "planner/hints/hint_paths.h"
#include "planner/search/local.h"

/* Finds a call whose result the workers might refuse as a value of its type. */
static bool
find_unfit_call(Node *node, void *function)
{
	if (node == NULL)
		return false;
	if (IsA(node, FuncExpr) && builtin_facts(((FuncExpr *) node)->funcid)->outruns_input)
	{
		*(Oid *) function = ((FuncExpr *) node)->funcid;
		return true;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_unfit_call, function, 0);
	return expression_tree_walker(node, find_unfit_call, function);
}

/* The columns of a subquery are bare here, so we look at how they are computed. */
static const Reason *
check_sources(PlannerInfo *root, Relids relids)
{
	Oid function = InvalidOid;

	foreach_member (relation, relids)
	{
		RangeTblEntry *rte = root->simple_rte_array[relation];

		(void) range_table_entry_walker(rte, find_unfit_call, &function, 0);
		for (const PlannerInfo *level = root; rte->rtekind == RTE_CTE && level != NULL;
			 level = level->parent_root)
			(void) find_unfit_call((Node *) level->parse->cteList, &function);
	}
	return OidIsValid(function)
			   ? reason_make(REASON_UNFIT_FUNCTION,
							 "the results of function %s cannot always be moved",
							 format_procedure(function))
			   : NULL;
}

Candidate *
local_candidate(PlannerInfo *root, Path *path, const Reason **problem)
{
	Candidate *candidate = candidate_make(CANDIDATE_LOCAL, NIL);

	candidate->root = root;
	candidate->path = path;
	candidate->columns = path->pathtarget->exprs;
	candidate->rows = path->rows;
	candidate->width = path->pathtarget->width + widths_toasted(root, candidate->columns);
	candidate->cost = path->total_cost;
	candidate->disabled_nodes = compat_disabled_nodes(path);
	candidate->hints = hint_paths_followed(path);
	candidate->deviations = -hint_paths_weight(path);
	*problem = candidate_check(candidate->columns, candidate->columns, &candidate->needs);
	if (*problem == NULL)
		*problem = check_sources(root, path->parent->relids);
	return candidate;
}
