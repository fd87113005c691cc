/*
 * candidates.c
 *	  Keeps the useful candidates of each relation.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "planner/core/candidate.h"
#include "planner/core/candidates.h"
#include "planner/core/cost.h"
#include "planner/core/invariants.h"
#include "planner/core/placement.h"

/*
 * A join tries each pair of its sides' candidates, so time grows as the square of this.
 */
#define MAX_CANDIDATES 4

/*
 * A RelOptInfo has no field for an extension, so our entries are found by its address.
 * An entry is removed when the relation's memory is freed, since that address may be
 * reused.
 */
static HTAB *relations = NULL;

static void
forget_relation(void *rel)
{
	hash_search(relations, &rel, HASH_REMOVE, NULL);
}

RelCandidates *
candidates_peek(RelOptInfo *rel)
{
	return relations ? hash_search(relations, &rel, HASH_FIND, NULL) : NULL;
}

RelCandidates *
candidates_of(RelOptInfo *rel)
{
	RelCandidates *entry = candidates_peek(rel);
	MemoryContext context = GetMemoryChunkContext(rel);
	MemoryContextCallback *callback;

	if (entry != NULL)
		return entry;
	if (relations == NULL)
	{
		HASHCTL control = {.keysize = sizeof(RelOptInfo *),
						   .entrysize = sizeof(RelCandidates)};

		relations =
			hash_create("join_opt relations", 64, &control, HASH_ELEM | HASH_BLOBS);
	}
	callback = MemoryContextAllocZero(context, sizeof(MemoryContextCallback));
	callback->func = forget_relation;
	callback->arg = rel;
	MemoryContextRegisterResetCallback(context, callback);
	entry = hash_search(relations, &rel, HASH_ENTER, NULL);
	*entry = (RelCandidates){.rel = rel};
	return entry;
}

/* Is a at least as useful as b? */
static bool
dominates(const Candidate *a, const Candidate *b)
{
	return !candidate_is_better(b, a) && (a->deviations < b->deviations ||
										  placement_covers(&a->placement, &b->placement));
}

bool
candidates_rule_out(const RelCandidates *entry, const Candidate *candidate)
{
	Candidate *best = entry->candidates ? linitial(entry->candidates) : NULL;

	if (best == NULL || candidate_is_better(candidate, best))
		return false;
	return best->deviations < candidate->deviations || candidate->cost > entry->ceiling;
}

void
candidates_add(RelOptInfo *rel, Candidate *candidate)
{
	RelCandidates *entry = candidates_of(rel);
	int position = 0;
	ListCell *cell;

	Assert(candidate_is_complete(candidate));
	if (candidate->residual != NIL || candidate->prefixed_table != NULL)
	{
		Candidate **best =
			candidate->residual != NIL ? &entry->with_residual : &entry->with_prefix;

		Assert(candidate->residual == NIL || candidate->prefixed_table == NULL);
		if (*best == NULL || candidate_is_better(candidate, *best))
			*best = candidate;
		return;
	}

	if (candidates_rule_out(entry, candidate))
		return;
	if (entry->candidates == NIL ||
		candidate_is_better(candidate, linitial(entry->candidates)))
		entry->ceiling =
			candidate->cost + cost_shuffle(candidate, candidate->all_workers);

	foreach (cell, entry->candidates)
	{
		if (dominates(lfirst(cell), candidate))
			return;
		if (dominates(candidate, lfirst(cell)) ||
			(((Candidate *) lfirst(cell))->cost > entry->ceiling &&
			 candidate_is_better(candidate, lfirst(cell))))
			entry->candidates = foreach_delete_current(entry->candidates, cell);
		else if (!candidate_is_better(candidate, lfirst(cell)))
			position++;
	}
	entry->candidates = list_truncate(
		list_insert_nth(entry->candidates, position, candidate), MAX_CANDIDATES);
}

void
candidates_discard(RelOptInfo *rel, const Reason *reason)
{
	RelCandidates *entry = candidates_of(rel);

	entry->is_remote = true;
	entry->candidates = NIL;
	entry->with_residual = NULL;
	entry->with_prefix = NULL;
	entry->shared = NULL;
	entry->reason = reason;
}

Candidate *
candidates_best(RelOptInfo *rel)
{
	RelCandidates *entry = candidates_peek(rel);

	if (entry == NULL)
		return NULL;
	return entry->candidates ? linitial(entry->candidates) : entry->with_residual;
}

bool
candidates_is_remote(RelOptInfo *rel)
{
	RelCandidates *entry = candidates_peek(rel);

	return entry != NULL && entry->is_remote;
}

bool
candidates_any_remote(PlannerInfo *root, Relids relids)
{
	foreach_member (relation, relids)
		if (root->simple_rel_array[relation] &&
			candidates_is_remote(root->simple_rel_array[relation]))
			return true;
	return false;
}
