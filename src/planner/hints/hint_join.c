/*
 * hint_join.c
 *	  What the hints ask of one join.
 *
 * A hint rules no candidate out.  A candidate that follows it gets fewer deviations, and
 * so beats any that does not, in every join order.  Where no candidate can follow it,
 * the plan is the same as without the hint.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/compat.h"
#include "planner/core/attempt.h"
#include "planner/core/candidate.h"
#include "planner/core/join_request.h"
#include "planner/hints/hint.h"
#include "planner/hints/hint_join.h"
#include "planner/hints/hint_names.h"
#include "planner/hints/hints.h"

static const JoinMethod methods[] = {
	[HINT_REPLICATE_NL] = METHOD_NESTED_LOOP,
	[HINT_SHUFFLE_HASH] = METHOD_HASH,
	[HINT_SHUFFLE_MERGE] = METHOD_MERGE,
	[HINT_BROADCAST] = METHOD_AUTO,
};

JoinHints
hint_join_find(const JoinRequest *request)
{
	HintOutcome *outcome = attempt_hints();
	JoinHints hints = {0};
	ListCell *cell;

	if (outcome == NULL)
		return hints;
	foreach (cell, outcome->statement->targets)
		for (int side = 0; side < 2; side++)
			if (hint_target_is(lfirst(cell), request->root, request->sides[side]->relids))
				hints.sides[side] =
					bms_add_member(hints.sides[side], foreach_current_index(cell));
	hints.all = bms_union(hints.sides[0], hints.sides[1]);
	return hints;
}

/* The text is copied because GEQO may free it long before the warning is raised. */
void
hint_join_refuse(const Bitmapset *targets, const char *problem)
{
	HintOutcome *outcome = attempt_hints();

	foreach_member (id, targets)
		if (outcome->problems[id] == NULL)
			outcome->problems[id] =
				MemoryContextStrdup(GetMemoryChunkContext(outcome), problem);
}

static void
note_rivals(HintOutcome *outcome, int id, const Bitmapset *rivals)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(outcome));

	outcome->rivals[id] = bms_add_members(outcome->rivals[id], rivals);
	MemoryContextSwitchTo(caller);
}

void
hint_join_restrict(JoinHints *hints, const char *problems[][2])
{
	HintOutcome *outcome = attempt_hints();

	for (int side = 0; side < 2; side++)
		foreach_member (id, hints->sides[side])
		{
			const char *problem = problems[hint_target(outcome, id)->kind][side];

			if (problem == NULL)
				continue;
			hint_join_refuse(bms_make_singleton(id), problem);
			hints->sides[side] = bms_del_member(hints->sides[side], id);
		}
	hints->all = bms_union(hints->sides[0], hints->sides[1]);
	foreach_member (id, hints->all)
		note_rivals(outcome, id, hints->all);
}

static Bitmapset *
of_kind(const Bitmapset *targets, HintKind kind)
{
	Bitmapset *result = NULL;

	foreach_member (id, targets)
		if (hint_target(attempt_hints(), id)->kind == kind)
			result = bms_add_member(result, id);
	return result;
}

bool
hint_join_copies(const JoinHints *hints, int side)
{
	return of_kind(hints->sides[side], HINT_BROADCAST) != NULL ||
		   of_kind(hints->all, HINT_REPLICATE_NL) != NULL;
}

static Bitmapset *
best_followed(const JoinHints *hints, const Candidate *join)
{
	const Candidate *outer = linitial(join->inputs);
	Bitmapset *first;

	if (join->strategy == STRATEGY_BROADCAST)
	{
		first = of_kind(hints->sides[outer->kind == CANDIDATE_BROADCAST ? 0 : 1],
						HINT_BROADCAST);
		return first ? first : of_kind(hints->all, HINT_REPLICATE_NL);
	}
	if (join->strategy != STRATEGY_SHUFFLE)
		return NULL;
	first = of_kind(hints->all, HINT_SHUFFLE_MERGE);
	return first ? first : of_kind(hints->all, HINT_SHUFFLE_HASH);
}

bool
hint_join_follow(const JoinHints *hints, Candidate *join)
{
	Bitmapset *followed = hints->all ? best_followed(hints, join) : NULL;
	const HintTarget *target;

	if (followed == NULL)
		return false;
	target = hint_target(attempt_hints(), bms_next_member(followed, -1));
	join->hint = target->label;
	join->method = methods[target->kind];
	join->hints = bms_union(join->hints, followed);
	join->deviations -= hints_weight(attempt_hints(), followed);
	return true;
}
