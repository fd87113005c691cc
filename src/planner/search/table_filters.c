/*
 * table_filters.c
 *	  Decides where each of a table's filters is applied, and in which order.
 *
 * From the bottom up: on the remote columns, on the columns as declared, behind a barrier
 * for each level of row security, and last on the coordinator.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "base/compat.h"
#include "deparse/call.h"
#include "deparse/enums.h"
#include "deparse/failure.h"
#include "deparse/translate.h"
#include "planner/core/columns.h"
#include "planner/core/shards.h"
#include "planner/core/workers.h"
#include "planner/estimates/text_columns.h"
#include "planner/search/table_filters.h"

/* Finding out takes a question to each worker, of which pruning may spare some. */
static bool
has_text_as_declared(const Candidate *scan)
{
	List *shards = NIL;
	ListCell *cell;

	if (scan->is_pruned_later || scan->is_replica)
		return scan->is_replica;
	foreach (cell, scan->shards)
	{
		Shard *shard = lfirst(cell);
		Worker *worker = palloc(sizeof(Worker));

		*worker = workers_get(shard->worker);
		worker->table = shard->table;
		shards = lappend(shards, worker);
	}
	return statistics_text_is_as_declared(shards);
}

static bool
take_label_filter(Candidate *scan, Node *filter)
{
	Var *column;
	Node *labels = enum_labels_passing(filter, &column);

	if (labels == NULL)
		return false;
	scan->label_filters = lappend(scan->label_filters, list_make2(column, labels));
	scan->needs.same_encoding = true;
	return true;
}

static bool
take_stock_filter(Candidate *scan, Node *filter)
{
	Translator translator = {.resolve = translate_own_column, .as_stock = true};

	if (!stock_ships_filter(filter))
		return false;
	translate_operand(&translator, filter);
	if (translator.problem != NULL ||
		(expr_depends_on_collation(filter) && !has_text_as_declared(scan)))
		return false;
	scan->filters = lappend(scan->filters, filter);
	needs_add(&scan->needs, &translator.needs);
	return true;
}

/*
 * A filter that postgres_fdw would send is applied to the remote columns, so that it can
 * use their indexes.  Any other is applied to the columns as declared.  So is one that
 * would go by a wrong collation, and one that can fail and follows such a filter, which
 * may be there to guard it.
 */
static List *
take_remote_filters(Candidate *scan, List *filters)
{
	List *others = NIL;
	ListCell *cell;

	foreach (cell, filters)
	{
		Node *filter = lfirst(cell);
		bool may_be_guarded =
			(others != NIL || scan->label_filters != NIL) && expr_may_fail(filter);

		if (may_be_guarded ||
			!(take_label_filter(scan, filter) || take_stock_filter(scan, filter)))
			others = lappend(others, filter);
	}
	return others;
}

/* A write finds its rows again by these two.  Other system columns stay with stock. */
static void
add_scanned_columns(Candidate *scan, List *exprs)
{
	bool is_written =
		planner_rt_fetch(scan->relation, scan->root)->rellockmode == RowExclusiveLock;
	ListCell *cell;

	foreach (cell, pull_var_clause((Node *) exprs, PVC_RECURSE_PLACEHOLDERS))
	{
		AttrNumber number = lfirst_node(Var, cell)->varattno;

		if (number >= 0 || (is_written && (number == SelfItemPointerAttributeNumber ||
										   number == TableOidAttributeNumber)))
			columns_add(&scan->columns, lfirst(cell));
	}
}

/* The query's own conditions have a level above those of all its tables' policies. */
static bool
may_wait(const Candidate *scan, const RestrictInfo *filter)
{
	RangeTblEntry *rte = planner_rt_fetch(scan->relation, scan->root);

	return filter->security_level >= (Index) list_length(rte->securityQuals) &&
		   !contain_volatile_functions((Node *) filter->clause);
}

static int
compare_costs(const ListCell *a, const ListCell *b)
{
	const RestrictInfo *one = lfirst(a);
	const RestrictInfo *other = lfirst(b);

	return (one->eval_cost.per_tuple > other->eval_cost.per_tuple) -
		   (one->eval_cost.per_tuple < other->eval_cost.per_tuple);
}

/*
 * Returns the filters that the coordinator is to apply last, in the order of a scan's:
 * the cheapest first, and equal ones as written.  There are none if one of the rest can
 * fail, since it may rely on them to keep some rows away.
 */
static List *
choose_residual(const Candidate *scan, RelOptInfo *rel, List *columns)
{
	List *residual = NIL;
	bool rest_may_fail = expr_may_fail((Node *) rel->reltarget->exprs);
	ListCell *cell;

	foreach (cell, rel->baserestrictinfo)
	{
		RestrictInfo *filter = lfirst(cell);
		int position = list_length(residual);

		if (!may_wait(scan, filter) ||
			candidate_check(list_make1(filter->clause), columns, &(Needs){0}) == NULL)
		{
			rest_may_fail |= expr_may_fail((Node *) filter->clause);
			continue;
		}
		while (position > 0 &&
			   compare_costs(list_nth_cell(residual, position - 1), cell) > 0)
			position--;
		residual = list_insert_nth(residual, position, filter);
	}
	return rest_may_fail ? NIL : residual;
}

static bool
has_leaky_condition(Node *node, RelOptInfo *rel, PlannerInfo *root)
{
	ListCell *cell;

	if (node == NULL || IsA(node, RangeTblRef))
		return false;
	if (IsA(node, FromExpr))
		node = (Node *) list_make2(((FromExpr *) node)->fromlist,
								   ((FromExpr *) node)->quals);
	else if (IsA(node, JoinExpr))
		node = (Node *) list_make3(((JoinExpr *) node)->larg, ((JoinExpr *) node)->rarg,
								   ((JoinExpr *) node)->quals);
	if (!IsA(node, List))
		return bms_overlap(pull_varnos(root, node), rel->relids) &&
			   contain_leaked_vars(node);
	foreach (cell, (List *) node)
		if (has_leaky_condition(lfirst(cell), rel, root))
			return true;
	return false;
}

/*
 * A worker's planner moves the conditions of joins and of outer queries into a scan, and
 * knows nothing of the policies among its filters.  A barrier keeps the leaky ones out,
 * but also keeps a join from probing an index, so there is none unless it is needed.
 */
static bool
must_be_shielded(PlannerInfo *root, RelOptInfo *rel)
{
	return planner_rt_fetch(rel->relid, root)->securityQuals != NIL &&
		   (root->parent_root != NULL || rel->reloptkind != RELOPT_BASEREL ||
			has_leaky_condition((Node *) root->parse->jointree, rel, root));
}

/* Removes the filters that may see every row that has come so far, and returns them. */
static List *
take_lowest_level(List **filters)
{
	Index lowest = PG_UINT32_MAX;
	List *taken = NIL;
	ListCell *cell;

	foreach (cell, *filters)
		lowest = Min(lowest, lfirst_node(RestrictInfo, cell)->security_level);
	foreach (cell, *filters)
	{
		RestrictInfo *filter = lfirst(cell);

		if (filter->security_level == lowest || filter->leakproof)
		{
			taken = lappend(taken, filter->clause);
			*filters = foreach_delete_current(*filters, cell);
		}
	}
	return taken;
}

static List *
clauses_of(List *filters)
{
	List *clauses = NIL;
	ListCell *cell;

	foreach (cell, filters)
		clauses = lappend(clauses, lfirst_node(RestrictInfo, cell)->clause);
	return clauses;
}

static const Reason *
add_select(Candidate **candidate, List *columns, List *filters)
{
	Candidate *input = *candidate;

	*candidate = candidate_make(CANDIDATE_SELECT, list_make1(input));
	(*candidate)->columns = columns;
	(*candidate)->filters = filters;
	return candidate_check(list_concat_copy(columns, filters), input->columns,
						   &(*candidate)->needs);
}

const Reason *
table_filters_apply(Candidate **candidate, RelOptInfo *rel)
{
	Candidate *scan = *candidate;
	List *columns = rel->reltarget->exprs;
	bool is_shielded = must_be_shielded(scan->root, rel);
	const Reason *problem = NULL;
	List *waiting;
	List *residual;
	List *filters;

	add_scanned_columns(scan,
						list_concat_copy(columns, clauses_of(rel->baserestrictinfo)));
	residual = choose_residual(scan, rel, scan->columns);
	waiting = list_difference_ptr(rel->baserestrictinfo, residual);
	scan->rows = clamp_row_est(
		scan->rows /
		Max(clauselist_selectivity(scan->root, residual, 0, JOIN_INNER, NULL), 1e-10));
	residual = clauses_of(residual);
	columns = columns_add_inputs(list_copy(columns), (Node *) residual);

	filters = take_remote_filters(scan, take_lowest_level(&waiting));
	while (waiting != NIL && problem == NULL)
	{
		problem = add_select(candidate, scan->columns, filters);
		*candidate = candidate_barrier(*candidate);
		filters = take_lowest_level(&waiting);
	}
	if (problem == NULL && is_shielded)
	{
		problem = add_select(candidate, scan->columns, filters);
		*candidate = candidate_barrier(*candidate);
		filters = NIL;
	}
	if (problem == NULL)
		problem = add_select(candidate, columns, filters);
	(*candidate)->residual = residual;
	return problem;
}
