/*
 * ordering.c
 *	  Candidates that sort on the workers: windows, DISTINCT ON, and the top rows.
 */
#include "postgres.h"

#include <math.h>

#include "common/int.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "base/plan_tree.h"
#include "deparse/call.h"
#include "deparse/enums.h"
#include "deparse/failure.h"
#include "deparse/translate.h"
#include "planner/core/attempt.h"
#include "planner/core/candidate.h"
#include "planner/core/candidates.h"
#include "planner/core/columns.h"
#include "planner/core/cost.h"
#include "planner/core/gathering.h"
#include "planner/core/movement.h"
#include "planner/core/workers.h"
#include "planner/search/excerpt.h"
#include "planner/search/grouping.h"
#include "planner/search/ordering.h"
#include "planner/search/path.h"
#include "planner/search/prefix.h"
#include "protocol/stage_plan.h"

/* A sort counts as large from this size on, or from an eighth of work_mem. */
#define LARGE_SORT_BYTES (1024.0 * 1024)

/*
 * It costs little to bring so many rows to the coordinator, and to send them out again.
 */
#define FEW_ROWS 10000

static bool
add_sort_key(Candidate *sort, SortGroupClause *clause)
{
	Node *expr = get_sortgroupclause_expr(clause, sort->root->processed_tlist);
	TypeCacheEntry *type =
		lookup_type_cache(exprType(expr), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid collation = exprCollation(expr);
	SortKey *key = palloc(sizeof(SortKey));

	*key = (SortKey){(Expr *) expr, clause->sortop == type->gt_opr, clause->nulls_first,
					 collation};
	sort->order = lappend(sort->order, key);
	if (!key->descending && clause->sortop != type->lt_opr)
		return false;
	if (type_class(exprType(expr)) != TYPE_ENUM)
		return sort_is_shippable(exprType(expr), collation, clause->sortop, &sort->needs);
	key->expr = enum_rank(key->expr);
	return is_built_in(clause->sortop) &&
		   candidate_check(list_make1(key->expr), sort->columns, &sort->needs) == NULL;
}

/*
 * Brings rows with equal keys together and sorts them.  Returns NULL if the workers
 * might group or order them differently from the coordinator.
 */
static Candidate *
make_sorted(CandidateKind kind, Candidate *input, List *key_clauses, List *order_clauses)
{
	List *targets = input->root->processed_tlist;
	List *keys = get_sortgrouplist_exprs(key_clauses, targets);
	List *exprs = list_concat_copy(keys, get_sortgrouplist_exprs(order_clauses, targets));
	Needs needs = {0};
	Candidate *sort;
	ListCell *cell;

	if (!grouping_is_exact(keys, key_clauses, &needs) ||
		candidate_check(exprs, input->columns, &needs))
		return NULL;
	if (kind == CANDIDATE_WINDOW || keys != NIL)
		input = movement_regroup(input, keys);
	sort = candidate_make(kind, list_make1(input));
	sort->keys = keys;
	needs_add(&sort->needs, &needs);
	foreach (cell, order_clauses)
		if (!add_sort_key(sort, lfirst(cell)))
			return NULL;
	return sort;
}

Candidate *
ordering_sort(Candidate *input, List *clauses)
{
	return make_sorted(CANDIDATE_SORT, input, NIL, clauses);
}

bool
ordering_is_large(const Candidate *input)
{
	return candidate_bytes(input) > Min(work_mem * 1024.0 / 8, LARGE_SORT_BYTES);
}

static Candidate *
add_window(Candidate *input, WindowClause *clause, List *functions)
{
	Candidate *window = make_sorted(CANDIDATE_WINDOW, input, clause->partitionClause,
									clause->orderClause);
	List *exprs =
		list_concat_copy(functions, list_make2(clause->startOffset, clause->endOffset));
	ListCell *cell;

	foreach (cell, exprs)
		if (lfirst(cell) == NULL)
			exprs = foreach_delete_current(exprs, cell);
	if (window == NULL || !call_frame_is_shippable(clause, &window->needs) ||
		candidate_check(exprs, input->columns, &window->needs) != NULL)
		return NULL;
	window->window = clause;
	window->columns = list_concat_copy(input->columns, functions);
	window->width += columns_width(functions);
	window->cost += cost_sort_rows(window, window->rows) +
					cost_aggregate(window->rows, window->rows, list_length(functions),
								   bms_num_members(window->placement.workers));
	return window;
}

static Candidate *
add_windows(PlannerInfo *root, Candidate *candidate)
{
	WindowFuncLists *all = find_window_functions((Node *) root->processed_tlist,
												 list_length(root->parse->windowClause));
	List *conditions = NIL;
	ListCell *cell;

	foreach (cell, root->parse->windowClause)
	{
		WindowClause *clause = lfirst(cell);
		List *functions = all->windowFuncs[clause->winref];

		if (functions == NIL)
			continue;
		candidate = add_window(candidate, clause, functions);
		if (candidate == NULL)
			return NULL;

		/*
		 * PostgreSQL may have moved conditions of the outer query into this window, and
		 * no longer apply them there.  So the candidate must apply them.
		 */
		conditions = list_concat(conditions, compat_run_conditions(clause, functions));
	}
	return candidate_filter(candidate, conditions, candidate->rows * DEFAULT_INEQ_SEL);
}

static void
add_if_usable(RelOptInfo *rel, Candidate *candidate)
{
	if (candidate != NULL && workers_check(candidate) == NULL)
		candidates_add(rel, candidate);
}

void
ordering_add_windows(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
	List *inputs = candidates_of(input)->candidates;
	ListCell *cell;

	foreach (cell, inputs)
		add_if_usable(output, add_windows(root, lfirst(cell)));
	path_offer_best(output, root->upper_targets[UPPERREL_WINDOW]);
}

void
ordering_add_distinct_on(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
	List *inputs = candidates_of(input)->candidates;
	List *clauses = root->parse->distinctClause;
	ListCell *cell;

	foreach (cell, inputs)
	{
		Candidate *first = make_sorted(CANDIDATE_SORT, lfirst(cell), clauses,
									   list_difference(root->parse->sortClause, clauses));

		if (first == NULL)
			continue;
		first->cost += cost_sort_rows(first, first->rows);
		first->rows = estimate_num_groups(root, first->keys, first->rows, NULL, NULL);
		add_if_usable(output, first);
	}
	path_offer_best(output, root->upper_targets[UPPERREL_DISTINCT]);
}

/*
 * Returns LIMIT plus OFFSET, or NULL if there is no limit or it cannot be computed now.
 */
static Node *
rows_needed(const Query *query, double *estimate)
{
	Const *count = (Const *) query->limitCount;
	Const *offset = (Const *) query->limitOffset;
	int64 sum = 0;

	if (count == NULL || query->limitOption != LIMIT_OPTION_COUNT ||
		!expr_is_row_independent((Node *) count))
		return NULL;
	if (!IsA(count, Const))
		return offset == NULL ? (Node *) count : NULL;
	if (offset != NULL && !IsA(offset, Const))
		return NULL;

	/*
	 * A negative limit needs no check: the coordinator raises that error before we run.
	 */
	if (count->constisnull ||
		pg_add_s64_overflow(
			DatumGetInt64(count->constvalue),
			offset && !offset->constisnull ? DatumGetInt64(offset->constvalue) : 0, &sum))
		return NULL;
	*estimate = (double) Max(sum, 1);
	count = copyObject(count);
	count->constvalue = Int64GetDatum(sum);
	return (Node *) count;
}

int64
ordering_rows_needed(const Query *query)
{
	double unused;
	const Const *count = (Const *) rows_needed(query, &unused);

	return count != NULL && IsA(count, Const) ? Max(DatumGetInt64(count->constvalue), 0)
											  : 0;
}

/* Keeps each worker's first rows.  The first rows of the whole result are among those. */
static Candidate *
top_of_each_worker(PlannerInfo *root, Candidate *input)
{
	double needed = input->rows / 10;
	Node *limit = rows_needed(root->parse, &needed);
	Candidate *top;

	if (limit == NULL)
		return NULL;
	top = ordering_sort(input, root->parse->sortClause);
	if (top == NULL || workers_check(top) != NULL)
		return NULL;
	top->limit = limit;
	top->rows =
		clamp_row_est(Min(input->rows, needed * bms_num_members(top->placement.workers)));
	if (top->order != NIL)
		top->cost += cost_sort_rows(input, needed);
	else if (input->njoins == 0 && input->kind == CANDIDATE_SELECT &&
			 ((Candidate *) linitial(input->inputs))->kind != CANDIDATE_APPEND)
		top->cost *= top->rows / Max(input->rows, 1);
	return top;
}

static Gathering
gathering_of_rows(PlannerInfo *root, Candidate *rows)
{
	PathTarget *target = root->upper_targets[UPPERREL_DISTINCT];

	return gathering_for_target(excerpt_early(rows, target->exprs), target);
}

/* The coordinator gets the keys too, and merges the workers' rows by them. */
static Path *
merge_sorted_rows(PlannerInfo *root, RelOptInfo *ordered, Gathering gathering)
{
	const Candidate *sorted = gathering.candidate;
	Path *path;
	ListCell *cell;

	foreach (cell, root->parse->sortClause)
	{
		SortGroupClause *clause = lfirst(cell);
		Node *expr = get_sortgroupclause_expr(clause, root->processed_tlist);
		MergeKey *key = palloc(sizeof(MergeKey));

		*key = (MergeKey){columns_add(&gathering.columns, expr), clause->sortop,
						  exprCollation(expr), clause->nulls_first};
		gathering.merge_keys = lappend(gathering.merge_keys, key);
	}
	gathering.extra_cost = 2 * cpu_operator_cost * sorted->rows *
						   log2(bms_num_members(sorted->placement.workers));
	path = path_make(ordered, root->upper_targets[UPPERREL_DISTINCT], &gathering);
	path->pathkeys = root->sort_pathkeys;
	return path;
}

static void
offer_sorted(PlannerInfo *root, RelOptInfo *ordered, Gathering gathering)
{
	PathTarget *target = root->upper_targets[UPPERREL_FINAL];
	Path *path;

	if (root->sort_pathkeys != NIL && ordering_is_large(gathering.candidate))
		path = merge_sorted_rows(root, ordered, gathering);
	else
	{
		path = path_make(ordered, root->upper_targets[UPPERREL_DISTINCT], &gathering);
		if (root->sort_pathkeys != NIL)
			path =
				(Path *) create_sort_path(root, ordered, path, root->sort_pathkeys, -1);
	}
	if (path->pathtarget != target)
		path = (Path *) create_projection_path(root, ordered, path, target);
	path_offer(ordered, path, gathering.candidate);
}

static void
offer_prefix(PlannerInfo *root, RelOptInfo *join, RelOptInfo *ordered)
{
	double rows = prefix_first_size(root, join);
	Candidate *top =
		rows > 0 ? top_of_each_worker(root, candidates_of(join)->with_prefix) : NULL;
	Gathering gathering;

	if (top == NULL)
		return;
	gathering = gathering_of_rows(root, top);
	gathering.needed_rows = ordering_rows_needed(root->parse);
	gathering.prefix_rows = rows;
	gathering.rows = Max(gathering.rows, (double) gathering.needed_rows);
	offer_sorted(root, ordered, gathering);
}

void
ordering_add_top_rows(PlannerInfo *root, RelOptInfo *input, RelOptInfo *ordered)
{
	Candidate *best = linitial(candidates_of(input)->candidates);
	Candidate *sorted = top_of_each_worker(root, best);

	if (sorted == NULL && root->sort_pathkeys != NIL && ordering_is_large(best))
	{
		sorted = ordering_sort(best, root->parse->sortClause);
		if (sorted == NULL || workers_check(sorted) != NULL)
			return;
		sorted->cost += cost_sort_rows(sorted, sorted->rows);
	}
	if (sorted != NULL)
		offer_sorted(root, ordered, gathering_of_rows(root, sorted));
	offer_prefix(root, input, ordered);
}

/*
 * Applies LIMIT and OFFSET exactly, on one worker, so that the outer query can go on
 * there.
 */
static Candidate *
limit_on_one_worker(PlannerInfo *root, Candidate *input, double rows)
{
	Candidate *top = top_of_each_worker(root, input);
	Candidate *limited;

	/*
	 * Under LIMIT 0, PostgreSQL runs nothing, and so raises no error.  We would still
	 * run the stages below the worker's LIMIT.
	 */
	if (top == NULL ||
		(IsA(root->parse->limitCount, Const) &&
		 DatumGetInt64(((Const *) root->parse->limitCount)->constvalue) == 0))
		return NULL;
	limited = make_sorted(CANDIDATE_SORT, movement_regroup(top, NIL), NIL,
						  root->parse->sortClause);
	limited->limit = root->parse->limitCount;
	limited->offset = root->parse->limitOffset;
	limited->skips_rows = true;
	limited->rows = rows;
	return limited;
}

static bool
limit_spares_a_join(PlannerInfo *root, const Candidate *input)
{
	return input->njoins > 0 && root->limit_tuples > 0 && attempt_may_run_twice() &&
		   ordering_rows_needed(root->parse) > 0 && root->limit_tuples <= FEW_ROWS &&
		   join_opt_settings.strategy == STRATEGY_AUTO;
}

void
ordering_add_limit(PlannerInfo *root, RelOptInfo *input, RelOptInfo *final,
				   FinalPathExtraData *extra)
{
	Query *query = root->parse;
	List *inputs = candidates_of(input)->candidates;
	Candidate *top =
		query->sortClause == NIL ? top_of_each_worker(root, linitial(inputs)) : NULL;
	Gathering gathering;
	Path *path;

	/*
	 * The outer query can go on there, but not if the LIMIT is to spare a join from
	 * making all of its rows: only a scan's own result is made in part.
	 */
	if (root->parent_root != NULL && !limit_spares_a_join(root, linitial(inputs)))
		add_if_usable(final,
					  limit_on_one_worker(root, linitial(inputs),
										  ((Path *) linitial(final->pathlist))->rows));
	if (top == NULL)
		return;
	gathering = gathering_of_rows(root, top);
	gathering.needed_rows = ordering_rows_needed(query);
	path = path_make(final, root->upper_targets[UPPERREL_DISTINCT], &gathering);
	path_offer(final,
			   (Path *) create_limit_path(root, final, path, query->limitOffset,
										  query->limitCount, query->limitOption,
										  extra->offset_est, extra->count_est),
			   gathering.candidate);
}

/*
 * PostgreSQL keeps a subquery with OFFSET 0, LIMIT ALL or ORDER BY apart from the query
 * around it, and people rely on that to shield a condition from the rows that the
 * subquery drops.  The worker's planner must be told to do the same.
 */
void
ordering_add_fence(PlannerInfo *root, RelOptInfo *input, RelOptInfo *final)
{
	Query *query = root->parse;
	List *inputs = candidates_of(input)->candidates;
	Node *keys =
		(Node *) get_sortgrouplist_exprs(query->sortClause, root->processed_tlist);
	ListCell *cell;

	if (root->parent_root == NULL ||
		(query->limitOffset == NULL && query->limitCount == NULL &&
		 query->sortClause == NIL))
	{
		candidates_of(final)->candidates = inputs;
		return;
	}

	/* The workers would not sort, and so would not raise the error of a sort key. */
	if (expr_may_fail(keys) || plan_reads_plan_value(keys))
		return;
	foreach (cell, inputs)
		candidates_add(final, candidate_fence(lfirst(cell)));
}
