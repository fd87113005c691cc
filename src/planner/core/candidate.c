/*
 * candidate.c
 *	  Makes candidates, and keeps the useful ones of each relation.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "deparse/translate.h"
#include "planner/core/candidate.h"
#include "planner/core/columns.h"
#include "planner/core/cost.h"
#include "planner/hints/hint.h"

/* Planning time grows with the square of this. */
#define MAX_CANDIDATES 4

/* By the address of the RelOptInfo.  An entry goes when that memory does. */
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

bool
candidate_is_better(const Candidate *a, const Candidate *b)
{
	if (a->deviations != b->deviations)
		return a->deviations < b->deviations;
	if (a->disabled_nodes != b->disabled_nodes)
		return a->disabled_nodes < b->disabled_nodes;
	return a->cost < b->cost;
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

	if (candidate->residual != NIL)
	{
		if (entry->with_residual == NULL ||
			candidate_is_better(candidate, entry->with_residual))
			entry->with_residual = candidate;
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

Candidate *
candidates_best(RelOptInfo *rel)
{
	RelCandidates *entry = candidates_peek(rel);

	if (entry == NULL)
		return NULL;
	return entry->candidates ? linitial(entry->candidates) : entry->with_residual;
}

Candidate *
candidate_make(CandidateKind kind, List *inputs)
{
	Candidate *candidate = palloc0(sizeof(Candidate));
	ListCell *cell;

	candidate->kind = kind;
	candidate->inputs = inputs;
	foreach (cell, inputs)
	{
		Candidate *input = lfirst(cell);

		if (foreach_current_index(cell) == 0)
		{
			candidate->root = input->root;
			candidate->columns = input->columns;
			candidate->placement = input->placement;
			candidate->rows = input->rows;
			candidate->width = input->width;
		}
		candidate->source = Max(candidate->source, input->source);
		candidate->cost += input->cost;
		candidate->disabled_nodes += input->disabled_nodes;
		needs_add(&candidate->needs, &input->needs);
		candidate->all_workers = bms_union(candidate->all_workers, input->all_workers);
		candidate->njoins += input->njoins;
		candidate->hints = bms_union(candidate->hints, input->hints);
		candidate->deviations += input->deviations;
	}
	return candidate;
}

Candidate *
candidate_local(PlannerInfo *root, Path *path, const char **problem)
{
	Candidate *candidate = candidate_make(CANDIDATE_LOCAL, NIL);

	candidate->root = root;
	candidate->path = path;
	candidate->columns = path->pathtarget->exprs;
	candidate->rows = path->rows;
	candidate->width = path->pathtarget->width;
	candidate->cost = path->total_cost;
	candidate->disabled_nodes = compat_disabled_nodes(path);
	candidate->hints = hint_paths_followed(path);
	candidate->deviations = -hint_paths_weight(path);
	*problem = candidate_check(candidate->columns, candidate->columns, &candidate->needs);
	return candidate;
}

Candidate *
candidate_broadcast(Candidate *input, Bitmapset *workers)
{
	Candidate *candidate = candidate_make(CANDIDATE_BROADCAST, list_make1(input));

	candidate->placement = (Placement){.workers = workers};
	candidate->cost += cost_broadcast(input, workers);
	return candidate;
}

Candidate *
candidate_shuffle(Candidate *input, List *keys, const Partitioning *partitioning,
				  Bitmapset *workers)
{
	Candidate *candidate = candidate_make(CANDIDATE_SHUFFLE, list_make1(input));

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
candidate_scatter(Candidate *input, Bitmapset *workers)
{
	return candidate_shuffle(input, NIL, partitioning_in_turn(workers), workers);
}

Candidate *
candidate_regroup(Candidate *input, List *keys)
{
	Bitmapset *workers = input->placement.workers;
	List *hashable = partitioning_hashable_keys(keys);
	int nbuckets = cost_choose_buckets(candidate_bytes(input), bms_num_members(workers));

	if (placement_groups(&input->placement, keys))
		return input;
	if (hashable == NIL)
		return candidate_scatter(input, bms_make_singleton(bms_next_member(workers, -1)));
	return candidate_shuffle(input, hashable,
							 partitioning_by_hash(hashable, nbuckets, workers), workers);
}

Candidate *
candidate_select(Candidate *input, List *columns, List *definitions)
{
	Candidate *select = candidate_make(CANDIDATE_SELECT, list_make1(input));

	select->columns = columns;
	select->definitions = definitions;
	select->placement = placement_rename(&input->placement, definitions, columns);
	return candidate_check(definitions, input->columns, &select->needs) ? NULL : select;
}

Candidate *
candidate_filter(Candidate *input, List *filters, double rows)
{
	Candidate *select;

	if (filters == NIL)
		return input;
	select = candidate_make(CANDIDATE_SELECT, list_make1(input));
	select->filters = filters;
	select->rows = clamp_row_est(rows);
	return candidate_check(filters, input->columns, &select->needs) ? NULL : select;
}

Candidate *
candidate_fence(Candidate *input)
{
	Candidate *fence = candidate_make(CANDIDATE_SORT, list_make1(input));

	fence->offset = (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
									   Int64GetDatum(0), false, FLOAT8PASSBYVAL);
	return fence;
}

Candidate *
candidate_append(List *inputs)
{
	Candidate *append = candidate_make(CANDIDATE_APPEND, inputs);
	ListCell *cell;

	append->set_operator = "UNION ALL";
	for_each_from (cell, inputs, 1)
	{
		Candidate *input = lfirst(cell);

		append->rows += input->rows;
		append->placement = placement_union(&append->placement, &input->placement);
	}
	return append;
}

List *
candidate_definitions(const Candidate *candidate, List *columns)
{
	List *definitions = NIL;
	ListCell *cell;

	if (candidate->definitions == NIL)
		return columns;
	foreach (cell, columns)
		definitions = lappend(definitions,
							  list_nth(candidate->definitions,
									   columns_find(candidate->columns, lfirst(cell))));
	return definitions;
}

static Var *
resolve_column(Node *expr, void *columns)
{
	if (columns_find(columns, expr) < 0)
		return NULL;
	return makeVar(1, 1, InvalidOid, -1, InvalidOid, 0);
}

const char *
candidate_check(List *exprs, List *columns, Needs *needs)
{
	Translator translator = {.resolve = resolve_column, .inputs = columns};
	ListCell *cell;

	foreach (cell, exprs)
		translate_value(&translator, lfirst(cell));
	if (translator.problem == NULL)
		needs_add(needs, &translator.needs);
	return translator.problem;
}

char *
relations_name(PlannerInfo *root, Relids relids)
{
	StringInfoData name;

	initStringInfo(&name);
	foreach_member (relation, relids)
		if (root->simple_rel_array[relation] != NULL)
			appendStringInfo(&name, "%s%s", name.len > 0 ? ", " : "",
							 root->simple_rte_array[relation]->eref->aliasname);
	return name.data;
}

char *
candidate_name(const Candidate *candidate)
{
	if (candidate->relation != 0)
		return relations_name(candidate->root,
							  bms_make_singleton((int) candidate->relation));
	if (candidate->kind == CANDIDATE_LOCAL)
		return relations_name(candidate->root, candidate->path->parent->relids);
	if (candidate->kind == CANDIDATE_JOIN)
		return psprintf("%s, %s", candidate_name(linitial(candidate->inputs)),
						candidate_name(lsecond(candidate->inputs)));
	return candidate_name(linitial(candidate->inputs));
}
