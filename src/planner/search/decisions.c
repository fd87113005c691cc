/*
 * decisions.c
 *	  Puts the planner's decisions into words: EXPLAIN's Reason, and log_decisions.
 */
#include "postgres.h"

#include "nodes/extensible.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"

#include "base/compat.h"
#include "planner/planner.h"

static const char *const source_names[] = {
	[ESTIMATE_STATISTICS] = "from statistics",
	[ESTIMATE_REMOTE] = "from use_remote_estimate",
	[ESTIMATE_WORKERS] = "from the workers' statistics, as the coordinator has none",
	[ESTIMATE_WORKERS_STALE] =
		"from the workers, as the coordinator's statistics are stale",
	[ESTIMATE_FILE_SIZES] = "from the workers' file sizes, as ANALYZE has not run",
	[ESTIMATE_MISSING] = "a guess, as ANALYZE has not run",
};

static char *
describe_size(const Candidate *side)
{
	return psprintf("%s is %s (%s)", candidate_name(side),
					settings_format_size(candidate_bytes(side)),
					source_names[side->source]);
}

static char *
describe_threshold(void)
{
	if (join_opt_settings.broadcast_threshold < 0)
		return "broadcast_threshold is -1";
	return psprintf("broadcast_threshold is %s",
					settings_format_size(join_opt_settings.broadcast_threshold * 1024.0));
}

static char *
describe_movement(const Candidate *join)
{
	const Candidate *outer = linitial(join->inputs);
	const Candidate *inner = lsecond(join->inputs);
	const Candidate *moved = outer->kind == CANDIDATE_SHUFFLE ? outer : inner;

	if (join->strategy == STRATEGY_COLOCATED)
		return bms_membership(join->placement.workers) == BMS_SINGLETON
				   ? "the rows that can match are on one server"
				   : "both sides are placed alike by the join key";
	if (join->strategy == STRATEGY_BROADCAST)
		return describe_size(outer->kind == CANDIDATE_BROADCAST ? outer : inner);
	for (int side = 0; side < 2; side++)
	{
		const Candidate *shuffle = side == 0 ? outer : inner;

		if (shuffle->kind == CANDIDATE_SHUFFLE &&
			((Candidate *) linitial(shuffle->inputs))->lookup)
			return psprintf("%s, and its keys are looked up in %s",
							describe_size(side == 0 ? inner : outer),
							candidate_name(shuffle));
	}
	if (outer->kind == inner->kind)
		return psprintf("both sides move: %s, %s", describe_size(outer),
						describe_size(inner));
	return psprintf("%s and moves to %s", describe_size(moved),
					candidate_name(moved == outer ? inner : outer));
}

char *
decisions_reason(const Candidate *join)
{
	Strategy forced = join_opt_settings.strategy;
	char *movement = describe_movement(join);

	if (join->hint != NULL)
		return psprintf("hint %s; %s", join->hint, movement);
	if (forced != STRATEGY_AUTO)
		return psprintf("strategy is %s%s; %s",
						forced == STRATEGY_BROADCAST ? "broadcast" : "shuffle",
						forced == join->strategy ? "" : ", which is not legal here",
						movement);
	if (join->strategy == STRATEGY_COLOCATED)
		return movement;
	return psprintf("%s; %s", movement, describe_threshold());
}

static const char *
why_not_distributed(PlannerInfo *root, Path *path)
{
	RelCandidates *entry = candidates_peek(path->parent);

	if (IsA(path, ForeignPath) && shards_is_on_worker(path->parent))
		return "postgres_fdw sends it whole to its one server";
	if (candidates_best(path->parent) != NULL)
		return "the stock plan is estimated to be cheaper";
	if (entry != NULL && entry->reason != NULL)
		return entry->reason;
	if (entry == NULL && !COMPAT_HOOK_SEES_GATED_JOINS)
		return "it has a condition that reads no column, which needs PostgreSQL 17";
	return "a side is made unique first";
}

static void
log_joins(PlannerInfo *root, Path *path)
{
	List *inputs = path_inputs(path);
	ListCell *cell;
	bool joins = IsA(path, NestPath) || IsA(path, MergePath) || IsA(path, HashPath) ||
				 IsA(path, AppendPath) || IsA(path, MergeAppendPath) ||
				 IsA(path, ForeignPath);

	foreach (cell, inputs)
		log_joins(root, lfirst(cell));
	if (joins && path->parent->reloptkind == RELOPT_JOINREL &&
		!IS_DUMMY_REL(path->parent) &&
		planner_reads_remote_table(root, path->parent->relids))
		planning_note_fallback(decisions_fallback(
			relations_name(root, path->parent->relids), why_not_distributed(root, path)));
}

void
decisions_log(PlannerInfo *root, RelOptInfo *final)
{
	/* The planner is about to make the same choice. */
	set_cheapest(final);
	log_joins(root, get_cheapest_fractional_path(final, root->tuple_fraction));
}
