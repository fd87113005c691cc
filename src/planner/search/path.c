/*
 * path.c
 *	  Offers PostgreSQL a candidate, gathered, as a CustomPath.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "base/compat.h"
#include "planner/core/attempt.h"
#include "planner/core/candidate.h"
#include "planner/core/candidates.h"
#include "planner/core/cost.h"
#include "planner/core/gathering.h"
#include "planner/core/invariants.h"
#include "planner/core/path_tree.h"
#include "planner/core/shards.h"
#include "planner/core/workers.h"
#include "planner/hints/hint_join.h"
#include "planner/hints/hint_paths.h"
#include "planner/hints/hints.h"
#include "planner/search/excerpt.h"
#include "planner/search/path.h"
#include "planner/steps/levels.h"
#include "planner/steps/scan_plan.h"

/* A plan that is dearer than the stock one by both of these would run for minutes. */
#define ABSURD_FACTOR 100
#define ABSURD_COST 1e6

/* The coordinator's conditions alone may cost so many times the whole stock plan. */
#define RESIDUAL_FACTOR 10

Path *
path_make(RelOptInfo *rel, PathTarget *target, const Gathering *gathering)
{
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;

	Assert(candidate_is_complete(gathering->candidate));
	path->pathtype = T_CustomScan;
	path->parent = rel;
	path->pathtarget = target;
	path->rows = gathering->rows;
	compat_set_disabled_nodes(path, gathering->candidate->disabled_nodes);

	/* All stages run before the first row comes. */
	path->startup_cost = gathering_cost(gathering);
	path->total_cost = path->startup_cost + target->cost.per_tuple * path->rows;

	custom->methods = &scan_plan_methods;
	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	custom->custom_paths = steps_local_paths(gathering->candidate);
	custom->custom_private =
		list_make1(memcpy(palloc(sizeof(Gathering)), gathering, sizeof(Gathering)));
	return path;
}

/*
 * A forced strategy prefers any join order that distributes more joins, even one that
 * begins with the cross product of two large tables.  Nobody means that by the setting.
 *
 * Nor does it ask for more work on the coordinator.  A condition that stays there, and
 * asks the workers about each row, makes even a small cross product take minutes.
 */
static bool
is_absurd(const Path *path, const Candidate *candidate, const Path *rival)
{
	QualCost residual;

	cost_qual_eval(&residual, candidate->residual, candidate->root);
	return path->total_cost > ABSURD_FACTOR * rival->total_cost + ABSURD_COST ||
		   residual.per_tuple * candidate->rows > RESIDUAL_FACTOR * rival->total_cost;
}

bool
path_offer(RelOptInfo *rel, Path *path, const Candidate *candidate)
{
	Path *rival = path_cheapest(rel);
	int64 weight = hints_weight(attempt_hints(), candidate->hints);
	int64 rival_weight = hint_paths_weight(rival);
	bool forced = join_opt_settings.strategy != STRATEGY_AUTO;
	const Reason *problem;

	hint_paths_require(rel, rival_weight);
	if (weight < rival_weight)
		return false;
	if (weight == rival_weight && rival != NULL &&
		(forced ? is_absurd(path, candidate, rival)
				: compare_path_costs(path, rival, TOTAL_COST) >= 0))
		return false;
	problem = workers_confirm(candidate);
	if (problem != NULL)
	{
		candidates_discard(rel, problem);
		hint_join_refuse(candidate->hints, problem->detail);
		return false;
	}

	if (forced)
		rel->pathlist = rel->partial_pathlist = NIL;
	hint_paths_require(rel, weight);
	add_path(rel, path);

	/*
	 * If the topmost join counts as partitioned, PostgreSQL throws its paths away and
	 * builds new ones from the partitions' joins.  Ours would be lost.  So would that of
	 * a query's only table, whose partitions are needed again to prune them.
	 */
	if (IS_SIMPLE_REL(rel) && !bms_equal(rel->relids, candidate->root->all_baserels))
		return true;
	if (IS_SIMPLE_REL(rel))
		candidates_of(rel)->hidden_partitions = rel->nparts;
	rel->nparts = 0;
	return true;
}

/*
 * A condition that cannot be shipped can be applied last, to the gathered rows.  Another
 * join order applies it early, on the coordinator, even to a cross product, and sends
 * the result out again.  That yields a candidate with no residual, which
 * candidates_best() would prefer.  So such candidates are dropped here, unless they
 * really are cheaper.
 */
static void
drop_detours(RelCandidates *entry, PathTarget *target)
{
	Gathering gathering;
	Candidate direct;

	if (entry == NULL || entry->with_residual == NULL || entry->candidates == NIL)
		return;
	gathering = gathering_for_target(entry->with_residual, target);
	direct = *entry->with_residual;
	direct.cost = gathering_cost(&gathering);
	if (candidate_is_better(&direct, linitial(entry->candidates)))
		entry->candidates = NIL;
}

void
path_offer_best(RelOptInfo *rel, PathTarget *target)
{
	Candidate *best;
	Gathering gathering;

	drop_detours(candidates_peek(rel), target);
	best = candidates_best(rel);

	/* Only a forced strategy or a hint can have dropped a path that was any good. */
	if (best == NULL || (best == candidates_of(rel)->offered && attempt_hints() == NULL &&
						 join_opt_settings.strategy == STRATEGY_AUTO))
		return;
	candidates_of(rel)->offered = best;
	gathering = gathering_for_target(best, target);
	if (!IS_UPPER_REL(rel))
	{
		gathering.rows = rel->rows;
		gathering.extra_cost =
			cost_of_doubt(best, !bms_is_subset(best->root->all_baserels, rel->relids));
	}
	path_offer(rel, path_make(rel, target, &gathering), best);
}

/* In a join, a forced strategy or a hint is about the join, and not about its inputs. */
void
path_offer_scan(PlannerInfo *root, RelOptInfo *table)
{
	RelOptInfo shipped = *table;
	ListCell *cell;

	if (table->reloptkind != RELOPT_BASEREL ||
		(bms_membership(root->all_baserels) == BMS_MULTIPLE &&
		 (join_opt_settings.strategy != STRATEGY_AUTO || attempt_hints() != NULL)))
		return;
	shipped.baserestrictinfo = NIL;
	foreach (cell, table->baserestrictinfo)
		if (!list_member_ptr(candidates_best(table)->residual,
							 lfirst_node(RestrictInfo, cell)->clause))
			shipped.baserestrictinfo = lappend(shipped.baserestrictinfo, lfirst(cell));
	if (shards_has_kept_filter(root, &shipped))
		path_offer_best(table, table->reltarget);
}

void
path_restore_partitions(PlannerInfo *root)
{
	int table;

	if (bms_get_singleton_member(root->all_baserels, &table) &&
		candidates_peek(root->simple_rel_array[table]) != NULL)
	{
		RelOptInfo *rel = root->simple_rel_array[table];

		if (candidates_of(rel)->hidden_partitions > 0)
			rel->nparts = candidates_of(rel)->hidden_partitions;
	}
}

void
path_offer_excerpts(PlannerInfo *root, RelOptInfo *input, RelOptInfo *final)
{
	PathTarget *target = root->upper_targets[UPPERREL_FINAL];
	Candidate *best = candidates_best(input);
	Candidate *cut = IS_UPPER_REL(input) ? best : excerpt_early(best, target->exprs);
	Gathering gathering;

	if (cut == best)
		return;
	gathering = gathering_for_target(cut, target);
	path_offer(final, path_make(final, target, &gathering), cut);
}
