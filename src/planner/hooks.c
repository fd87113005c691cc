/*
 * hooks.c
 *	  The coordinator's planner hooks.
 *
 * PostgreSQL calls them as it builds each relation, from the tables upwards, and they
 * give the relation its candidates.  The best candidate is offered back as an ordinary
 * path.  So PostgreSQL's own search still chooses the join order, and it does so with
 * the cost of moving rows included.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "optimizer/geqo.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"

#include "base/compat.h"
#include "planner/core/attempt.h"
#include "planner/core/candidates.h"
#include "planner/core/cost.h"
#include "planner/core/join_request.h"
#include "planner/core/scope.h"
#include "planner/core/shards.h"
#include "planner/hooks.h"
#include "planner/planning.h"
#include "planner/search/aggregate.h"
#include "planner/search/decisions.h"
#include "planner/search/join.h"
#include "planner/search/ordering.h"
#include "planner/search/path.h"
#include "planner/search/set_operation.h"
#include "planner/search/subquery.h"
#include "planner/search/table.h"
#include "planner/stock/stock_paths.h"
#include "planner/write/write_path.h"
#include "planner/estimates/join_rows.h"
#include "planner/estimates/supply.h"
#include "remote/handshake.h"
#include "stage/stage_planner.h"

static set_rel_pathlist_hook_type next_rel_hook;
static set_join_pathlist_hook_type next_join_hook;
static join_search_hook_type next_search_hook;
static create_upper_paths_hook_type next_upper_hook;

/* A statement that loads the library as it is planned is left to the stock planner. */
static bool
is_at_work(void)
{
	return join_opt_settings.enabled && attempt_is_under_way();
}

static void
mark_parents_remote(PlannerInfo *root, RelOptInfo *rel)
{
	while (rel->reloptkind == RELOPT_OTHER_MEMBER_REL)
	{
		rel = find_base_rel(root, (int) root->append_rel_array[rel->relid]->parent_relid);
		candidates_of(rel)->is_remote = true;
	}
}

/*
 * A table on a server that is not a worker gets no candidate.  It is still marked as
 * remote, so that its joins are reported as not distributed, with the reason.
 */
static void
on_foreign_table(PlannerInfo *root, RelOptInfo *rel)
{
	bool is_on_worker = shards_is_on_worker(rel);

	stock_restrict_rewritten(rel);
	if (is_on_worker)
		attempt_note_remote();
	if (!scope_may_distribute(root))
		return;
	candidates_of(rel)->is_remote = true;
	candidates_of(rel)->is_shard = is_on_worker;
	if (is_on_worker)
		cost_reprice_foreign_paths(root, rel);
}

/*
 * PostgreSQL calls this for the partitions of a table, and for the branches of a UNION
 * ALL, before it calls it for their parent.
 */
static void
on_base_relation(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	if (next_rel_hook)
		next_rel_hook(root, rel, rti, rte);
	if (!is_at_work() || IS_DUMMY_REL(rel))
		return;

	if (rte->rtekind == RTE_RELATION && !rte->inh && shards_is_remote(rel) &&
		OidIsValid(get_extension_oid(EXTENSION_NAME, true)))
		on_foreign_table(root, rel);
	else if (rte->rtekind == RTE_SUBQUERY && !rte->inh)
		subquery_add_candidates(root, rel);
	else if (rte->rtekind == RTE_CTE && !rte->self_reference)
		subquery_add_cte_candidate(root, rel);
	if (!candidates_is_remote(rel))
		return;

	mark_parents_remote(root, rel);
	if (rte->rtekind == RTE_RELATION && rte->inh)
		statistics_count_parent(root, rel);
	if (rte->rtekind == RTE_RELATION && shards_is_whole_table(root, rel))
		table_add_candidates(root, rel);
	else if (rte->rtekind == RTE_SUBQUERY && rte->inh)
		set_operation_add_union_all(root, rel);
}

/*
 * The join hook runs for each pair of sides.  But postgres_fdw makes its paths for a join
 * only once, for the first pair that it is shown, and sets fdw_private when it does.
 */
static void
adjust_foreign_join(PlannerInfo *root, RelOptInfo *rel)
{
	RelCandidates *entry = candidates_of(rel);

	if (rel->fdw_private == NULL || entry->is_adjusted)
		return;
	entry->is_adjusted = true;
	stock_restrict_rewritten(rel);
	if (shards_is_on_worker(rel))
		cost_reprice_foreign_paths(root, rel);
}

static void
on_join(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer, RelOptInfo *inner,
		JoinType type, JoinPathExtraData *extra)
{
	JoinRequest request = {root,		 rel, {outer, inner}, type, extra->restrictlist,
						   extra->sjinfo};

	if (next_join_hook)
		next_join_hook(root, rel, outer, inner, type, extra);
	if (stage_planner_is_at_work() && rel->reloptkind == RELOPT_JOINREL)
		join_rows_correct(&request);
	stage_planner_on_join(root, rel, outer, inner, type, extra);
	if (!is_at_work() || !candidates_any_remote(root, rel->relids))
		return;

	candidates_of(rel)->is_remote = true;
	adjust_foreign_join(root, rel);
	if (rel->reloptkind != RELOPT_JOINREL)
		return;
	if (!candidates_of(rel)->is_estimated)
		join_rows_correct(&request);
	candidates_of(rel)->is_estimated = true;
	join_add_candidates(&request);

	/*
	 * We offer our path again after each pair of sides, because add_path() may have
	 * dropped it in favour of the stock paths of this pair.
	 */
	path_offer_best(rel, rel->reltarget);
}

/* Could anybody but us offer to compute a join of this query level? */
static bool
others_offer_joins(PlannerInfo *root)
{
	if (set_join_pathlist_hook != on_join || next_join_hook != NULL)
		return true;
	for (int i = 1; i < root->simple_rel_array_size; i++)
		if (root->simple_rel_array[i] != NULL &&
			stock_is_unsupervised(root->simple_rel_array[i]))
			return true;
	return false;
}

/*
 * Before version 17, PostgreSQL shows a join to no extension or wrapper if it has a
 * gate, which is a condition that reads no column: their plans would silently lack it.
 * Our plans evaluate gates, so we make the search believe that the query has none.
 * Besides that test, only createplan.c reads the flag, and it runs after we have
 * restored it.
 */
static RelOptInfo *
on_join_search(PlannerInfo *root, int levels, List *initial_rels)
{
	bool has_gates = root->hasPseudoConstantQuals;
	RelOptInfo *result;

	if (has_gates && is_at_work() && !others_offer_joins(root))
		root->hasPseudoConstantQuals = false;
	if (next_search_hook)
		result = next_search_hook(root, levels, initial_rels);
	else if (enable_geqo && levels >= geqo_threshold)
		result = geqo(root, levels, initial_rels);
	else
		result = standard_join_search(root, levels, initial_rels);
	root->hasPseudoConstantQuals |= has_gates;
	return result;
}

static void
add_upper_candidates(PlannerInfo *root, UpperRelationKind kind, RelOptInfo *input,
					 RelOptInfo *output, void *extra)
{
	switch (kind)
	{
		case UPPERREL_GROUP_AGG:
			aggregate_add_candidates(root, input, output, extra);
			break;
		case UPPERREL_WINDOW:
			ordering_add_windows(root, input, output);
			break;
		case UPPERREL_DISTINCT:
			if (root->parse->hasDistinctOn)
				ordering_add_distinct_on(root, input, output);
			else
				aggregate_add_distinct(root, input, output);
			break;
		case UPPERREL_ORDERED:
			ordering_add_top_rows(root, input, output);
			candidates_of(output)->candidates = candidates_of(input)->candidates;
			break;
		case UPPERREL_FINAL:
			if (((FinalPathExtraData *) extra)->limit_needed)
				ordering_add_limit(root, input, output, extra);
			else
			{
				ordering_add_fence(root, input, output);
				path_offer_excerpts(root, input, output);
			}
			subquery_share_cte(root, output);
			break;
		default:
			break;
	}
}

static void
on_upper_relation(PlannerInfo *root, UpperRelationKind kind, RelOptInfo *input,
				  RelOptInfo *output, void *extra)
{
	const Write *write = kind == UPPERREL_FINAL ? attempt_write(root) : NULL;
	RelCandidates *below;

	if (next_upper_hook)
		next_upper_hook(root, kind, input, output, extra);
	path_restore_partitions(root);
	if (write != NULL)
	{
		write_path_set(root, write, input, output);
		decisions_log(root, output);
		return;
	}
	if (!is_at_work() || input == NULL || IS_OTHER_REL(output))
		return;

	/* The result of a stock write is that of RETURNING, which no candidate computes. */
	if (kind == UPPERREL_FINAL && root->parse->commandType != CMD_SELECT)
		input = NULL;

	/*
	 * PostgreSQL evaluates the set-returning functions of a select list at some point
	 * after the grouping.  No candidate does that, so with such functions nothing after
	 * the grouping can run on the workers.
	 */
	below = input != NULL ? candidates_peek(input) : NULL;
	if (below != NULL && below->candidates != NIL && !IS_DUMMY_REL(input) &&
		(!root->parse->hasTargetSRFs || kind == UPPERREL_GROUP_AGG))
		add_upper_candidates(root, kind, input, output, extra);
	if (kind != UPPERREL_FINAL)
		return;

	if (root->parse->setOperations != NULL && root->parent_root != NULL)
		set_operation_add_candidate(root, output);
	if (!candidates_any_remote(root, root->all_baserels))
		return;
	candidates_of(output)->is_remote = true;
	decisions_log(root, output);
}

void
planner_init(void)
{
	planning_init();
	stock_init();
	next_rel_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = on_base_relation;
	next_join_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = on_join;
	next_upper_hook = create_upper_paths_hook;
	create_upper_paths_hook = on_upper_relation;
	if (!COMPAT_HOOK_SEES_GATED_JOINS)
	{
		next_search_hook = join_search_hook;
		join_search_hook = on_join_search;
	}
}
