/*
 * join.c
 *	  Makes a candidate for each legal way to bring a join's sides together.
 *
 * Every strategy ends with each worker joining what it has.  That is right if every
 * matching pair of rows meets on exactly one worker, and a row of a preserved side
 * meets all of its matches on one worker, as must an outer row of a semi join.  Equal
 * placement by the join keys gives both.  So does a copy of a whole side on each worker,
 * where base/join_rules.c allows one.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/join_rules.h"
#include "deparse/failure.h"
#include "deparse/translate.h"
#include "planner/core/attempt.h"
#include "planner/core/candidate.h"
#include "planner/core/candidates.h"
#include "planner/core/columns.h"
#include "planner/core/cost.h"
#include "planner/core/join_request.h"
#include "planner/core/movement.h"
#include "planner/core/path_tree.h"
#include "planner/core/placement.h"
#include "planner/core/widths.h"
#include "planner/core/workers.h"
#include "planner/hints/hint.h"
#include "planner/hints/hint_join.h"
#include "planner/hints/hint_paths.h"
#include "planner/hints/hints.h"
#include "planner/search/expand.h"
#include "planner/search/join.h"
#include "planner/search/local.h"
#include "planner/search/reduce.h"
#include "planner/search/replica.h"
#include "protocol/stage_plan.h"

#define OUTER 0
#define INNER 1

/* In operators: a worker switches to the user's settings and back for each such call. */
#define SESSION_CALL_COST 4

/*
 * The candidates to join.  One side may have other rows than its relation: more, because
 * a filter is left for later, or fewer, because it is a prefix.
 */
typedef struct JoinInputs
{
	List *sides[2];
	List *residual; /* that a side has left */
	double growth;	/* of that side's rows, and so of the join's */
} JoinInputs;

/* What we know of a join of two relations, whichever strategy brings them together. */
typedef struct JoinShape
{
	const JoinRequest *request;
	RelCandidates *entry;
	JoinHints hints;
	const JoinInputs *inputs;
	List *conditions;
	List *filters;
	List *residual;
	List *keys;		 /* of JoinKey */
	List *hash_keys; /* those that a shuffle of both sides can use */
	bool can_merge;
	List *columns;
	List *definitions;
	Needs needs;
	double rows;
	int width;
	Cost per_pair;
	const Reason *problem; /* with the last strategy that was refused */
} JoinShape;

static JoinKey *
make_join_key(const JoinRequest *request, RestrictInfo *clause)
{
	OpExpr *equality = (OpExpr *) clause->clause;
	JoinKey *key;
	int first;

	if (!clause->can_join || !OidIsValid(clause->hashjoinoperator) ||
		!op_strict(equality->opno))
		return NULL;
	first =
		bms_is_subset(clause->left_relids, request->sides[OUTER]->relids) ? OUTER : INNER;
	if (!bms_is_subset(clause->left_relids, request->sides[first]->relids) ||
		!bms_is_subset(clause->right_relids, request->sides[1 - first]->relids))
		return NULL;

	key = palloc(sizeof(JoinKey));
	key->operator= get_opcode(equality->opno) == F_ENUM_EQ ? TextEqualOperator
														   : equality->opno;
	key->left_side = first;
	key->sides[first] = expr_as_key(linitial(equality->args));
	key->sides[1 - first] = expr_as_key(lsecond(equality->args));
	return key;
}

static void
add_join_key(JoinShape *shape, JoinKey *key)
{
	const Partitioning *trial =
		partitioning_by_hash(list_make1(key->sides[OUTER]), 1, bms_make_singleton(0));

	shape->keys = lappend(shape->keys, key);
	if (trial != NULL && list_length(shape->hash_keys) < PARTITION_MAX_KEYS &&
		op_in_opfamily(key->operator, trial->families[0]) &&
		partitioning_accepts(trial, 0, exprType((Node *) key->sides[INNER])))
		shape->hash_keys = lappend(shape->hash_keys, key);
}

/*
 * Sorts the join's clauses into conditions, filters of its result, and the residual that
 * the coordinator applies.  Returns why a clause that cannot wait cannot be shipped.
 */
static const Reason *
classify_clauses(JoinShape *shape, List *available)
{
	const JoinRequest *request = shape->request;
	const Reason *key_problem = NULL;
	ListCell *cell;

	foreach (cell, request->clauses)
	{
		RestrictInfo *clause = lfirst(cell);

		/*
		 * Above an outer join, a clause of WHERE sees the padded rows; one of ON does
		 * not.
		 */
		bool is_filter = IS_OUTER_JOIN(request->type) &&
						 RINFO_IS_PUSHED_DOWN(clause, request->rel->relids);
		const Reason *problem =
			candidate_check(list_make1(clause->clause), available, &shape->needs);
		JoinKey *key = is_filter ? NULL : make_join_key(request, clause);

		if (problem != NULL)
		{
			if (!is_filter && !join_may_defer_conditions(request->type))
				return problem;
			if (key != NULL)
				key_problem = problem;
			shape->residual = lappend(shape->residual, clause->clause);
			shape->rows /= Max(
				clause_selectivity(request->root, (Node *) clause, 0, JOIN_INNER, NULL),
				1e-10);
			continue;
		}

		if (is_filter)
			shape->filters = lappend(shape->filters, clause->clause);
		else
			shape->conditions = lappend(shape->conditions, clause->clause);
		shape->can_merge |= key != NULL && clause->mergeopfamilies != NIL;
		if (key != NULL)
			add_join_key(shape, key);
		else
			shape->per_pair +=
				cpu_operator_cost * (contain_mutable_functions((Node *) clause->clause)
										 ? SESSION_CALL_COST
										 : 1);
	}

	/*
	 * If no equality can be shipped, the workers would try every pair of rows.  The
	 * coordinator can hash them, so the join is left to it.
	 */
	return shape->keys == NIL ? key_problem : NULL;
}

/*
 * A semi join has no inner row to show.  But PostgreSQL may ask for an inner key in
 * place of the outer key that it equals.  Returns that outer key, or NULL.
 */
static Node *
stand_in_for(const JoinShape *shape, Node *column)
{
	ListCell *cell;

	foreach (cell, shape->keys)
	{
		JoinKey *key = lfirst(cell);

		if (columns_same_value(key->sides[INNER], (Expr *) column) &&
			exprType((Node *) key->sides[OUTER]) == exprType(column))
			return (Node *) key->sides[OUTER];
	}
	return NULL;
}

/*
 * A semi or anti join is shipped as EXISTS, and in SQL nothing outside of that can name
 * the inner side's columns.  So those that the join must yield are replaced: by NULL if
 * the join pads them, and else by an outer column of equal value.
 */
static const Reason *
hide_inner_columns(JoinShape *shape, List *outer_columns, List *inner_columns)
{
	List *hidden = NIL;
	List *stand_ins = NIL;
	ListCell *cell;

	foreach (cell, inner_columns)
	{
		Node *column = lfirst(cell);
		Node *stand_in =
			join_pads(shape->request->type, INNER)
				? (Node *) makeNullConst(exprType(column), exprTypmod(column),
										 exprCollation(column))
				: stand_in_for(shape, column);

		if (stand_in == NULL)
			continue;
		hidden = lappend(hidden, column);
		stand_ins = lappend(stand_ins, stand_in);
	}
	shape->definitions =
		(List *) columns_replace((Node *) shape->columns, hidden, stand_ins);
	shape->filters = (List *) columns_replace((Node *) shape->filters, hidden, stand_ins);
	if (candidate_check(list_concat_copy(shape->definitions, shape->filters),
						outer_columns, &shape->needs) != NULL)
		return reason_make(REASON_STATEMENT,
						   "a later step needs a column from inside its EXISTS");
	return NULL;
}

/* Checks the columns that the join computes.  Those of its inputs have been checked. */
static const Reason *
check_new_columns(JoinShape *shape, List *available)
{
	List *computed = NIL;
	ListCell *cell;

	foreach (cell, shape->columns)
		if (!IsA(lfirst(cell), Var))
			computed = lappend(computed, lfirst(cell));
	return candidate_check(computed, available, &shape->needs);
}

static List *
columns_of_side(const JoinShape *shape, int side)
{
	if (shape->inputs->residual == NIL)
		return shape->request->sides[side]->reltarget->exprs;
	return ((Candidate *) linitial(shape->inputs->sides[side]))->columns;
}

/*
 * A filter that a side has left may be there to keep this join's conditions from
 * failing.
 */
static bool
may_wait_for_residual(const JoinShape *shape)
{
	return shape->inputs->residual == NIL ||
		   !expr_may_fail((Node *) list_make3(shape->conditions, shape->filters,
											  shape->request->rel->reltarget->exprs));
}

static const Reason *
analyze_join(JoinShape *shape)
{
	const JoinRequest *request = shape->request;
	List *outer = columns_of_side(shape, OUTER);
	List *inner = columns_of_side(shape, INNER);
	List *available = list_concat_copy(outer, inner);
	const Reason *problem;

	if (request->rel->lateral_relids != NULL ||
		request->sides[OUTER]->lateral_relids != NULL ||
		request->sides[INNER]->lateral_relids != NULL)
		return reason_make(REASON_STATEMENT, "it has a lateral reference");

	attempt_note_analyzed_join();
	shape->rows = request->rel->rows * shape->inputs->growth;
	shape->width = widths_of_relation(request->root, request->rel);
	shape->residual = list_copy(shape->inputs->residual);
	problem = classify_clauses(shape, available);
	if (problem != NULL)
		return reason_with_prefix("a join condition cannot be shipped: ", problem);
	if (!may_wait_for_residual(shape))
		return reason_make(REASON_STATEMENT, "a condition may rely on a filter");
	shape->rows = clamp_row_est(shape->rows);
	shape->columns = columns_add_inputs(list_copy(request->rel->reltarget->exprs),
										(Node *) shape->residual);
	problem = check_new_columns(shape, available);
	if (problem != NULL)
		return reason_with_prefix("a column cannot be shipped: ", problem);
	if (!join_shows(request->type, INNER))
		return hide_inner_columns(shape, outer, inner);
	return NULL;
}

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

static bool
may_copy_a_side(JoinType type)
{
	return join_may_copy(type, OUTER) || join_may_copy(type, INNER);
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

static void
try_strategies(JoinShape *shape, Candidate *const *sides, bool cheapest_pair)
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
	problem = analyze_join(&shape);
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
				try_strategies(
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
