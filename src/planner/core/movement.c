/*
 * movement.c
 *	  Makes the candidates that move rows, and prices them.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"

#include "planner/core/candidate.h"
#include "planner/core/cost.h"
#include "planner/core/movement.h"
#include "planner/core/placement.h"

Candidate *
movement_broadcast(Candidate *input, Bitmapset *workers)
{
	Candidate *candidate = candidate_make(CANDIDATE_BROADCAST, list_make1(input));

	candidate->placement = (Placement){.workers = workers};
	candidate->cost += cost_broadcast(input, workers);
	return candidate;
}

Candidate *
movement_shuffle(Candidate *input, List *keys, const Partitioning *partitioning,
				 Bitmapset *workers)
{
	Candidate *candidate = candidate_make(CANDIDATE_SHUFFLE, list_make1(input));

	Assert(list_length(keys) == partitioning->nkeys);
	Assert(partitioning_is_complete(partitioning, workers));
	candidate->keys = keys;
	candidate->placement = (Placement){workers, partitioning, NIL};
	for (int i = 0; i < list_length(keys); i++)
	{
		candidate->placement.keys =
			lappend(candidate->placement.keys, list_make1(list_nth(keys, i)));
		candidate->needs.same_collation |=
			partitioning->collations[i] == DEFAULT_COLLATION_OID;
	}
	candidate->cost += cost_shuffle(input, workers);
	return candidate;
}

Candidate *
movement_scatter(Candidate *input, Bitmapset *workers)
{
	return movement_shuffle(input, NIL, partitioning_in_turn(workers), workers);
}

Candidate *
movement_regroup(Candidate *input, List *keys)
{
	Bitmapset *workers = input->placement.workers;
	List *hashable = partitioning_hashable_keys(keys);
	int nbuckets = cost_choose_buckets(candidate_bytes(input), bms_num_members(workers));

	if (placement_groups(&input->placement, keys))
		return input;

	/* If no key can be hashed, only a single worker is sure to have whole groups. */
	if (hashable == NIL)
		return movement_scatter(input, bms_make_singleton(bms_next_member(workers, -1)));
	return movement_shuffle(input, hashable,
							partitioning_by_hash(hashable, nbuckets, workers), workers);
}
