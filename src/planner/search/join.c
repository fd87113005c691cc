/*
 * join.c
 *	  Chooses the pairs of candidates from which a join's own are made.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/compat.h"
#include "planner/core/attempt.h"
#include "planner/core/cost.h"
#include "planner/core/path_tree.h"
#include "planner/hints/hint_paths.h"
#include "planner/hints/hints.h"
#include "planner/search/expand.h"
#include "planner/search/join.h"
#include "planner/search/local.h"
#include "planner/search/reduce.h"
#include "planner/search/strategies.h"

/*
 * Do the two inputs alone cost more than the join may?  That is so for most pairs of a
 * large join search, and saves us from analyzing them.
 */
static bool
is_hopeless(const JoinShape *shape, Candidate *const *sides)
{
	Candidate least = {.cost = sides[OUTER]->cost + sides[INNER]->cost,
					   .deviations = sides[OUTER]->deviations + sides[INNER]->deviations};

	least.deviations -= hints_weight(attempt_hints(), shape->hints.all);

	/* A long search gives up the dearer candidates that are only placed better. */
	if (attempt_is_long() && shape->entry->candidates != NIL)
	{
		const Candidate *best = linitial(shape->entry->candidates);

		least.cost +=
			cost_least_join(sides, shape->request->rel->rows, best->all_workers);
		least.cost *= 1.01;
		return !candidate_is_better(&least, best);
	}
	return candidates_rule_out(shape->entry, &least);
}

/*
 * Returns a side's candidates.  A side that has none is computed on the coordinator, by
 * its cheapest path, and its rows are sent to the workers from there.
 */
static List *
input_candidates(PlannerInfo *root, RelOptInfo *rel)
{
	RelCandidates *entry = candidates_of(rel);

	if (entry->candidates != NIL && !IS_DUMMY_REL(rel))
		return entry->candidates;
	if (entry->local == NULL)
	{
		/* The candidate is kept with the side, which under GEQO outlives this join. */
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(rel));
		const Candidate *gathered = path_candidate(rel->cheapest_total_path);

		entry->local =
			local_candidate(root, rel->cheapest_total_path, &entry->local_problem);
		MemoryContextSwitchTo(caller);

		/*
		 * If the side's joins run on the workers and are then gathered, they deviate
		 * only as far as their candidate does.  If they run the stock way, each one
		 * defies a forced strategy.
		 */
		if (gathered != NULL)
			entry->local->deviations = gathered->deviations;
		else if (join_opt_settings.strategy != STRATEGY_AUTO && entry->is_remote &&
				 IS_JOIN_REL(rel))
			entry->local->deviations += bms_num_members(rel->relids);
	}
	return list_make1(entry->local);
}

static void
drop_illegal_hints(JoinShape *shape)
{
	JoinType type = shape->request->type;
	const char *problems[HINT_BROADCAST + 1][2] = {0};

	for (int side = 0; side < 2; side++)
	{
		if (!may_copy_a_side(type))
			problems[HINT_BROADCAST][side] = problems[HINT_REPLICATE_NL][side] =
				"neither side of a full join can be copied";
		else if (!join_may_copy(type, side))
			problems[HINT_BROADCAST][side] =
				join_shows(type, INNER)
					? "the preserved side of an outer join cannot be copied"
					: "the outer side of a semi or anti join cannot be copied";
		if (shape->keys == NIL)
			problems[HINT_SHUFFLE_HASH][side] = problems[HINT_SHUFFLE_MERGE][side] =
				"the join has no equality to shuffle by";
		else if (!shape->can_merge)
			problems[HINT_SHUFFLE_MERGE][side] = "the join's keys cannot be sorted";
	}
	hint_join_restrict(&shape->hints, problems);
}

static const Reason *
add_candidates(const JoinRequest *request, JoinHints hints, const JoinInputs *inputs)
{
	JoinShape shape = {request, candidates_of(request->rel), hints, inputs};
	List *outers = inputs->sides[OUTER];
	List *inners = inputs->sides[INNER];
	const Reason *problem;
	ListCell *outer;
	ListCell *inner;

	if (candidate_is_local((Candidate *) linitial(outers)) &&
		candidate_is_local((Candidate *) linitial(inners)))
	{
		problem = candidates_of(request->sides[OUTER])->reason;
		if (problem == NULL)
			problem = candidates_of(request->sides[INNER])->reason;
		return problem ? problem
					   : reason_make(REASON_STATEMENT, "neither side is on the workers");
	}
	for (int side = 0; side < 2; side++)
		if (candidate_is_local((Candidate *) linitial(inputs->sides[side])) &&
			candidates_of(request->sides[side])->local_problem != NULL)
			return candidates_of(request->sides[side])->local_problem;
	if (is_hopeless(&shape, (Candidate *[]){linitial(outers), linitial(inners)}))
		return NULL;
	problem = join_shape_analyze(&shape);
	if (problem != NULL)
		return problem;
	if (hints.all != NULL)
		drop_illegal_hints(&shape);
	if (!join_shows(request->type, INNER))
		inners = reduce_to_distinct(inners, shape.conditions);

	foreach (outer, outers)
		foreach (inner, inners)
		{
			Candidate *sides[2] = {lfirst(outer), lfirst(inner)};

			if (!is_hopeless(&shape, sides))
				strategies_try(
					&shape, sides,
					foreach_current_index(outer) + foreach_current_index(inner) == 0);
		}
	return shape.problem;
}

/*
 * Joins a side's candidate that has a residual or a prefix.  Either is right only if each
 * row of the result stems from one row of that side, whatever other rows that side has.
 */
static void
add_variant(const JoinRequest *request, JoinHints hints, JoinInputs inputs, int side,
			const Candidate *variant)
{
	Candidate *input;

	if (variant == NULL || IS_DUMMY_REL(request->sides[side]) ||
		join_pads(request->type, side) || !join_shows(request->type, side))
		return;
	input = memcpy(palloc(sizeof(Candidate)), variant, sizeof(Candidate));
	input->residual = NIL;
	inputs.sides[side] = list_make1(input);
	inputs.residual = variant->residual;
	inputs.growth = variant->rows / Max(request->sides[side]->rows, 1);
	(void) add_candidates(request, hints, &inputs);
}

static const Reason *
add_joins(const JoinRequest *request)
{
	JoinHints hints = hint_join_find(request);
	JoinInputs inputs = {{input_candidates(request->root, request->sides[OUTER]),
						  input_candidates(request->root, request->sides[INNER])},
						 NIL,
						 1};
	const Reason *problem = add_candidates(request, hints, &inputs);

	if (problem != NULL)
		hint_join_refuse(hints.all, problem->detail);
	for (int side = 0; side < 2; side++)
	{
		const RelCandidates *entry = candidates_of(request->sides[side]);

		add_variant(request, hints, inputs, side, entry->with_residual);
		if (hints.all == NULL)
			add_variant(request, hints, inputs, side, entry->with_prefix);
	}
	return problem;
}

void
join_add_candidates(const JoinRequest *request)
{
	RelCandidates *entry = candidates_of(request->rel);
	JoinType type = request->type;
	const Reason *problem;

	attempt_note_join_search(request->root);
	hint_paths_sift(request);

	/*
	 * A right join of any kind is also offered the other way round, and one that makes a
	 * side unique first is also offered as a semi join.
	 */
	if (!join_is_known(type))
		return;

	/*
	 * PostgreSQL offers a symmetric join with its sides in both orders.  We try to move
	 * each side anyway, so one order is enough.
	 */
	if (expand_applies(request))
	{
		entry->reason = NULL;
		problem = expand_add_candidates(request);
	}
	else if (join_is_symmetric(type) && bms_compare(request->sides[OUTER]->relids,
													request->sides[INNER]->relids) > 0)
		return;
	else
		problem = add_joins(request);
	if (entry->reason == NULL && candidates_best(request->rel) == NULL)
		entry->reason = problem;
}
