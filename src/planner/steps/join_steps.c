/*
 * join_steps.c
 *	  Builds a join's inputs so that the executor can decide again, and filter one by the
 *	  other.
 *
 * Both sides get an exchange by the join key, with the same buckets.  The one that the
 * planned strategy does not need is optional.  The side that is expected to be smaller is
 * built and run first, and its keys then filter the other.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "planner/core/attempt.h"
#include "planner/core/candidate.h"
#include "planner/core/columns.h"
#include "planner/core/movement.h"
#include "planner/core/placement.h"
#include "planner/core/workers.h"
#include "planner/steps/builder.h"
#include "planner/steps/demand.h"
#include "planner/steps/join_steps.h"
#include "planner/steps/levels.h"
#include "planner/steps/repeat.h"

/* A broadcast is seldom shuffled after all, and its buckets make its blocks smaller. */
#define BROADCAST_BUCKETS_PER_WORKER 4

/* Both sides as exchanges by one partitioning. */
typedef struct Pairing
{
	Candidate *exchanges[2]; /* NULL if the join cannot be paired */
	List *keys;				 /* the JoinKey of each routing key */
	bool is_added[2];
} Pairing;

static bool
is_exchange(const Candidate *candidate)
{
	return candidate->kind == CANDIDATE_BROADCAST || candidate->kind == CANDIDATE_SHUFFLE;
}

static List *
keys_of_shuffle(const Candidate *join, const Candidate *shuffle, int side)
{
	List *keys = NIL;
	ListCell *expr;

	foreach (expr, shuffle->keys)
	{
		ListCell *cell;

		foreach (cell, join->join_keys)
		{
			JoinKey *key = lfirst(cell);

			if (key->sides[side] == lfirst(expr) &&
				join_key_suits(key, shuffle->placement.partitioning,
							   foreach_current_index(expr)))
			{
				keys = lappend(keys, key);
				break;
			}
		}
	}
	return list_length(keys) == list_length(shuffle->keys) ? keys : NIL;
}

static bool
wants_pairing(void)
{
	return join_opt_settings.adaptive || join_opt_settings.skew_join ||
		   join_opt_settings.runtime_filters || join_opt_settings.dynamic_pruning;
}

static Pairing
pair_sides(const Candidate *join)
{
	Candidate *sides[2] = {linitial(join->inputs), lsecond(join->inputs)};
	int moved = sides[0]->kind == CANDIDATE_BROADCAST || !is_exchange(sides[1]) ? 0 : 1;
	Bitmapset *workers = sides[moved]->placement.workers;
	const Partitioning *partitioning;
	Pairing pairing = {0};

	if (join->strategy == STRATEGY_COLOCATED)
		return pairing;
	if (join->strategy == STRATEGY_SHUFFLE)
		pairing.keys = keys_of_shuffle(join, sides[moved], moved);
	else if (!is_exchange(sides[1 - moved]) && wants_pairing())
		pairing.keys = join_keys_hashable(join->join_keys);
	if (pairing.keys == NIL)
		return pairing;

	if (join->strategy == STRATEGY_SHUFFLE)
		partitioning = partitioning_refine(sides[moved]->placement.partitioning, workers);
	else
		partitioning = partitioning_by_hash(
			join_keys_side(pairing.keys, moved),
			Min(BROADCAST_BUCKETS_PER_WORKER * bms_num_members(workers),
				ROUTING_MAX_BUCKETS - 1),
			workers);
	for (int side = 0; side < 2; side++)
	{
		pairing.is_added[side] = !is_exchange(sides[side]);
		pairing.exchanges[side] = movement_shuffle(
			pairing.is_added[side] ? sides[side] : linitial(sides[side]->inputs),
			join_keys_side(pairing.keys, side), partitioning, workers);
		if (!pairing.is_added[side])
			pairing.exchanges[side]->kind = sides[side]->kind;
	}
	return pairing;
}

static int
first_side(const Candidate *join, int lookup_side, const double *kept)
{
	const Candidate *outer = linitial(join->inputs);
	const Candidate *inner = lsecond(join->inputs);

	if (lookup_side >= 0)
		return 1 - lookup_side;
	if (join->strategy == STRATEGY_BROADCAST)
		return inner->kind == CANDIDATE_BROADCAST;
	return candidate_bytes(inner) * kept[1] < candidate_bytes(outer) * kept[0];
}

/* The input that is filtered by a list of the other's keys, or -1. */
static int
lookup_side(const Candidate *join)
{
	for (int side = 0; side < 2; side++)
	{
		const Candidate *input = list_nth(join->inputs, side);

		if (input->kind == CANDIDATE_SHUFFLE &&
			((Candidate *) linitial(input->inputs))->lookup)
			return side;
	}
	return -1;
}

static ExchangeRole
role_of(const JoinPart *join, bool is_added)
{
	if (!is_added)
		return EXCHANGE_ROLE_REQUIRED;
	return join->strategy == STRATEGY_SHUFFLE ? EXCHANGE_ROLE_IN_PLACE
											  : EXCHANGE_ROLE_SPARE;
}

/* Tells a paired join's exchange which columns are keys, and what to do with NULLs. */
static void
finish_exchange(const JoinPart *join, ExchangePart *exchange, int side)
{
	OutputSpec *output = &exchange->output;
	ListCell *cell;

	foreach (cell, output->routing.keys)
		output->keys.columns =
			lappend_int(output->keys.columns, ((RoutingKey *) lfirst(cell))->column);
	if (exchange->role == EXCHANGE_ROLE_IN_PLACE)
		foreach (cell, exchange->bucket_workers)
			lfirst_int(cell) = BUCKET_IN_PLACE;

	if (!join_preserves(join->type, side))
		output->keys.nulls = NULL_KEYS_DROPPED;
	else if (!join->keeps_placement && output->routing.nbuckets < ROUTING_MAX_BUCKETS)
	{
		output->keys.nulls = NULL_KEYS_APART;
		output->routing.nbuckets++;
		exchange->bucket_workers = lappend_int(exchange->bucket_workers, BUCKET_IN_PLACE);
	}
}

static void
send_key_list(Builder *builder, Step *source, Node *key)
{
	Oid type = get_array_type(type_on_worker(exprType(key)));

	source->as.exchange.key_parameter =
		builder_add_parameter(builder, (Node *) makeNullConst(type, -1, InvalidOid));
	builder->lookup_parameter = source->as.exchange.key_parameter;
}

void
builder_join_inputs(Builder *builder, Step *step, const Candidate *join, List **columns)
{
	JoinPart *part = &step->as.join;
	Pairing pairing = pair_sides(join);
	Demand above = builder->demand;
	int looked_up = lookup_side(join);
	Step *steps[2] = {NULL, NULL};
	List *filters[2];
	double kept[2];

	for (int side = 0; side < 2; side++)
	{
		filters[side] = demand_through_join(above.filters, join, side);
		kept[side] = demand_share_kept(filters[side], list_nth(join->inputs, side));
	}

	step->kind = STEP_JOIN;
	part->type = join->join_type;
	part->strategy = join->strategy;
	part->method = join->method;
	part->first_side = first_side(join, looked_up, kept);
	part->is_paired = pairing.keys != NIL;
	part->keeps_placement = above.placement;
	if (above.placement)
		attempt_note_placement_needed(join);
	part->may_switch = part->is_paired && builder_may_switch(join) &&
					   (!above.placement || above.is_restored);

	for (int turn = 0; turn < 2; turn++)
	{
		int side = turn == 0 ? part->first_side : 1 - part->first_side;
		const Candidate *input =
			part->is_paired ? pairing.exchanges[side] : list_nth(join->inputs, side);

		/* A broadcast leaves the other side where it is, wherever that may be. */
		builder->demand =
			(Demand){above.placement || join->strategy != STRATEGY_BROADCAST};
		builder->demand.filters = filters[side];
		builder->demand.takes_part = above.takes_part && repeat_takes_part(join, side);
		builder->demand.is_first_side = turn == 0;
		if (turn == 1 && part->is_paired && !join_preserves(join->join_type, side))
			builder->demand.filters = demand_add_filter(
				builder->demand.filters, steps[1 - side], pairing.keys, side);

		/* A lookup reads its keys from the blocks. */
		if (turn == 0 && looked_up >= 0)
			columns_add(&columns[side], linitial(input->keys));
		if (part->is_paired)
		{
			steps[side] = builder_exchange(builder, input, columns[side],
										   role_of(part, pairing.is_added[side]));
			finish_exchange(part, &steps[side]->as.exchange, side);
			steps[side]->rows *= kept[side];
		}
		else
			steps[side] = builder_build(builder, input, columns[side]);
		if (turn == 0 && looked_up >= 0)
			send_key_list(builder, steps[side], linitial(input->keys));
	}
	builder->demand = above;
	step->inputs = list_make2(steps[0], steps[1]);
}

bool
builder_may_switch(const Candidate *join)
{
	return join_opt_settings.adaptive && !join->is_forced &&
		   workers_find_plain(join->all_workers) < 0;
}

/* For each routing key, a column that names the right worker for every row. */
static List *
exact_keys(const Placement *placement, List *columns)
{
	List *keys = NIL;

	for (int i = 0; i < list_length(placement->keys); i++)
	{
		ListCell *cell;

		foreach (cell, (List *) list_nth(placement->keys, i))
			if (columns_find(columns, lfirst(cell)) >= 0 &&
				type_class(exprType(lfirst(cell))) == TYPE_NATIVE &&
				!placement_has_key(placement->padded, lfirst(cell)) &&
				partitioning_accepts(placement->partitioning, i,
									 exprType(lfirst(cell))) &&
				placement->partitioning->collations[i] != DEFAULT_COLLATION_OID)
			{
				keys = lappend(keys, lfirst(cell));
				break;
			}
	}
	return list_length(keys) == list_length(placement->keys) ? keys : NIL;
}

Candidate *
builder_restoring_shuffle(Candidate *join)
{
	const Placement *placement = &join->placement;
	List *keys = exact_keys(placement, join->columns);

	if (join->strategy != STRATEGY_BROADCAST || !builder_may_switch(join) || keys == NIL)
		return NULL;
	return movement_shuffle(join, keys, partitioning_complete(placement),
							placement->workers);
}
