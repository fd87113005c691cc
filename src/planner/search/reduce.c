/*
 * reduce.c
 *	  Makes a side of a join smaller before it moves.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "base/compat.h"
#include "base/join_rules.h"
#include "deparse/failure.h"
#include "planner/core/candidate.h"
#include "planner/core/columns.h"
#include "planner/core/cost.h"
#include "planner/core/movement.h"
#include "planner/core/placement.h"
#include "planner/estimates/group_count.h"
#include "planner/search/grouping.h"
#include "planner/search/partial.h"
#include "planner/search/reduce.h"

/*
 * A side is reduced only if we expect it to shrink by this factor.  The margin is wide
 * because the estimate rests on counts of distinct values, which are often far off.
 */
#define MIN_REDUCTION 3

/*
 * A lookup sends one side's keys as a list, so that side may have this many rows at
 * most.
 */
#define LOOKUP_ROWS 1000

/* A side's keys count as few if the other has so many times as many groups, or rows. */
#define FEW_GROUPS 10
#define FEW_ROWS 5000

/* The aggregates that are being moved down. */
typedef struct Push
{
	PlannerInfo *root;
	List *partials;
	List *arguments; /* the columns that they read */
	bool ignore_padded_rows;
} Push;

static double
distinct_values(const Candidate *input, List *exprs)
{
	return group_count(input->root, exprs, input->rows);
}

bool
reduce_is_grouped(const Candidate *side)
{
	while (side->kind == CANDIDATE_SELECT)
		side = linitial(side->inputs);
	return side->kind == CANDIDATE_AGGREGATE || side->kind == CANDIDATE_WINDOW;
}

/*
 * The keys of a side that moves filter the other below its grouping, and a table that is
 * placed by the key most likely has an index on it.  A scan is left at worst.
 */
Cost
reduce_spared_work(const Candidate *join)
{
	for (int side = 0; side < 2; side++)
	{
		const Candidate *large = list_nth(join->inputs, side);
		const Candidate *small = list_nth(join->inputs, 1 - side);
		bool is_filtered = reduce_is_grouped(large) && join_opt_settings.runtime_filters;

		if (candidate_is_exchange(small) && !candidate_is_exchange(large) &&
			!join_preserves(join->join_type, side) &&
			small->rows * (is_filtered ? FEW_GROUPS : FEW_ROWS) <= large->rows &&
			(is_filtered || large->njoins == 0) && large->placement.keys != NIL &&
			placement_match(&large->placement, join->join_keys, side, NULL) != NIL)
			return large->cost / 2;
	}
	return 0;
}

Candidate *
reduce_by_lookup(Candidate *const *sides, int large, const JoinKey *key)
{
	const Candidate *small = sides[1 - large];
	Oid type = exprType((Node *) key->sides[1 - large]);
	Candidate *found;
	double rows;

	/*
	 * The lookup becomes a condition on the large side's key.  A worker may evaluate it
	 * ahead of the conditions that keep the key's expression from failing.
	 */
	if (expr_may_fail((Node *) key->sides[large]))
		return sides[large];
	if (!join_opt_settings.runtime_filters || small->rows > LOOKUP_ROWS ||
		candidate_is_local(sides[large]) || type_class(type) != TYPE_NATIVE ||
		!OidIsValid(get_array_type(getBaseType(type))) ||
		OidIsValid(get_element_type(type)) ||
		!OidIsValid(get_commutator(key->operator)) ||
		type_class(exprType((Node *) key->sides[large])) != TYPE_NATIVE)
		return sides[large];
	rows = sides[large]->rows * small->rows /
		   distinct_values(sides[large], list_make1(key->sides[large]));
	if (rows * MIN_REDUCTION > sides[large]->rows)
		return sides[large];

	found = candidate_make(CANDIDATE_SELECT, list_make1(sides[large]));
	found->lookup = key;
	found->lookup_side = large;
	found->rows = clamp_row_est(rows);

	/* The keys get below the grouping, which leaves a scan at most. */
	if (reduce_is_grouped(sides[large]))
		found->cost /= 2;
	return found;
}

/* Where equal values can differ, as 1.0 and 1.00 do, grouping would lose one of them. */
static bool
equal_means_identical(List *columns)
{
	ListCell *cell;

	foreach (cell, columns)
		switch (type_on_worker(exprType(lfirst(cell))))
		{
			case BOOLOID:
			case BYTEAOID:
			case DATEOID:
			case INT2OID:
			case INT4OID:
			case INT8OID:
			case TEXTOID:
			case TIMESTAMPOID:
			case TIMESTAMPTZOID:
			case UUIDOID:
			case VARCHAROID:
				break;
			default:
				return false;
		}
	return true;
}

static Candidate *
aggregate_side(Candidate *side, List *keys, List *partials)
{
	Candidate *partial;

	if (candidate_is_local(side) || keys == NIL || !equal_means_identical(keys))
		return NULL;
	partial = grouping_partial(side, keys, partials, distinct_values(side, keys));
	return partial != NULL && partial->rows * MIN_REDUCTION <= side->rows ? partial
																		  : NULL;
}

/* A semi or anti join asks only whether an inner row is there, not how often. */
List *
reduce_to_distinct(List *inners, List *conditions)
{
	Candidate *inner = linitial(inners);
	Candidate *distinct = aggregate_side(
		inner, columns_add_used(NIL, (Node *) conditions, inner->columns), NIL);

	return distinct ? lcons(distinct, list_copy(inners)) : inners;
}

static Candidate *push_down(Candidate *node, List *needed, const Push *push);

static Candidate *
push_below_exchange(Candidate *exchange, List *needed, const Push *push)
{
	Candidate *side = linitial(exchange->inputs);
	List *keys =
		columns_add_used(list_copy(needed), (Node *) exchange->keys, side->columns);
	const Placement *target = &exchange->placement;
	Candidate *reduced;

	/* A lookup has few rows already, and its step must be right below its exchange. */
	if (side->lookup != NULL)
		return NULL;
	reduced = push_down(side, keys, push);
	if (reduced == NULL)
		reduced = aggregate_side(side, keys, push->partials);
	if (reduced == NULL)
		return NULL;
	if (exchange->kind == CANDIDATE_BROADCAST)
		return movement_broadcast(reduced, target->workers);
	return movement_shuffle(reduced, exchange->keys, target->partitioning,
							target->workers);
}

/*
 * Aggregates one side of a join in part, before the join.  The side is grouped by all
 * the columns that the join reads, so a group matches whatever each of its rows did.
 * Joining the groups and adding up their partial aggregates thus gives the same result.
 */
static Candidate *
push_into_side(Candidate *join, int index, List *needed, const Push *push)
{
	Candidate *side = list_nth(join->inputs, index);
	List *definitions = candidate_definitions(join, needed);
	List *reads = list_make3(definitions, join->conditions, join->filters);
	Candidate *reduced;
	Candidate *result;

	if (!join_shows(join->join_type, index) ||
		!columns_compute(side->columns, (Node *) push->arguments) ||
		(join_pads(join->join_type, index) &&
		 (!push->ignore_padded_rows || join->definitions != NIL)))
		return NULL;
	reduced = push_down(side, columns_add_used(NIL, (Node *) reads, side->columns), push);
	if (reduced == NULL)
		return NULL;

	result = palloc(sizeof(Candidate));
	*result = *join;
	result->inputs = list_copy(join->inputs);
	lfirst(list_nth_cell(result->inputs, index)) = reduced;
	result->columns = list_concat_copy(needed, push->partials);
	result->definitions = list_concat_copy(definitions, push->partials);
	result->rows = clamp_row_est(join->rows * reduced->rows / Max(side->rows, 1));
	result->width = columns_width(result->columns);
	result->cost +=
		reduced->cost - side->cost + cost_join(result, 0) - cost_join(join, 0);
	needs_add(&result->needs, &reduced->needs);
	placement_restrict(&result->placement, needed);
	return result;
}

/*
 * Returns a candidate for the same rows in groups, with the needed columns and the
 * partial aggregates, or NULL if no side below can be aggregated early.
 */
static Candidate *
push_down(Candidate *node, List *needed, const Push *push)
{
	Candidate *best = NULL;

	if (candidate_is_exchange(node))
		return push_below_exchange(node, needed, push);
	for (int index = 0; node->kind == CANDIDATE_JOIN && index < 2; index++)
	{
		Candidate *pushed = push_into_side(node, index, needed, push);

		if (pushed != NULL && (best == NULL || candidate_is_better(pushed, best)))
			best = pushed;
	}
	return best;
}

/* Does the aggregate skip the rows that an outer join pads, as its argument is NULL? */
static bool
ignores_padded_rows(const Aggref *aggregate)
{
	Node *argument = aggregate->args
						 ? (Node *) linitial_node(TargetEntry, aggregate->args)->expr
						 : NULL;

	return argument != NULL && contain_var_clause(argument) &&
		   !contain_nonstrict_functions(argument);
}

Candidate *
reduce_by_aggregating(Candidate *input, Grouping *grouping)
{
	SplitAggregates split = {0};
	List *finals = partial_split(grouping->definitions, &split);
	Push push = {input->root, split.partials, NIL, true};
	Candidate *reduced;
	ListCell *cell;

	/*
	 * Below the join, the aggregates also see the rows that it drops, and must not fail.
	 */
	if (input->kind != CANDIDATE_JOIN || split.failed ||
		expr_may_fail((Node *) split.partials))
		return NULL;
	push.arguments = columns_add_used(NIL, (Node *) split.partials, input->columns);
	foreach (cell, split.partials)
		push.ignore_padded_rows &= ignores_padded_rows(lfirst(cell));

	reduced = push_down(
		input, columns_add_used(NIL, (Node *) grouping->keys, input->columns), &push);
	if (reduced == NULL || !candidate_is_better(reduced, input))
		return NULL;
	grouping->definitions = finals;
	return reduced;
}
