/*
 * expand.c
 *	  Has the workers call a function for each of their rows, and join its results to it.
 *
 * No row moves for that, so the result is placed as the outer side is.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"

#include "base/compat.h"
#include "deparse/translate.h"
#include "planner/core/candidates.h"
#include "planner/core/columns.h"
#include "planner/core/cost.h"
#include "planner/core/widths.h"
#include "planner/core/workers.h"
#include "planner/search/expand.h"

bool
expand_applies(const JoinRequest *request)
{
	const RelOptInfo *function = request->sides[1];
	const RelCandidates *outer = candidates_peek(request->sides[0]);

	return (request->type == JOIN_INNER || request->type == JOIN_LEFT) &&
		   function->reloptkind == RELOPT_BASEREL && function->rtekind == RTE_FUNCTION &&
		   function->lateral_relids != NULL && request->rel->lateral_relids == NULL &&
		   outer != NULL && outer->candidates != NIL && !IS_DUMMY_REL(request->sides[0]);
}

static const Reason *
describe_calls(Expansion *expansion, const JoinRequest *request, Needs *needs)
{
	Index relation = request->sides[1]->relid;
	RangeTblEntry *rte = planner_rt_fetch(relation, request->root);
	ListCell *cell;

	expansion->has_ordinality = rte->funcordinality;
	foreach (cell, rte->functions)
	{
		RangeTblFunction *function = lfirst(cell);
		const Reason *problem;

		if (!IsA(function->funcexpr, FuncExpr) || function->funccolnames != NIL ||
			((FuncExpr *) function->funcexpr)->funcformat != COERCE_EXPLICIT_CALL)
			return reason_make(REASON_STATEMENT, "it has a lateral reference");
		problem = candidate_check_call((FuncExpr *) function->funcexpr,
									   request->sides[0]->reltarget->exprs, needs);
		if (problem != NULL)
			return problem;
		expansion->calls = lappend(expansion->calls, function->funcexpr);
	}

	expandRTE(rte, (int) relation, 0, COMPAT_EXPAND_ARGUMENTS, NULL, &expansion->columns);
	foreach (cell, expansion->columns)
		if (type_class(exprType(lfirst(cell))) != TYPE_NATIVE)
			return reason_make(REASON_UNFIT_EXPRESSION,
							   "a function's result cannot be used on the workers");
	return NULL;
}

/* Fills in all that does not depend on the outer side's candidate. */
static const Reason *
describe(Candidate *model, const JoinRequest *request)
{
	Expansion *expansion = palloc0(sizeof(Expansion));
	const Reason *problem = describe_calls(expansion, request, &model->needs);
	ListCell *cell;

	if (problem != NULL)
		return problem;
	foreach (cell, request->sides[1]->baserestrictinfo)
		model->conditions =
			lappend(model->conditions, lfirst_node(RestrictInfo, cell)->clause);
	foreach (cell, request->clauses)
	{
		RestrictInfo *clause = lfirst(cell);
		List **list = request->type == JOIN_LEFT &&
							  RINFO_IS_PUSHED_DOWN(clause, request->rel->relids)
						  ? &model->filters
						  : &model->conditions;

		*list = lappend(*list, clause->clause);
	}

	/* The join would have to compute a placeholder before it pads the row. */
	foreach (cell, request->sides[1]->reltarget->exprs)
		if (!IsA(lfirst(cell), Var))
			return reason_make(REASON_STATEMENT, "it has a lateral reference");
	model->expansion = expansion;
	return candidate_check(
		list_concat(list_concat_copy(model->conditions, model->filters),
					request->rel->reltarget->exprs),
		list_concat_copy(request->sides[0]->reltarget->exprs, expansion->columns),
		&model->needs);
}

const Reason *
expand_add_candidates(const JoinRequest *request)
{
	Candidate model = {0};
	const Reason *problem = describe(&model, request);
	ListCell *cell;

	if (problem != NULL)
		return problem;
	foreach (cell, candidates_of(request->sides[0])->candidates)
	{
		Candidate *outer = lfirst(cell);
		Candidate *expanded = candidate_make(CANDIDATE_EXPAND, list_make1(outer));

		expanded->root = request->root;
		expanded->join_type = request->type;
		expanded->expansion = model.expansion;
		expanded->conditions = model.conditions;
		expanded->filters = model.filters;
		expanded->columns = request->rel->reltarget->exprs;
		expanded->rows = request->rel->rows;
		expanded->width = widths_of_relation(request->root, request->rel);
		expanded->cost += outer->rows *
						  request->sides[1]->cheapest_total_path->total_cost /
						  bms_num_members(outer->placement.workers);
		needs_add(&expanded->needs, &model.needs);
		expanded->needs.library = true;
		placement_restrict(&expanded->placement, expanded->columns);
		problem = workers_check(expanded);
		if (problem == NULL)
			candidates_add(request->rel, expanded);
	}
	return problem;
}
