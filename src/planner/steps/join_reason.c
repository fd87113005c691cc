/*
 * join_reason.c
 *	  Says why a join got its strategy, for EXPLAIN's Reason.
 */
#include "postgres.h"

#include "planner/core/candidate.h"
#include "planner/steps/join_reason.h"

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

	if (outer->is_replica || inner->is_replica)
		return psprintf("%s is replicated, so nothing moves",
						candidate_name(outer->is_replica ? outer : inner));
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
join_reason(const Candidate *join)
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
