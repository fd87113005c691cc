/*
 * hooks.c
 *	  The coordinator's planner hooks.
 *
 * They fill in candidates as PostgreSQL builds each relation, so the join order stays
 * with its search, which sees our plans as ordinary paths.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"

#include "compat.h"
#include "planner/cost.h"
#include "planner/planner.h"
#include "remote/handshake.h"

static set_rel_pathlist_hook_type next_rel_hook;
static set_join_pathlist_hook_type next_join_hook;
static create_upper_paths_hook_type next_upper_hook;

/* A plain scan of one table gains nothing, and is left exactly as it is. */
static bool
has_work_for_workers(PlannerInfo *root)
{
	return bms_membership(root->all_baserels) == BMS_MULTIPLE || root->parse->hasAggs ||
		   root->parse->groupClause != NIL;
}

static bool
is_remote(RelOptInfo *rel)
{
	RelCandidates *entry = candidates_peek(rel);

	return entry != NULL && entry->is_remote;
}

static void
reprice_once(RelOptInfo *rel)
{
	RelCandidates *entry = candidates_of(rel);

	if (!entry->repriced)
		cost_reprice_foreign_paths(rel);
	entry->repriced = true;
	entry->is_remote = true;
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

static void
on_base_relation(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	if (next_rel_hook)
		next_rel_hook(root, rel, rti, rte);
	if (!join_opt_settings.enabled || IS_DUMMY_REL(rel) || !has_work_for_workers(root))
		return;

	/* Partitions come before their parent. */
	if (!rte->inh && shards_is_remote(rel) &&
		OidIsValid(get_extension_oid(EXTENSION_NAME, true)))
	{
		reprice_once(rel);
		mark_parents_remote(root, rel);
	}
	if (rel->reloptkind == RELOPT_BASEREL && is_remote(rel))
		shards_add_candidates(root, rel);
}

bool
planner_reads_remote_table(PlannerInfo *root, RelOptInfo *rel)
{
	foreach_member (relation, rel->relids)
		if (root->simple_rel_array[relation] &&
			is_remote(root->simple_rel_array[relation]))
			return true;
	return false;
}

static void
on_join(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer, RelOptInfo *inner,
		JoinType type, JoinPathExtraData *extra)
{
	JoinRequest request = {root, rel, {outer, inner}, type, extra->restrictlist};
	Candidate *best;

	if (next_join_hook)
		next_join_hook(root, rel, outer, inner, type, extra);
	if (!join_opt_settings.enabled || !planner_reads_remote_table(root, rel))
		return;

	/* postgres_fdw adds its path for a join before the first call, and only then. */
	reprice_once(rel);
	if (rel->reloptkind != RELOPT_JOINREL)
		return;
	join_add_candidates(&request);

	/* Every time, since the stock paths just added may have displaced ours. */
	best = candidates_best(rel);
	if (best != NULL)
		path_offer(rel, &(Gathering){.candidate = best,
									 .columns = best->columns,
									 .filters = best->residual,
									 .rows = rel->rows});
}

static void
on_upper_relation(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				  RelOptInfo *output, void *extra)
{
	if (next_upper_hook)
		next_upper_hook(root, stage, input, output, extra);
	if (!join_opt_settings.enabled)
		return;
	if (stage == UPPERREL_GROUP_AGG && !IS_OTHER_REL(output) && !IS_DUMMY_REL(input))
		aggregate_add_path(root, input, output, extra);
	else if (stage == UPPERREL_FINAL && join_opt_settings.log_decisions)
		decisions_log(root, output);
}

void
planner_init(void)
{
	next_rel_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = on_base_relation;
	next_join_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = on_join;
	next_upper_hook = create_upper_paths_hook;
	create_upper_paths_hook = on_upper_relation;
}
