/*
 * aggregate.c
 *	  Aggregates in part on the workers, and combines the parts on the coordinator.
 *
 * The workers may split a group further than the query does, as they do when they
 * group an opaque value by its text: the coordinator groups again.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"

#include "compat.h"
#include "planner/columns.h"
#include "planner/cost.h"
#include "planner/planner.h"
#include "planner/workers.h"

/* What the query computes for each group. */
typedef struct Grouping
{
	List *keys;		  /* first those of GROUP BY, then columns that depend on them */
	List *aggregates; /* Aggrefs */
} Grouping;

static bool
collect_columns(Node *node, void *context)
{
	Grouping *grouping = context;

	if (node == NULL || columns_find(grouping->keys, node) >= 0)
		return false;
	if (IsA(node, Aggref))
		columns_add(&grouping->aggregates, node);
	else if (IsA(node, Var) || IsA(node, PlaceHolderVar))
		grouping->keys = lappend(grouping->keys, node);
	else
		return IsA(node, GroupingFunc) ||
			   expression_tree_walker(node, collect_columns, context);
	return false;
}

static bool
workers_can_group_by(List *keys)
{
	ListCell *cell;

	foreach (cell, keys)
		if (!OidIsValid(lookup_type_cache(type_on_worker(exprType(lfirst(cell))),
										  TYPECACHE_EQ_OPR)
							->eq_opr))
			return false;
	return true;
}

static Candidate *
make_partial(Candidate *input, const Grouping *grouping, List *partials, double groups)
{
	Candidate *partial = candidate_make(CANDIDATE_AGGREGATE, list_make1(input));
	int nworkers = bms_num_members(input->placement.workers);

	partial->keys = grouping->keys;
	partial->columns = list_concat_copy(grouping->keys, partials);
	partial->placement = (Placement){.workers = input->placement.workers};
	partial->rows = Min(groups * nworkers, Max(input->rows, nworkers));
	partial->width = columns_width(partial->columns);
	partial->cost += cost_aggregate(input->rows, partial->rows,
									list_length(partial->columns), nworkers);
	if (candidate_check(partial->columns, input->columns, &partial->needs) != NULL ||
		workers_check(partial) != NULL)
		return NULL;
	return partial;
}

void
aggregate_add_path(PlannerInfo *root, RelOptInfo *input_rel, RelOptInfo *grouped,
				   GroupPathExtraData *extra)
{
	List *clauses = root->parse->groupClause;
	Candidate *input = candidates_best(input_rel);
	Grouping grouping = {get_sortgrouplist_exprs(clauses, extra->targetList), NIL};
	SplitAggregates split = {0};
	Gathering gathering = {.combines = true, .group_clauses = clauses, .groups = 1};
	ListCell *cell;

	if (input == NULL || input->residual != NIL || root->parse->groupingSets != NIL ||
		!grouping_is_hashable(clauses))
		return;
	if (clauses != NIL)
		gathering.groups =
			estimate_num_groups(root, grouping.keys, input->rows, NULL, NULL);
	if (collect_columns((Node *) grouped->reltarget->exprs, &grouping) ||
		collect_columns(extra->havingQual, &grouping) ||
		!workers_can_group_by(grouping.keys))
		return;
	foreach (cell, grouping.aggregates)
		if (!partial_split(lfirst(cell), &split))
			return;
	if (grouping.keys == NIL && grouping.aggregates == NIL)
		return;

	gathering.candidate =
		make_partial(input, &grouping, split.partials, gathering.groups);
	if (gathering.candidate == NULL)
		return;
	gathering.columns = list_concat_copy(grouping.keys, grouping.aggregates);
	gathering.definitions = list_concat_copy(grouping.keys, split.finals);
	gathering.filters = (List *) extra->havingQual;
	gathering.rows =
		clamp_row_est(gathering.groups * clauselist_selectivity(root, gathering.filters,
																0, JOIN_INNER, NULL));
	gathering.extra_cost = cost_aggregate(gathering.candidate->rows, gathering.groups,
										  list_length(gathering.candidate->columns), 1);
	path_offer(grouped, &gathering);
}
