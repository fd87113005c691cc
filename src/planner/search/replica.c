/*
 * replica.c
 *	  Reads a replica in place of broadcasting its table.
 *
 * The replica is read through the connection of the join's other side.  That must be the
 * one of the role that may read the table, and through which the transaction's writes
 * went.
 */
#include "postgres.h"

#include "access/table.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "catalog/replicas.h"
#include "catalog/workers.h"
#include "commit/own_writes.h"
#include "planner/core/candidates.h"
#include "planner/core/shards.h"
#include "planner/core/widths.h"
#include "planner/core/workers.h"
#include "planner/search/replica.h"
#include "planner/search/table_filters.h"

static List *
usable_handles(PlannerInfo *root, RelOptInfo *rel)
{
	RangeTblEntry *rte =
		rel->reloptkind == RELOPT_BASEREL ? planner_rt_fetch(rel->relid, root) : NULL;
	Relation table;
	bool has_triggers;
	bool are_all_stamped;
	List *handles;

	if (rte == NULL || rte->rtekind != RTE_RELATION || rte->relkind != RELKIND_RELATION ||
		rte->inh || rte->rellockmode != AccessShareLock || IS_DUMMY_REL(rel))
		return NIL;
	table = table_open(rte->relid, NoLock);
	has_triggers = table->trigdesc != NULL && table->trigdesc->trig_insert_new_table;
	table_close(table, NoLock);
	handles = has_triggers ? replicas_of(rte->relid, &are_all_stamped) : NIL;
	if (handles == NIL || shards_check_context(root, rel) != NULL)
		return NIL;
	if (replicas_are_settled(rte->relid) &&
		!own_writes_are_hidden(linitial_oid(handles), rel->userid))
		return handles;

	/* A later transaction can do better. */
	root->glob->transientPlan = true;
	return NIL;
}

static Oid
handle_on(List *handles, Oid server)
{
	ListCell *cell;

	foreach (cell, handles)
		if (GetForeignTable(lfirst_oid(cell))->serverid == server)
			return lfirst_oid(cell);
	return InvalidOid;
}

static bool
may_lose_workers(const Candidate *candidate)
{
	ListCell *cell;

	foreach (cell, candidate->inputs)
		if (may_lose_workers(lfirst(cell)))
			return true;
	return candidate->is_pruned_later;
}

static Candidate *
make_candidate(PlannerInfo *root, RelOptInfo *rel, List *handles, Bitmapset *workers)
{
	Candidate *candidate = candidate_make(CANDIDATE_SHARDS, NIL);
	Oid user = OidIsValid(rel->userid) ? rel->userid : GetUserId();

	foreach_member (number, workers)
	{
		Worker worker = workers_get(number);
		Shard *shard = palloc(sizeof(Shard));

		*shard = (Shard){handle_on(handles, worker.server), number};
		if (!OidIsValid(shard->table) || worker.is_plain || worker_user(&worker) != user)
			return NULL;
		candidate->shards = lappend(candidate->shards, shard);
	}
	candidate->root = root;
	candidate->relation = rel->relid;
	candidate->rows = rel->rows;
	candidate->width = widths_of_relation(root, rel);
	candidate->cost = rel->cheapest_total_path->total_cost;
	candidate->all_workers = candidate->placement.workers = workers;
	candidate->is_replica = true;
	if (table_filters_apply(&candidate, rel) != NULL || candidate->residual != NIL)
		return NULL;
	candidate->is_replica = true;
	return candidate;
}

Candidate *
replica_candidate(PlannerInfo *root, RelOptInfo *rel, const Candidate *other_side)
{
	RelCandidates *entry = candidates_of(rel);
	Bitmapset *workers = other_side->placement.workers;
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(rel));

	if (!entry->knows_handles)
		entry->handles = usable_handles(root, rel);
	entry->knows_handles = true;
	if (entry->handles != NIL &&
		(entry->replica == NULL || !bms_equal(entry->replica->all_workers, workers)))
		entry->replica = make_candidate(root, rel, entry->handles, bms_copy(workers));
	MemoryContextSwitchTo(caller);

	/* The work of a worker that pruning spares may go to any other. */
	if (entry->replica != NULL && may_lose_workers(other_side) &&
		list_length(entry->handles) < catalog_count_workers())
		return NULL;
	return entry->replica;
}
