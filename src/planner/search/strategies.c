/*
 * strategies.c
 *	  Makes a candidate for each legal way to bring a join's sides together.
 *
 * Every strategy ends with each worker joining what it has.  That is right if every
 * matching pair of rows meets on exactly one worker, and a row of a preserved side
 * meets all of its matches on one worker, as must an outer row of a semi join.  Equal
 * placement by the join keys gives both.  So does a copy of a whole side on each worker,
 * where base/join_rules.c allows one.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/lsyscache.h"

#include "planner/core/cost.h"
#include "planner/core/movement.h"
#include "planner/core/placement.h"
#include "planner/core/workers.h"
#include "planner/search/reduce.h"
#include "planner/search/replica.h"
#include "planner/search/strategies.h"

/*
 * Adds one more expression that tells where a row is.  In a padded row, an expression
 * that is not strict may have a value, and that would name the wrong worker.  So it is
 * left out.
 */
static List *
add_key(Placement *placement, List *alternatives, Expr *expr, bool padded)
{
	if ((padded && contain_nonstrict_functions((Node *) expr)) ||
		placement_has_key(alternatives, expr))
		return alternatives;
	if (padded)
		placement->padded = lappend(placement->padded, expr);
	return lappend(alternatives, expr);
}

/*
 * The result is placed by the keys of each side that was placed by keys, and by whatever
 * the join makes equal to those.
 */
static void
set_result_keys(const JoinShape *shape, Candidate *const *sides, Placement *placement)
{
	JoinType type = shape->request->type;
	int nsides = join_shows(type, INNER) ? 2 : 1;

	placement->padded =
		list_concat_copy(sides[OUTER]->placement.padded, sides[INNER]->placement.padded);
	for (int i = 0; i < placement->partitioning->nkeys; i++)
	{
		List *alternatives = NIL;

		for (int side = 0; side < nsides; side++)
		{
			List *own = sides[side]->placement.keys
							? list_nth(sides[side]->placement.keys, i)
							: NIL;
			ListCell *cell;

			foreach (cell, own)
				alternatives =
					add_key(placement, alternatives, lfirst(cell), join_pads(type, side));
			foreach (cell, shape->keys)
			{
				JoinKey *key = lfirst(cell);

				if (nsides == 2 && !join_preserves(type, 1 - side) &&
					placement_has_key(own, key->sides[side]) &&
					op_in_opfamily(key->operator, placement->partitioning->families[i]))
					alternatives = add_key(placement, alternatives, key->sides[1 - side],
										   join_pads(type, 1 - side));
			}
		}
		placement->keys = lappend(placement->keys, alternatives);
	}
}

/*
 * A worker can have a result only if it has rows of a preserved side, or of both sides.
 */
static Bitmapset *
result_workers(JoinType type, Bitmapset *outer, Bitmapset *inner)
{
	if (join_preserves(type, INNER))
		return bms_union(outer, inner);
	if (!join_preserves(type, OUTER) && bms_overlap(outer, inner))
		return bms_intersect(outer, inner);
	return outer;
}

static void
add_join(JoinShape *shape, Candidate *const *sides, Strategy strategy,
		 const Partitioning *partitioning)
{
	const JoinRequest *request = shape->request;
	Candidate *join =
		candidate_make(CANDIDATE_JOIN, list_make2(sides[OUTER], sides[INNER]));
	const Reason *problem;

	join->root = request->root;
	join->join_type = request->type;
	join->strategy = strategy;
	join->conditions = shape->conditions;
	join->filters = shape->filters;
	join->residual = shape->residual;
	join->join_keys = shape->keys;
	join->columns = shape->columns;
	join->definitions = shape->definitions;
	join->rows = shape->rows;
	join->width = shape->width;
	join->njoins++;
	if (!hint_join_follow(&shape->hints, join) &&
		join_opt_settings.strategy != STRATEGY_AUTO &&
		join_opt_settings.strategy != strategy)
		join->deviations++;
	join->is_forced = join->hint != NULL || join_opt_settings.strategy != STRATEGY_AUTO;
	needs_add(&join->needs, &shape->needs);

	join->placement =
		(Placement){result_workers(request->type, sides[OUTER]->placement.workers,
								   sides[INNER]->placement.workers),
					partitioning};
	join->cost += cost_join(join, shape->per_pair) - reduce_spared_work(join);
	if (candidates_rule_out(shape->entry, join) ||
		(join->prefixed_table != NULL && join->residual != NIL))
		return;
	if (partitioning != NULL)
		set_result_keys(shape, sides, &join->placement);
	placement_restrict(&join->placement, join->columns);

	problem = workers_check(join);
	if (problem == NULL)
		candidates_add(request->rel, join);
	else
		shape->problem = problem;
}

static void
try_colocated(JoinShape *shape, Candidate *const *sides)
{
	const Placement *outer = &sides[OUTER]->placement;
	const Placement *inner = &sides[INNER]->placement;
	const Partitioning *merged = NULL;

	if (outer->keys != NIL && list_length(outer->keys) == list_length(inner->keys) &&
		placement_match(outer, shape->keys, OUTER, inner) != NIL)
		merged = partitioning_merge(outer, inner);
	if (merged != NULL || (bms_membership(outer->workers) == BMS_SINGLETON &&
						   bms_equal(outer->workers, inner->workers)))
		add_join(shape, sides, STRATEGY_COLOCATED, merged);
}

static bool
may_broadcast(JoinShape *shape, const Candidate *side)
{
	/*
	 * A forced strategy distributes every join that it can, whatever the size.  Under a
	 * forced shuffle, a broadcast counts as a deviation, and so wins only where no
	 * shuffle is legal.
	 */
	if (join_opt_settings.strategy != STRATEGY_AUTO)
		return true;
	if (side->source == ESTIMATE_MISSING)
		shape->problem =
			reason_make(REASON_NO_STATISTICS,
						"only a broadcast is possible, and that side has no statistics");
	else if (candidate_bytes(side) > join_opt_settings.broadcast_threshold * 1024.0)
		shape->problem = reason_make(
			REASON_ABOVE_THRESHOLD,
			"only a broadcast is possible, and that side is above join_opt.broadcast_threshold");
	else
		return true;
	return false;
}

static void
try_broadcast(JoinShape *shape, Candidate *const *sides, int copied)
{
	Candidate *moved[2] = {sides[OUTER], sides[INNER]};
	Candidate *uncopied = sides[1 - copied];
	bool hinted = hint_join_copies(&shape->hints, copied);

	/* A prefix may have to grow to any size. */
	if (!join_may_copy(shape->request->type, copied) ||
		sides[copied]->prefixed_table != NULL ||
		(!hinted && !may_broadcast(shape, sides[copied])))
		return;
	if (candidate_is_local(uncopied))
	{
		Bitmapset *workers = sides[copied]->placement.workers;

		/*
		 * The other side is on the coordinator, and would have to be dealt to the
		 * workers.  If it may be copied, broadcasting it instead moves only one side.
		 */
		if (!hinted && join_may_copy(shape->request->type, 1 - copied))
			return;
		uncopied = moved[1 - copied] = movement_scatter(uncopied, workers);
	}
	moved[copied] = movement_broadcast(sides[copied], uncopied->placement.workers);
	add_join(shape, moved, STRATEGY_BROADCAST,
			 uncopied->placement.keys ? uncopied->placement.partitioning : NULL);
}

static void
try_replica(JoinShape *shape, Candidate *const *sides, int copied)
{
	Candidate *placed[2] = {sides[OUTER], sides[INNER]};
	const Candidate *uncopied = sides[1 - copied];

	if (!candidate_is_local(sides[copied]) ||
		!join_may_copy(shape->request->type, copied))
		return;
	placed[copied] =
		replica_candidate(shape->request->root, shape->request->sides[copied], uncopied);
	if (placed[copied] != NULL)
		add_join(shape, placed, STRATEGY_COLOCATED,
				 uncopied->placement.keys ? uncopied->placement.partitioning : NULL);
}

static void
try_shuffle_one(JoinShape *shape, Candidate *const *sides, int sent)
{
	Candidate *moved[2] = {sides[OUTER], sides[INNER]};
	const Placement *target = &sides[1 - sent]->placement;
	List *keys =
		join_keys_side(placement_match(target, shape->keys, 1 - sent, NULL), sent);
	const Partitioning *partitioning;

	if (keys == NIL)
		return;
	for (int i = 0; i < list_length(keys); i++)
		if (!partitioning_accepts(target->partitioning, i, exprType(list_nth(keys, i))))
			return;
	partitioning = partitioning_complete(target);
	moved[sent] = movement_shuffle(sides[sent], keys, partitioning, target->workers);
	add_join(shape, moved, STRATEGY_SHUFFLE, partitioning);
}

static void
shuffle_both(JoinShape *shape, Candidate *const *sides)
{
	Bitmapset *workers =
		bms_union(sides[OUTER]->placement.workers, sides[INNER]->placement.workers);
	int nbuckets =
		cost_choose_buckets(candidate_bytes(sides[OUTER]) + candidate_bytes(sides[INNER]),
							bms_num_members(workers));
	const Partitioning *partitioning =
		partitioning_by_hash(join_keys_side(shape->hash_keys, OUTER), nbuckets, workers);
	Candidate *moved[2];

	for (int side = 0; side < 2; side++)
		moved[side] = movement_shuffle(
			sides[side], join_keys_side(shape->hash_keys, side), partitioning, workers);
	add_join(shape, moved, STRATEGY_SHUFFLE, partitioning);
}

/*
 * Is a lookup of this side pointless?  If the side is placed by the join key, the other
 * side can be sent to it, and its workers use their indexes just as well.  A lookup
 * would move all of it if the other side turned out to be large.  But no join can probe
 * an index below a grouping or a window, whereas a list of keys gets there.
 */
static bool
is_better_left_in_place(const JoinShape *shape, Candidate *const *sides, int side)
{
	const Placement *placement = &sides[side]->placement;

	return !reduce_is_grouped(sides[side]) && placement->keys != NIL &&
		   placement_match(placement, shape->keys, side, NULL) != NIL &&
		   workers_find_plain(
			   bms_union(sides[OUTER]->all_workers, sides[INNER]->all_workers)) < 0;
}

/* Where one side has a few rows, the other reads and moves only their matches. */
static void
try_shuffle_both(JoinShape *shape, Candidate *const *sides)
{
	Candidate *reduced[2] = {sides[OUTER], sides[INNER]};
	int large = sides[INNER]->rows > sides[OUTER]->rows ? INNER : OUTER;

	if (shape->hash_keys == NIL)
		return;
	if (!join_preserves(shape->request->type, large) &&
		!is_better_left_in_place(shape, sides, large))
		reduced[large] = reduce_by_lookup(sides, large, linitial(shape->hash_keys));
	shuffle_both(shape, reduced);
}

/* With no key to shuffle by and no side to copy, a full join can run on one worker. */
static void
try_single_worker(JoinShape *shape, Candidate *const *sides)
{
	Candidate *moved[2] = {sides[OUTER], sides[INNER]};
	int larger =
		candidate_bytes(sides[INNER]) > candidate_bytes(sides[OUTER]) ? INNER : OUTER;
	Bitmapset *workers =
		sides[candidate_is_local(sides[larger]) ? 1 - larger : larger]->placement.workers;
	Bitmapset *worker = bms_make_singleton(bms_next_member(workers, -1));

	for (int side = 0; side < 2; side++)
		if (!bms_equal(sides[side]->placement.workers, worker))
			moved[side] = movement_scatter(sides[side], worker);
	if (moved[OUTER] != sides[OUTER] || moved[INNER] != sides[INNER])
		add_join(shape, moved, STRATEGY_SHUFFLE, NULL);
}

void
strategies_try(JoinShape *shape, Candidate *const *sides, bool cheapest_pair)
{
	try_colocated(shape, sides);
	for (int side = 0; side < 2; side++)
	{
		try_replica(shape, sides, side);
		try_broadcast(shape, sides, side);
		try_shuffle_one(shape, sides, side);
	}

	/*
	 * The remaining strategies move both sides, wherever they are.  So they are tried
	 * only for the cheapest candidate of each side.
	 */
	if (cheapest_pair && shape->hash_keys == NIL &&
		!may_copy_a_side(shape->request->type))
		try_single_worker(shape, sides);
	else if (cheapest_pair)
		try_shuffle_both(shape, sides);
}
