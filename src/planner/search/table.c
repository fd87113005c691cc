/*
 * table.c
 *	  The candidate that reads a table where its shards are.
 *
 * The planner has expanded and pruned the partitions, and their servers and bounds say
 * where each row is.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"

#include "base/compat.h"
#include "planner/core/candidate.h"
#include "planner/core/candidates.h"
#include "planner/core/columns.h"
#include "planner/core/cost.h"
#include "planner/core/movement.h"
#include "planner/core/placement.h"
#include "planner/core/shards.h"
#include "planner/core/widths.h"
#include "planner/core/workers.h"
#include "planner/estimates/estimate.h"
#include "planner/search/local.h"
#include "planner/search/path.h"
#include "planner/search/prefix.h"
#include "planner/search/table.h"
#include "planner/search/table_filters.h"

/* The partitions of a table that hold rows themselves, and have not been pruned. */
typedef struct Leaves
{
	PlannerInfo *root;
	List *shards;
	List *shard_relations;
	List *local_paths;
	Bitmapset *workers;
	Cost cost;
	double rows;
	EstimateSource source;
	Oid other_server; /* a server that holds one, and is not a worker */
} Leaves;

/* The hook for each leaf has noted this, which saves us asking the catalogs again. */
static bool
is_shard(RelOptInfo *rel)
{
	return candidates_peek(rel) != NULL && candidates_peek(rel)->is_shard;
}

static void
collect_leaves(Leaves *leaves, RelOptInfo *rel)
{
	RangeTblEntry *rte = planner_rt_fetch(rel->relid, leaves->root);

	if (rte->inh)
	{
		List *children = shards_live_children(leaves->root, rel);
		ListCell *cell;

		foreach (cell, children)
			collect_leaves(leaves, lfirst(cell));
	}
	else if (is_shard(rel))
	{
		Shard *shard = palloc(sizeof(Shard));
		EstimateSource source = estimate_source(leaves->root, rel);

		*shard = (Shard){rte->relid, workers_number(leaves->root, rel)};
		leaves->shards = lappend(leaves->shards, shard);
		leaves->shard_relations = lappend(leaves->shard_relations, rel);
		leaves->workers = bms_add_member(leaves->workers, shard->worker);
		leaves->cost += cost_shard_scan(rel);
		leaves->rows += rel->rows;
		leaves->source = Max(leaves->source, source);
	}
	else if (shards_is_remote(rel))
		leaves->other_server = rel->serverid;
	else
		leaves->local_paths = lappend(leaves->local_paths, rel->cheapest_total_path);
}

/*
 * Translates a partition's keys to its parent's columns.  Returns NIL if one is no
 * column.
 */
static List *
keys_of_parent(PlannerInfo *root, RelOptInfo *child, List *keys)
{
	AppendRelInfo *link = root->append_rel_array[child->relid];
	List *result = NIL;
	ListCell *cell;

	foreach (cell, keys)
	{
		Var *key = copyObject(linitial(lfirst(cell)));

		if (!IsA(key, Var))
			return NIL;
		key->varno = (int) link->parent_relid;
		key->varattno = link->parent_colnos[key->varattno - 1];
		result = lappend(result, list_make1(key));
	}
	return result;
}

/* Narrows *common to what holds for one more child as well. */
static void
merge_child(Placement *common, const Placement *child, List *keys)
{
	const Partitioning *merged = child->partitioning;

	if (common->workers != NULL)
		merged = equal(common->keys, keys) ? partitioning_merge(common, child) : NULL;
	common->workers = bms_union(common->workers, child->workers);
	common->partitioning = keys ? merged : NULL;
	common->keys = common->partitioning ? keys : NIL;
}

/*
 * Returns a table's placement.  If each partition is on one worker, the table's own
 * bounds say where a row is.  Otherwise the bounds of the partitions' partitions do, if
 * they all agree.  The rows of local partitions count as being on local_worker, where
 * they are sent.
 */
static Placement
place(PlannerInfo *root, RelOptInfo *rel, int local_worker)
{
	Placement result = {0};
	bool each_on_one = true;
	int *owners;

	if (!planner_rt_fetch(rel->relid, root)->inh)
		return (Placement){
			bms_make_singleton(is_shard(rel) ? workers_number(root, rel) : local_worker)};

	owners = palloc(rel->nparts * sizeof(int));
	for (int i = 0; i < rel->nparts; i++)
	{
		RelOptInfo *child = rel->part_rels[i];
		Placement placement;

		owners[i] = NO_WORKER;
		if (child == NULL || IS_DUMMY_REL(child))
			continue;
		placement = place(root, child, local_worker);
		each_on_one &= bms_get_singleton_member(placement.workers, &owners[i]);
		merge_child(&result, &placement, keys_of_parent(root, child, placement.keys));
	}
	if (each_on_one)
	{
		result.partitioning = partitioning_of_table(rel, owners);
		result.keys = NIL;
		for (int key = 0; result.partitioning && key < result.partitioning->nkeys; key++)
			result.keys = lappend(result.keys, list_make1(linitial(rel->partexprs[key])));
	}
	return result;
}

/* Makes an Append with an empty child for each shard; see executor/scan/pruning.c. */
static Path *
make_pruning_path(PlannerInfo *root, RelOptInfo *rel, List *shards)
{
	List *children = NIL;
	Path *append;
	ListCell *cell;

	foreach (cell, shards)
		children =
			lappend(children, create_group_result_path(root, lfirst(cell),
													   create_empty_pathtarget(), NIL));
	append =
		(Path *) create_append_path(root, rel, children, NIL, NIL, NULL, 0, false, -1);
	append->pathtarget = create_empty_pathtarget();
	return append;
}

static Candidate *
add_local_partitions(Candidate *remote, RelOptInfo *rel, List *paths, int worker)
{
	Path *append = (Path *) create_append_path(remote->root, rel, paths, NIL, NIL, NULL,
											   0, false, -1);
	const Reason *checked_already;
	Candidate *local = local_candidate(remote->root, append, &checked_already);
	Candidate *both = candidate_append(
		list_make2(remote, movement_scatter(local, bms_make_singleton(worker))));

	both->placement = remote->placement;
	return both;
}

static const Reason *
not_a_worker(Oid server)
{
	char *name = GetForeignServer(server)->servername;
	Reason *reason = reason_make(
		REASON_NOT_A_WORKER,
		"server \"%s\" is not a worker; take it in with join_opt.connect_workers(ARRAY[%s])",
		name, quote_literal_cstr(name));

	reason->object = name;
	return reason;
}

static const Reason *
make_candidate(PlannerInfo *root, RelOptInfo *rel, Candidate **candidate)
{
	Leaves leaves = {root};
	Candidate *scan = candidate_make(CANDIDATE_SHARDS, NIL);
	const Reason *problem = shards_check_context(root, rel);
	int local_worker;

	if (problem != NULL)
		return problem;
	collect_leaves(&leaves, rel);
	if (OidIsValid(leaves.other_server))
		return not_a_worker(leaves.other_server);
	scan->is_pruned_later =
		list_length(leaves.shards) > 1 && shards_may_be_pruned(root, rel);
	problem = (scan->is_pruned_later ? workers_presume : workers_meet)(leaves.workers);
	if (problem != NULL)
		return problem;
	local_worker = bms_next_member(leaves.workers, -1);

	scan->root = root;
	scan->relation = rel->relid;
	scan->shards = leaves.shards;
	scan->rows = leaves.rows;
	scan->width = widths_of_relation(root, rel);
	scan->source = leaves.source;
	scan->cost = leaves.cost / bms_num_members(leaves.workers);
	scan->all_workers = leaves.workers;
	scan->placement.workers = leaves.workers;
	if (rel->part_scheme != NULL)
		scan->placement = place(root, rel, local_worker);
	placement_restrict(&scan->placement, rel->reltarget->exprs);

	if (scan->is_pruned_later)
		scan->path = make_pruning_path(root, rel, leaves.shard_relations);

	*candidate = scan;
	problem = table_filters_apply(candidate, rel);

	/* The rows of a local partition have passed all filters, and lack their columns. */
	if (problem == NULL && leaves.local_paths != NIL)
		problem = candidate_check((*candidate)->residual, scan->columns, &(Needs){0});
	if (problem != NULL)
		return problem;
	if (leaves.local_paths != NIL)
		*candidate =
			add_local_partitions(*candidate, rel, leaves.local_paths, local_worker);
	return workers_check(*candidate);
}

void
table_add_candidates(PlannerInfo *root, RelOptInfo *rel)
{
	Candidate *candidate = NULL;
	const Reason *problem = make_candidate(root, rel, &candidate);

	if (problem == NULL)
	{
		candidates_add(rel, candidate);
		prefix_add_candidate(root, rel);
		path_offer_scan(root, rel);
		problem = candidate_check(candidate->residual, candidate->columns, &(Needs){0});
	}
	if (problem != NULL)
		candidates_of(rel)->reason = reason_with_prefix(
			psprintf("%s is read the stock way, as ", relations_name(root, rel->relids)),
			problem);
}
