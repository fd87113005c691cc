/*
 * demand.c
 *	  Carries a join's runtime filter down the other side, as far as it stays right.
 *
 * A row whose key the join cannot match is of no use above, so it may be dropped wherever
 * that changes nothing else: not below a LIMIT, not a part of a group or of a window's
 * partition, and not on a side that an outer join would pad in its place.  It is
 * applied at each exchange on the way, and prunes the shards at the end.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "optimizer/clauses.h"
#include "optimizer/pathnode.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "base/compat.h"
#include "deparse/failure.h"
#include "planner/core/candidate.h"
#include "planner/core/columns.h"
#include "planner/core/placement.h"
#include "planner/steps/builder.h"
#include "planner/steps/demand.h"
#include "planner/steps/levels.h"
#include "planner/steps/repeat.h"

#define FILTER_COST_RATIO 100
/*
 * A filter may be larger if it bypasses the coordinator, or if its source has only one
 * row for every PROMISING_RATIO of the exchange's.
 */
#define PROMISING_FILTER_COST_RATIO 16
#define PROMISING_RATIO 8
#define MIN_FILTER_BYTES 1024

typedef struct PendingFilter
{
	Step *source;
	List *join_keys; /* that the source's keys come from */

	int source_side;
	bool is_passed_on; /* through a join */
	bool has_crossed;  /* an exchange; until then the worker sees the join itself */
	List *keys;		   /* over the columns of the candidate that is being built */
} PendingFilter;

static List *
with_keys(List *filters, const PendingFilter *filter, List *keys)
{
	PendingFilter *copy = palloc(sizeof(PendingFilter));

	*copy = *filter;
	copy->keys = keys;
	return lappend(filters, copy);
}

List *
demand_add_filter(List *filters, Step *source, List *join_keys, int side)
{
	PendingFilter filter = {source, join_keys, 1 - side};

	if (list_length(join_keys_hashable(join_keys)) != list_length(join_keys))
		return filters;
	return with_keys(filters, &filter, join_keys_side(join_keys, side));
}

/* The keys in terms of the inputs; NIL if the rows below could make them fail. */
static List *
keys_below(const Candidate *candidate, const PendingFilter *filter)
{
	List *keys = filter->keys;

	if (candidate->definitions != NIL)
		keys = (List *) columns_replace((Node *) keys, candidate->columns,
										candidate->definitions);
	return expr_may_fail((Node *) keys) ? NIL : keys;
}

/* The key itself, or what the join makes it equal to on this side; else NULL. */
static Expr *
key_on_side(const Candidate *join, int side, Expr *key)
{
	bool is_padded =
		join_pads(join->join_type, side) || !join_shows(join->join_type, side);
	ListCell *cell;

	if (!is_padded &&
		columns_compute(((Candidate *) list_nth(join->inputs, side))->columns,
						(Node *) key))
		return key;
	foreach (cell, join->join_keys)
	{
		JoinKey *equality = lfirst(cell);

		/* Rows that could match only dropped rows go too, unless they are preserved. */
		if (!join_preserves(join->join_type, side) &&
			equal(equality->sides[1 - side], key) &&
			exprType((Node *) equality->sides[side]) == exprType((Node *) key) &&
			join_keys_hashable(list_make1(equality)) != NIL &&
			!expr_may_fail((Node *) equality->sides[side]))
			return equality->sides[side];
	}
	return NULL;
}

List *
demand_through_join(List *filters, const Candidate *join, int side)
{
	List *passed = NIL;
	ListCell *cell;

	foreach (cell, filters)
	{
		List *keys = list_copy(keys_below(join, lfirst(cell)));
		ListCell *key;

		foreach (key, keys)
			lfirst(key) = key_on_side(join, side, lfirst(key));
		if (keys == NIL || list_member_ptr(keys, NULL))
			continue;
		passed = with_keys(passed, lfirst(cell), keys);
		((PendingFilter *) llast(passed))->is_passed_on = true;
	}
	return passed;
}

double
demand_share_kept(List *filters, const Candidate *candidate)
{
	double share = 1;
	ListCell *cell;

	foreach (cell, filters)
	{
		PendingFilter *filter = lfirst(cell);

		if (join_opt_settings.runtime_filters)
			share = Min(share, filter->source->rows /
								   estimate_num_groups(candidate->root, filter->keys,
													   candidate->rows, NULL, NULL));
	}
	return share;
}

static bool
has_distinct_aggregate(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Aggref) && ((Aggref *) node)->aggdistinct != NIL)
		return true;
	return expression_tree_walker(node, has_distinct_aggregate, NULL);
}

static bool
relies_on_placement(const Candidate *candidate)
{
	switch (candidate->kind)
	{
		case CANDIDATE_AGGREGATE:
			return !candidate->is_partial ||
				   has_distinct_aggregate((Node *) candidate->columns, NULL);
		case CANDIDATE_WINDOW:
			return true;
		case CANDIDATE_SORT:
			return candidate->keys != NIL ||
				   bms_membership(candidate->placement.workers) == BMS_SINGLETON;
		default:
			return candidate_compares_rows(candidate);
	}
}

void
demand_cross_exchange(Demand *demand)
{
	ListCell *cell;

	demand->placement = false;
	foreach (cell, demand->filters)
		((PendingFilter *) lfirst(cell))->has_crossed = true;
}

Demand
demand_through(const Demand *above, const Candidate *candidate)
{
	Demand below = {above->placement || relies_on_placement(candidate)};
	bool groups = candidate->kind == CANDIDATE_AGGREGATE ||
				  candidate->kind == CANDIDATE_WINDOW ||
				  (candidate->kind == CANDIDATE_SORT && !candidate->is_barrier);
	ListCell *cell;

	below.takes_part = above->takes_part && repeat_takes_part(candidate, 0);
	if (candidate->grouping_sets != NIL || candidate_compares_rows(candidate) ||
		(groups && candidate->keys == NIL))
		return below;
	foreach (cell, above->filters)
	{
		List *keys = keys_below(candidate, lfirst(cell));

		if (candidate->is_barrier && contain_leaked_vars((Node *) keys))
			continue;
		if (keys != NIL && (!groups || columns_compute(candidate->keys, (Node *) keys)) &&
			columns_compute(((Candidate *) linitial(candidate->inputs))->columns,
							(Node *) keys))
		{
			below.filters = with_keys(below.filters, lfirst(cell), keys);

			/* A worker's own join cannot reach an index through these. */
			((PendingFilter *) llast(below.filters))->has_crossed |=
				groups || candidate->is_barrier;
		}
	}
	return below;
}

/*
 * Returns the size that a filter may have.  It must be sent whether or not it removes
 * rows, a small one through the coordinator, so it is held to a share of the exchange.
 */
static int
worthwhile_filter_bytes(const Step *source, const Step *exchange)
{
	double share = exchange->bytes / list_length(exchange->workers);

	if (share / FILTER_COST_RATIO > INLINE_FILTER_BYTES ||
		source->rows * PROMISING_RATIO <= exchange->rows)
		return (int) Max(Min(share / PROMISING_FILTER_COST_RATIO, KEYS_MAX_FILTER_BYTES),
						 MIN_FILTER_BYTES);
	return (int) Max(share / FILTER_COST_RATIO, MIN_FILTER_BYTES);
}

void
demand_filter_exchange(const Demand *demand, Step *exchange, List **produced)
{
	ListCell *cell;

	if (!join_opt_settings.runtime_filters)
		return;
	foreach (cell, demand->filters)
	{
		PendingFilter *pending = lfirst(cell);
		KeySpec *source = &pending->source->as.exchange.output.keys;
		KeyFilter *filter = palloc0(sizeof(KeyFilter));
		ListCell *key;

		filter->source = pending->source->id;
		foreach (key, pending->keys)
			filter->columns = lappend_int(
				filter->columns, columns_add(produced, expr_as_routing_key(lfirst(key))));
		exchange->as.exchange.output.keys.filters =
			lappend(exchange->as.exchange.output.keys.filters, filter);

		/*
		 * An optional exchange will probably be bypassed, so it is no reason to build a
		 * filter for its own join.  It is one for a filter from a join further up.
		 */
		if (step_exchange(exchange)->role == EXCHANGE_ROLE_REQUIRED ||
			pending->is_passed_on)
			source->filter_bytes = Max(
				source->filter_bytes, worthwhile_filter_bytes(pending->source, exchange));
	}
}

List *
demand_key_ranges(Builder *builder)
{
	List *ranges = NIL;
	ListCell *cell;

	foreach (cell, builder->demand.filters)
	{
		PendingFilter *filter = lfirst(cell);
		Node *key = linitial(filter->keys);
		Expr *source_key =
			((JoinKey *) linitial(filter->join_keys))->sides[filter->source_side];
		NarrowedColumn *range;

		if (!join_opt_settings.runtime_filters || !filter->has_crossed ||
			!IsA(key, Var) || ((Var *) key)->varattno < 0 ||
			!key_range_supports(exprType((Node *) source_key), exprType(key)))
			continue;
		if (filter->source->as.exchange.range_parameter == 0)
			filter->source->as.exchange.range_parameter = builder_add_parameter(
				builder, (Node *) makeNullConst(INT8ARRAYOID, -1, InvalidOid));
		filter->source->as.exchange.output.keys.wants_range = true;
		range = palloc(sizeof(NarrowedColumn));
		*range =
			(NarrowedColumn){(Var *) key, filter->source->as.exchange.range_parameter};
		ranges = lappend(ranges, range);
	}
	return ranges;
}

/* The source's columns that give the table's partition keys; NIL if one is missing. */
static List *
source_columns(const PendingFilter *filter, RelOptInfo *rel,
			   const Partitioning *partitioning)
{
	List *columns = NIL;

	for (int key = 0; key < partitioning->nkeys; key++)
		for (int i = 0; i < list_length(filter->keys) && list_length(columns) == key; i++)
		{
			JoinKey *equality = list_nth(filter->join_keys, i);

			if (columns_same_value(list_nth(filter->keys, i),
								   linitial(rel->partexprs[key])) &&
				join_key_suits(equality, partitioning, key) &&
				partitioning->collations[key] != DEFAULT_COLLATION_OID)
				columns = lappend_int(
					columns,
					list_nth_int(filter->source->as.exchange.output.keys.columns, i));
		}
	return list_length(columns) == partitioning->nkeys ? columns : NIL;
}

static bool
holds_table(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	if (rel == NULL)
		return false;
	for (int i = 0; i < rel->nparts; i++)
		if (holds_table(root, rel->part_rels[i], table))
			return true;
	return planner_rt_fetch(rel->relid, root)->relid == table;
}

static void
add_probe(Step *source, Step *step, const Candidate *scan,
		  const Partitioning *by_partition, List *columns)
{
	RelOptInfo *rel = scan->root->simple_rel_array[scan->relation];
	Routing *probe = palloc0(sizeof(Routing));
	List *partitions = partitioning_to_routing(by_partition, probe);
	int first_hit = 0;
	int partition = 0;
	ListCell *cell;
	ListCell *other;

	forboth (cell, probe->keys, other, columns)
		((RoutingKey *) lfirst(cell))->column = lfirst_int(other);
	foreach (cell, source->as.exchange.output.keys.probes)
		first_hit += ((Routing *) lfirst(cell))->nbuckets;
	source->as.exchange.output.keys.probes =
		lappend(source->as.exchange.output.keys.probes, probe);
	step->as.shards.pruned_by = source->id;

	/* The shards are in the order of the partitions. */
	forboth (cell, scan->shards, other, step->as.shards.selects)
	{
		ShardSelect *select = lfirst(other);

		while (!holds_table(scan->root, rel->part_rels[partition],
							((Shard *) lfirst(cell))->table))
			partition++;
		select->hit_index = 0;
		while (list_nth_int(partitions, select->hit_index) != partition)
			select->hit_index++;
		select->hit_index += first_hit;
	}
}

void
demand_prune_shards(const Demand *demand, Step *step, const Candidate *scan)
{
	RelOptInfo *rel = scan->root->simple_rel_array[scan->relation];
	Partitioning *by_partition;
	int *numbers;
	ListCell *cell;

	if (!join_opt_settings.dynamic_pruning || demand->filters == NIL ||
		rel->part_scheme == NULL || rel->nparts < 2 || rel->nparts >= ROUTING_MAX_BUCKETS)
		return;
	numbers = palloc(rel->nparts * sizeof(int));
	for (int i = 0; i < rel->nparts; i++)
		numbers[i] = i;
	by_partition = partitioning_of_table(rel, numbers);

	foreach (cell, demand->filters)
	{
		PendingFilter *filter = lfirst(cell);
		List *columns = by_partition ? source_columns(filter, rel, by_partition) : NIL;

		if (columns != NIL && step->as.shards.pruned_by == 0)
			add_probe(filter->source, step, scan, by_partition, columns);
	}
}
