/*
 * grouping.c
 *	  Groups a candidate's rows on the workers.
 *
 * Rows are grouped in one phase, or in two with a shuffle between them.  A first phase
 * may split a group further than the query does, as when it groups an opaque value by
 * its text, since the last phase groups again.  The last phase must form exactly the
 * query's groups.
 */
#include "postgres.h"

#include <math.h>

#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "deparse/failure.h"
#include "deparse/translate.h"
#include "planner/core/candidate.h"
#include "planner/core/columns.h"
#include "planner/core/cost.h"
#include "planner/core/movement.h"
#include "planner/core/placement.h"
#include "planner/core/workers.h"
#include "planner/estimates/group_count.h"
#include "planner/search/grouping.h"
#include "planner/search/partial.h"

/* Repeats are dropped before a shuffle if we expect each value this many times. */
#define MIN_REPEATS 3

static Oid
equality_of(Oid type)
{
	return lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;
}

bool
grouping_is_exact(List *keys, List *clauses, Needs *needs)
{
	ListCell *key;
	ListCell *clause;

	forboth (key, keys, clause, clauses)
	{
		Oid type = exprType(lfirst(key));
		Oid collation = exprCollation(lfirst(key));

		if ((type_class(type) != TYPE_NATIVE && type_class(type) != TYPE_ENUM) ||
			lfirst_node(SortGroupClause, clause)->eqop != equality_of(type) ||
			!equality_is_shippable(type, collation, equality_of(type), needs))
			return false;
	}
	return true;
}

/*
 * Do the workers form exactly the query's groups, if they group by all the keys?
 *
 * The keys after those of GROUP BY normally depend on them, as columns do on a primary
 * key.  But for GROUP BY x / 10, a window or sort above also asks for x, though it never
 * reads it.  Grouping by x as well would split the groups.
 */
static bool
splits_no_group(const Grouping *grouping)
{
	List *stated =
		list_truncate(list_copy(grouping->keys), list_length(grouping->clauses));
	List *read = columns_add_inputs(NIL, (Node *) stated);
	ListCell *cell;

	for_each_from (cell, grouping->keys, list_length(stated))
		if (columns_find(read, lfirst(cell)) >= 0)
			return false;
	return grouping_is_exact(grouping->keys, grouping->clauses, &(Needs){0});
}

static Candidate *
make_aggregate(Candidate *input, const Grouping *grouping)
{
	Candidate *aggregate = candidate_make(CANDIDATE_AGGREGATE, list_make1(input));
	ListCell *cell;

	foreach (cell, grouping->keys)
	{
		Oid type = type_on_worker(exprType(lfirst(cell)));

		if (!OidIsValid(equality_of(type)) ||
			!equality_is_shippable(type, InvalidOid, equality_of(type),
								   &aggregate->needs))
			return NULL;
	}

	aggregate->keys = grouping->keys;
	aggregate->grouping_sets = grouping->sets;
	aggregate->columns = grouping->columns;
	aggregate->definitions = grouping->definitions;
	aggregate->rows = grouping->groups;
	aggregate->width = columns_width(grouping->columns);
	aggregate->cost += cost_aggregate(input->rows * Max(list_length(grouping->sets), 1),
									  grouping->groups, list_length(grouping->columns),
									  bms_num_members(input->placement.workers));
	if (candidate_check(grouping->keys, input->columns, &aggregate->needs) != NULL ||
		candidate_check(grouping->definitions,
						list_concat_copy(grouping->keys, input->columns),
						&aggregate->needs) != NULL ||
		workers_check(aggregate) != NULL)
		return NULL;
	return aggregate;
}

Candidate *
grouping_partial(Candidate *input, List *keys, List *partials, double groups)
{
	double nworkers = bms_num_members(input->placement.workers);
	List *columns = list_concat_copy(keys, partials);
	Grouping grouping = {.keys = keys, .columns = columns, .definitions = columns};
	Candidate *partial;

	/* Each worker sees the groups that its share of the rows happens to hit. */
	grouping.groups = groups;
	if (!placement_groups(&input->placement, keys))
		grouping.groups =
			Max(groups,
				nworkers * groups * (1 - exp(-Max(input->rows / nworkers, 1) / groups)));
	partial = make_aggregate(input, &grouping);
	if (partial != NULL)
	{
		partial->is_partial = true;
		placement_restrict(&partial->placement, keys);
	}
	return partial;
}

static bool
has_filtered_distinct(List *aggregates)
{
	ListCell *cell;

	foreach (cell, aggregates)
		if (lfirst_node(Aggref, cell)->aggdistinct != NIL &&
			lfirst_node(Aggref, cell)->aggfilter != NULL)
			return true;
	return false;
}

/*
 * If all aggregates are DISTINCT ones without FILTER, the values that a worker has twice
 * in a group need be shuffled only once.
 */
static Candidate *
drop_repeats(Candidate *input, List *keys, List *definitions)
{
	List *arguments = NIL;
	Candidate *values;
	ListCell *cell;
	ListCell *argument;

	foreach (cell, pull_var_clause((Node *) definitions, PVC_INCLUDE_AGGREGATES |
															 PVC_INCLUDE_PLACEHOLDERS |
															 PVC_INCLUDE_WINDOWFUNCS))
	{
		const Aggref *aggregate = lfirst(cell);

		if (!IsA(aggregate, Aggref))
			continue;
		if (aggregate->aggdistinct == NIL || aggregate->aggfilter != NULL)
			return input;
		foreach (argument, aggregate->args)
			if (!expr_is_row_independent(
					(Node *) lfirst_node(TargetEntry, argument)->expr))
				columns_add(&arguments,
							(Node *) lfirst_node(TargetEntry, argument)->expr);
	}
	if (arguments == NIL || candidate_is_local(input) ||
		placement_groups(&input->placement, arguments))
		return input;
	keys = list_copy(keys);
	foreach (cell, arguments)
		columns_add(&keys, lfirst(cell));
	values =
		grouping_partial(input, keys, NIL, group_count(input->root, keys, input->rows));
	return values != NULL && values->rows * MIN_REPEATS <= input->rows ? values : input;
}

Candidate *
grouping_first_phase(Candidate *input, const Grouping *grouping, List **finals)
{
	SplitAggregates split = {.allow_distinct =
								 grouping->sets == NIL && splits_no_group(grouping)};

	*finals = partial_split(grouping->definitions, &split);
	if (split.failed || (grouping->keys == NIL && split.partials == NIL))
		return NULL;
	if (split.distinct != NULL)
	{
		Needs unused = {0};

		/*
		 * The shuffle computes the DISTINCT argument for every row, even for one that
		 * the aggregate's FILTER was meant to keep away from it.
		 */
		if ((has_filtered_distinct(split.partials) &&
			 expr_may_fail((Node *) split.distinct)) ||
			candidate_check(list_make1(split.distinct), input->columns, &unused) != NULL)
			return NULL;
		input = movement_regroup(drop_repeats(input, grouping->keys, split.partials),
								 list_make1(split.distinct));
	}
	return grouping_partial(input, grouping->keys, split.partials, grouping->groups);
}

/* Returns the keys that are in all grouping sets.  Only those can route the rows. */
static List *
common_keys(const Grouping *grouping)
{
	List *keys = NIL;

	for (int i = 0; i < list_length(grouping->clauses); i++)
	{
		bool in_all = true;
		ListCell *set;

		foreach (set, grouping->sets)
			in_all &= list_member_int(lfirst(set), i);
		if (in_all)
			keys = lappend(keys, list_nth(grouping->keys, i));
	}
	return keys;
}

static Candidate *
last_phase(Candidate *input, const Grouping *grouping)
{
	List *keys = common_keys(grouping);
	Needs unused = {0};
	Candidate *aggregate;

	if (input == NULL || candidate_check(keys, input->columns, &unused) != NULL)
		return NULL;
	aggregate = make_aggregate(movement_regroup(input, keys), grouping);
	if (aggregate != NULL)
	{
		placement_restrict(&aggregate->placement, keys);
		aggregate->placement = placement_rename(&aggregate->placement,
												grouping->definitions, grouping->columns);
	}
	return aggregate;
}

Candidate *
grouping_on_workers(Candidate *input, const Grouping *grouping)
{
	Grouping second = *grouping;
	Candidate *whole;
	Candidate *split;

	if (!splits_no_group(grouping))
		return NULL;
	whole = last_phase(input, grouping);

	/* A first phase saves moving rows, or else grouping them once for every set. */
	if (grouping->sets == NIL &&
		placement_groups(&input->placement, common_keys(grouping)))
		return whole;
	split =
		last_phase(grouping_first_phase(input, grouping, &second.definitions), &second);
	if (split == NULL && grouping->sets == NIL)
		split = last_phase(drop_repeats(input, grouping->keys, grouping->definitions),
						   grouping);
	return whole == NULL || (split != NULL && candidate_is_better(split, whole)) ? split
																				 : whole;
}
