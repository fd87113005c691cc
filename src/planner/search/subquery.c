/*
 * subquery.c
 *	  Lets the rows of a subquery or a CTE stay on the workers for the query around it.
 *
 * A subquery's candidate becomes part of the outer one.  A CTE that is materialized has
 * a plan of its own, which runs once and leaves its rows where they were made.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"

#include "base/compat.h"
#include "deparse/failure.h"
#include "deparse/translate.h"
#include "planner/core/candidate.h"
#include "planner/core/candidates.h"
#include "planner/core/columns.h"
#include "planner/core/gathering.h"
#include "planner/core/placement.h"
#include "planner/core/scope.h"
#include "planner/core/workers.h"
#include "planner/search/path.h"
#include "planner/search/subquery.h"
#include "protocol/stage_plan.h"

/* How much dearer a CTE's plan may be for the chance that its rows need not move. */
#define SHARING_ALLOWANCE 1.2

static RelOptInfo *
final_relation(PlannerInfo *root)
{
	return fetch_upper_rel(root, UPPERREL_FINAL, NULL);
}

static List *
filters_of(RelOptInfo *rel)
{
	return list_concat(extract_actual_clauses(rel->baserestrictinfo, true),
					   extract_actual_clauses(rel->baserestrictinfo, false));
}

/*
 * Collects the Vars that a relation's target and filters read.  Returns false if one of
 * them is a whole row.
 */
static bool
collect_vars(RelOptInfo *rel, List **vars)
{
	List *exprs = list_concat(filters_of(rel), rel->reltarget->exprs);
	List *found = pull_var_clause((Node *) exprs, PVC_RECURSE_PLACEHOLDERS);
	ListCell *cell;

	foreach (cell, found)
	{
		if (lfirst_node(Var, cell)->varattno <= 0)
			return false;
		columns_add(vars, lfirst(cell));
	}
	return true;
}

/* Applies the relation's own filters, and computes its target. */
static void
add_relation_candidate(RelOptInfo *rel, Candidate *candidate)
{
	if (candidate != NULL)
		candidate = candidate_filter(candidate, filters_of(rel), rel->rows);
	if (candidate != NULL)
		candidate =
			candidate_select(candidate, rel->reltarget->exprs, rel->reltarget->exprs);
	if (candidate == NULL || workers_check(candidate) != NULL)
	{
		candidates_of(rel)->reason =
			reason_make(REASON_UNFIT_EXPRESSION,
						"a subquery's condition or column cannot be shipped");
		return;
	}
	candidate->rows = rel->rows;
	candidate->width = rel->reltarget->width;
	candidates_add(rel, candidate);
}

/*
 * PostgreSQL did not merge this subquery with the query around it, but a worker's
 * planner may.  It would then put a constant column into the expressions that read it,
 * and evaluate them at once, even in a branch of CASE that no row takes.  Could that
 * raise an error?
 */
static bool
may_fold_into_error(PlannerInfo *root, List *definitions)
{
	bool has_constant = false;
	ListCell *cell;

	foreach (cell, definitions)
		has_constant |= expr_is_row_independent(lfirst(cell));
	for (; has_constant && root != NULL; root = root->parent_root)
		if (expr_may_fail((Node *) list_make3(
				root->parse->targetList, root->parse->jointree, root->parse->havingQual)))
			return true;
	return false;
}

Candidate *
subquery_lift(PlannerInfo *root, RelOptInfo *rel, Candidate *inner, List *columns)
{
	List *definitions = NIL;
	Candidate *lifted;
	ListCell *cell;

	/*
	 * PostgreSQL evaluates a subquery's volatile columns for their effects, even if
	 * nothing reads them.  A candidate would leave them out.
	 */
	if (contain_volatile_functions((Node *) rel->subroot->processed_tlist))
		return NULL;
	foreach (cell, columns)
	{
		Var *column = lfirst(cell);
		Node *expr =
			(Node *) get_tle_by_resno(rel->subroot->processed_tlist, column->varattno)
				->expr;

		/* The branches of a set operation need not be of its types. */
		if (exprType(expr) != column->vartype)
			expr = coerce_to_common_type(NULL, expr, column->vartype, "UNION");
		definitions = lappend(definitions, expr);
	}
	lifted = candidate_select(inner, columns, definitions);
	if (lifted == NULL)
		return NULL;
	lifted->root = root;
	lifted->relation = rel->relid;
	lifted->subroot = rel->subroot;
	if (may_fold_into_error(root, definitions))
		lifted = candidate_fence(lifted);
	return planner_rt_fetch(rel->relid, root)->security_barrier
			   ? candidate_barrier(lifted)
			   : lifted;
}

static const Reason *
check_subquery(PlannerInfo *root, RelOptInfo *rel, List **vars)
{
	if (rel->lateral_relids != NULL || rel->subplan_params != NIL)
		return reason_make(REASON_STATEMENT, "a subquery has a lateral reference");

	/*
	 * SQL does not promise to keep a subquery's order.  But PostgreSQL does keep it
	 * where nothing is joined, and people rely on that.
	 */
	if (rel->subroot->parse->sortClause != NIL &&
		bms_membership(root->all_baserels) != BMS_MULTIPLE)
		return reason_make(REASON_STATEMENT, "a subquery's order would be lost");
	if (!collect_vars(rel, vars))
		return reason_make(REASON_STATEMENT, "a subquery's whole row is used");
	return NULL;
}

void
subquery_add_candidates(PlannerInfo *root, RelOptInfo *rel)
{
	RelCandidates *inner =
		rel->subroot ? candidates_peek(final_relation(rel->subroot)) : NULL;
	List *vars = NIL;
	ListCell *cell;

	if (inner == NULL || !inner->is_remote)
		return;
	candidates_of(rel)->is_remote = true;
	candidates_of(rel)->reason = check_subquery(root, rel, &vars);
	if (candidates_of(rel)->reason != NULL)
		return;
	candidates_of(rel)->reason =
		reason_make(REASON_STATEMENT, "a subquery is finished on the coordinator");
	foreach (cell, inner->candidates)
		add_relation_candidate(rel, subquery_lift(root, rel, lfirst(cell), vars));

	/*
	 * A path of our own here lets the workers apply the outer query's conditions.
	 * Without such conditions, PostgreSQL's scan of the subquery's path does the same
	 * work.
	 */
	if (rel->baserestrictinfo != NIL && rel->reloptkind == RELOPT_BASEREL &&
		rel->subroot->parse->sortClause == NIL)
		path_offer_best(rel, rel->reltarget);
}

/* Is this query a CTE whose rows are the same all through the statement? */
static bool
is_constant_cte(PlannerInfo *root)
{
	PlannerInfo *parent = root->parent_root;

	if (parent == NULL ||
		list_length(parent->cte_plan_ids) == list_length(parent->parse->cteList))
		return false;
	for (PlannerInfo *level = root; level != NULL; level = level->parent_root)
		if (level->hasRecursion || (level != root && level->plan_params != NIL))
			return false;
	return true;
}

void
subquery_share_cte(PlannerInfo *root, RelOptInfo *final)
{
	PathTarget *target = root->upper_targets[UPPERREL_FINAL];
	List *candidates = candidates_of(final)->candidates;
	Gathering gathering = {.columns = target->exprs, .is_shared = true};
	Path *path;

	if (candidates == NIL || !is_constant_cte(root) || root->parse->sortClause != NIL ||
		root->parse->setOperations != NULL || target->exprs == NIL)
		return;
	gathering.candidate =
		candidate_select(linitial(candidates), target->exprs, target->exprs);
	if (gathering.candidate == NULL || workers_check(gathering.candidate) != NULL ||
		workers_find_plain(gathering.candidate->all_workers) >= 0)
		return;
	gathering.rows = ((Path *) linitial(final->pathlist))->rows;
	path = path_make(final, target, &gathering);
	path->startup_cost = path->total_cost /= SHARING_ALLOWANCE;
	if (path_offer(final, path, gathering.candidate))
		candidates_of(final)->shared = gathering.candidate;
}

static int
find_cte_plan(PlannerInfo *root, const RangeTblEntry *rte)
{
	ListCell *cte;
	ListCell *plan;

	for (Index level = 0; level < rte->ctelevelsup; level++)
		root = root->parent_root;
	forboth (cte, root->parse->cteList, plan, root->cte_plan_ids)
		if (strcmp(lfirst_node(CommonTableExpr, cte)->ctename, rte->ctename) == 0)
			return lfirst_int(plan);
	elog(ERROR, "could not find plan for CTE \"%s\"", rte->ctename);
}

void
subquery_add_cte_candidate(PlannerInfo *root, RelOptInfo *rel)
{
	int plan = find_cte_plan(root, planner_rt_fetch(rel->relid, root));
	RelCandidates *inner =
		candidates_peek(final_relation(list_nth(root->glob->subroots, plan - 1)));
	List *vars = NIL;
	Candidate *scan;
	ListCell *cell;

	if (inner == NULL || !inner->is_remote)
		return;
	candidates_of(rel)->is_remote = true;
	candidates_of(rel)->reason =
		reason_make(REASON_STATEMENT, "a CTE is finished on the coordinator");
	if (inner->shared == NULL ||
		!scan_is_shared(list_nth(root->glob->subplans, plan - 1)) ||
		rel->lateral_relids != NULL || scope_rechecks_rows(root) ||
		!collect_vars(rel, &vars))
		return;

	scan = candidate_make(CANDIDATE_SHARED, NIL);
	foreach (cell, inner->shared->columns)
		scan->columns = lappend(scan->columns,
								makeVar((int) rel->relid,
										(AttrNumber) (foreach_current_index(cell) + 1),
										exprType(lfirst(cell)), exprTypmod(lfirst(cell)),
										exprCollation(lfirst(cell)), 0));
	scan->root = root;
	scan->relation = rel->relid;
	scan->cte_plan = plan;
	scan->placement = placement_rename(&inner->shared->placement, inner->shared->columns,
									   scan->columns);
	scan->rows = rel->tuples;
	scan->source = inner->shared->source;
	scan->needs = inner->shared->needs;
	scan->all_workers = inner->shared->all_workers;
	add_relation_candidate(rel, scan);
}
