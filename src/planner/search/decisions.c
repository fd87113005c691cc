/*
 * decisions.c
 *	  Notes why a join, filter, grouping or sort is not distributed.
 */
#include "postgres.h"

#include "nodes/extensible.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"

#include "base/compat.h"
#include "planner/core/attempt.h"
#include "planner/core/candidate.h"
#include "planner/core/candidates.h"
#include "planner/core/columns.h"
#include "planner/core/path_tree.h"
#include "planner/core/shards.h"
#include "planner/core/workers.h"
#include "planner/search/decisions.h"
#include "planner/search/grouping.h"
#include "planner/search/ordering.h"

static const Reason *
why_not_joined(Path *path)
{
	RelCandidates *entry = candidates_peek(path->parent);

	if (IsA(path, ForeignPath) && shards_is_on_worker(path->parent))
		return reason_make(REASON_ONE_SERVER,
						   "postgres_fdw sends it whole to its one server");
	if (candidates_best(path->parent) != NULL)
		return reason_make(REASON_STOCK_IS_CHEAPER,
						   "the stock plan is estimated to be cheaper");
	if (entry != NULL && entry->reason != NULL)
		return entry->reason;
	if (entry == NULL && !COMPAT_HOOK_SEES_GATED_JOINS)
		return reason_make(
			REASON_STATEMENT,
			"it has a condition that reads no column, which needs PostgreSQL 17");
	return reason_make(REASON_STATEMENT, "a side is made unique first");
}

/* Returns why the input's workers cannot compute these, or NULL. */
static const Reason *
why_not_computed(Candidate *input, List *exprs)
{
	Candidate *trial = memcpy(palloc(sizeof(Candidate)), input, sizeof(Candidate));
	const Reason *problem = candidate_check(
		exprs, columns_add_inputs(list_copy(input->columns), (Node *) exprs),
		&trial->needs);

	return problem != NULL ? problem : workers_check(trial);
}

static void
log_residual(PlannerInfo *root, const Candidate *candidate)
{
	ListCell *cell;

	foreach (cell, candidate->residual)
	{
		Node *filter = lfirst(cell);
		const Reason *problem =
			candidate_check(list_make1(filter), candidate->columns, &(Needs){0});

		if (problem != NULL && !contain_agg_clause(filter))
			attempt_note_fallback(FALLBACK_FILTER,
								  relations_name(root, pull_varnos(root, filter)),
								  problem);
	}
}

static void
log_stock_scan(PlannerInfo *root, RelOptInfo *table)
{
	RelCandidates *entry = candidates_peek(table);

	if (entry == NULL || table->rtekind != RTE_RELATION)
		return;
	if (entry->with_residual != NULL)
		log_residual(root, entry->with_residual);
	else if (entry->reason != NULL && entry->reason->kind != REASON_STATEMENT &&
			 bms_membership(root->all_baserels) != BMS_MULTIPLE)
		attempt_note_fallback(shards_has_kept_filter(root, table) ? FALLBACK_FILTER
																  : FALLBACK_GROUPING,
							  relations_name(root, table->relids), entry->reason);
}

/* Returns the rows that the workers could have grouped or sorted, or NULL. */
static Candidate *
input_on_workers(Path *input)
{
	while (candidates_best(input->parent) == NULL && IS_UPPER_REL(input->parent) &&
		   (IsA(input, SortPath) || IsA(input, ProjectionPath)))
		input = linitial(path_inputs(input));
	if (candidates_best(input->parent) == NULL ||
		candidates_best(input->parent)->residual != NIL)
		return NULL;
	return candidates_best(input->parent);
}

static bool
collect_calls(Node *node, void *calls)
{
	if (node != NULL && (IsA(node, Aggref) || IsA(node, WindowFunc)))
		*(List **) calls = lappend(*(List **) calls, node);
	return expression_tree_walker(node, collect_calls, calls);
}

static const Reason *
why_not_grouped(PlannerInfo *root, Path *path, Candidate *input)
{
	Query *query = root->parse;
	List *clauses = query->groupClause ? query->groupClause : query->distinctClause;
	List *keys = get_sortgrouplist_exprs(clauses, root->processed_tlist);
	List *exprs = list_copy(keys);
	const Reason *problem;

	if (candidates_best(path->parent) != NULL)
		return reason_make(REASON_STOCK_IS_CHEAPER,
						   "the coordinator is estimated to do it sooner");
	collect_calls((Node *) list_make2(root->processed_tlist, query->havingQual), &exprs);
	problem = why_not_computed(input, exprs);
	if (problem != NULL)
		return problem;
	return grouping_is_exact(keys, clauses, &(Needs){0})
			   ? reason_make(REASON_STATEMENT, "the workers have no step for its form")
			   : reason_make(REASON_UNFIT_EXPRESSION,
							 "the workers cannot compare the type or collation of a key");
}

/* A sort of few rows, or of rows that come sorted, needs no excuse. */
static const Reason *
why_not_sorted(PlannerInfo *root, Candidate *input)
{
	List *clauses = root->parse->sortClause;
	const Reason *problem =
		why_not_computed(input, get_sortgrouplist_exprs(clauses, root->processed_tlist));
	Candidate *sorted = problem == NULL ? ordering_sort(input, clauses) : NULL;

	if (problem != NULL || sorted != NULL)
		return problem != NULL ? problem : workers_check(sorted);
	return reason_make(REASON_UNFIT_EXPRESSION,
					   "the workers cannot order the type or collation of a key");
}

static void
log_upper_step(PlannerInfo *root, Path *path)
{
	bool groups = IsA(path, AggPath) || IsA(path, GroupPath) ||
				  IsA(path, GroupingSetsPath) || IsA(path, UpperUniquePath) ||
				  IsA(path, WindowAggPath);
	bool sorts = IsA(path, SortPath) &&
				 list_member_ptr(root->upper_rels[UPPERREL_ORDERED], path->parent);
	Candidate *input =
		groups || sorts ? input_on_workers(linitial(path_inputs(path))) : NULL;
	const Reason *reason;

	if (input == NULL || root->parse->setOperations != NULL ||
		(sorts && root->parse->limitCount == NULL && !ordering_is_large(input)))
		return;
	reason = groups ? why_not_grouped(root, path, input) : why_not_sorted(root, input);
	if (reason != NULL)
		attempt_note_fallback(groups ? FALLBACK_GROUPING : FALLBACK_SORT,
							  relations_name(root, root->all_baserels), reason);
}

static void
log_path(PlannerInfo *root, Path *path)
{
	RelOptInfo *rel = path->parent;
	ListCell *cell;
	bool reads = IsA(path, NestPath) || IsA(path, MergePath) || IsA(path, HashPath) ||
				 IsA(path, AppendPath) || IsA(path, MergeAppendPath) ||
				 IsA(path, ForeignPath);

	if (path_is_for_pruning(path))
		return;
	foreach (cell, path_inputs(path))
		log_path(root, lfirst(cell));
	if (path_candidate(path) != NULL)
		log_residual(root, path_candidate(path));
	else if (IS_UPPER_REL(rel))
		log_upper_step(root, path);
	else if (!reads || IS_DUMMY_REL(rel) || !candidates_any_remote(root, rel->relids))
		return;
	else if (rel->reloptkind == RELOPT_JOINREL)
		attempt_note_fallback(FALLBACK_JOIN, relations_name(root, rel->relids),
							  why_not_joined(path));
	else if (rel->reloptkind == RELOPT_BASEREL)
		log_stock_scan(root, rel);
}

void
decisions_log(PlannerInfo *root, RelOptInfo *final)
{
	/* PostgreSQL has not chosen its final path yet, so we choose as it is about to. */
	set_cheapest(final);
	log_path(root, get_cheapest_fractional_path(final, root->tuple_fraction));
}
