/*
 * invariants.c
 *	  States what the rest of the planner takes for granted of candidates and placements.
 *
 * Each maker of candidates fills in the fields itself, so there is no one place where a
 * candidate is finished.  It is checked where it is first used instead: as the input of
 * another, when it is added to a relation, and when it is gathered.
 */
#include "postgres.h"

#include "base/join_rules.h"
#include "planner/core/columns.h"
#include "planner/core/invariants.h"

static bool
partitioning_is_valid(const Partitioning *partitioning)
{
	bool has_bounds =
		partitioning->kind == ROUTING_RANGE || partitioning->kind == ROUTING_LIST;

	return partitioning->nslots > 0 && has_bounds == (partitioning->bounds != NULL) &&
		   (partitioning->kind == ROUTING_ANY) == (partitioning->nkeys == 0);
}

static bool
placement_is_valid(const Placement *placement)
{
	const Partitioning *partitioning = placement->partitioning;

	if (partitioning == NULL)
		return placement->keys == NIL;

	/* Each key of the partitioning has at least one expression that yields it. */
	return placement->workers != NULL && partitioning_is_valid(partitioning) &&
		   list_length(placement->keys) == partitioning->nkeys &&
		   !list_member_ptr(placement->keys, NIL);
}

static bool
has_inputs_of_its_kind(const Candidate *candidate)
{
	switch (candidate->kind)
	{
		case CANDIDATE_SHARDS:
		case CANDIDATE_LOCAL:
		case CANDIDATE_SHARED:
			return candidate->inputs == NIL;
		case CANDIDATE_JOIN:
			return list_length(candidate->inputs) == 2;
		case CANDIDATE_APPEND:
			return candidate->inputs != NIL;
		default:
			return list_length(candidate->inputs) == 1;
	}
}

static bool
may_read_input(const Candidate *candidate, int position)
{
	const Candidate *input = list_nth(candidate->inputs, position);

	/* Only the coordinator can apply a residual, so such rows can only be gathered. */
	if (input->residual != NIL)
		return false;

	/* The coordinator's rows reach the workers only through an exchange. */
	if (input->kind == CANDIDATE_LOCAL)
		return candidate_is_exchange(candidate);

	/* Anything but a join that may copy this side would yield a row once per worker. */
	if (input->kind == CANDIDATE_BROADCAST)
		return candidate->kind == CANDIDATE_JOIN &&
			   join_may_copy(candidate->join_type, position);
	return true;
}

static bool
moves_as_its_strategy_says(const Candidate *join)
{
	const Candidate *outer = linitial(join->inputs);
	const Candidate *inner = lsecond(join->inputs);
	int copied =
		(outer->kind == CANDIDATE_BROADCAST) + (inner->kind == CANDIDATE_BROADCAST);
	bool moves = candidate_is_exchange(outer) || candidate_is_exchange(inner);

	switch (join->strategy)
	{
		case STRATEGY_COLOCATED:
			return !moves;
		case STRATEGY_BROADCAST:
			return copied == 1;
		case STRATEGY_SHUFFLE:
			return moves && copied == 0;
		default:
			return false;
	}
}

bool
candidate_is_valid(const Candidate *candidate)
{
	if (!placement_is_valid(&candidate->placement) ||
		!has_inputs_of_its_kind(candidate) ||
		candidate_is_local(candidate) != (candidate->kind == CANDIDATE_LOCAL))
		return false;
	if (candidate->definitions != NIL &&
		list_length(candidate->definitions) != list_length(candidate->columns))
		return false;
	for (int position = 0; position < list_length(candidate->inputs); position++)
		if (!may_read_input(candidate, position))
			return false;
	return candidate->kind != CANDIDATE_JOIN ||
		   (join_is_known(candidate->join_type) && moves_as_its_strategy_says(candidate));
}

bool
candidate_is_complete(const Candidate *candidate)
{
	/* Whatever uses the candidate decides where its rows go next. */
	if (candidate_is_local(candidate) || candidate_is_exchange(candidate))
		return false;

	/*
	 * workers_check() asks only all_workers whether they can run it.  And the keys must
	 * be computable from the columns, or nothing above could tell where a row is.
	 */
	return candidate_is_valid(candidate) &&
		   bms_is_subset(candidate->placement.workers, candidate->all_workers) &&
		   columns_compute(candidate->columns, (Node *) candidate->placement.keys);
}
