/*
 * aggregate.c
 *	  Candidates and paths for a query's GROUP BY, aggregates, HAVING and DISTINCT.
 *
 * Few groups are best combined on the coordinator, and many on the workers, where they
 * can also feed a later step.  Both ways are made, and cost picks the path.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"

#include "base/compat.h"
#include "deparse/translate.h"
#include "planner/core/candidate.h"
#include "planner/core/candidates.h"
#include "planner/core/columns.h"
#include "planner/core/cost.h"
#include "planner/core/gathering.h"
#include "planner/core/workers.h"
#include "planner/estimates/group_count.h"
#include "planner/search/aggregate.h"
#include "planner/search/grouping.h"
#include "planner/search/path.h"
#include "planner/search/reduce.h"

typedef struct GroupedQuery
{
	PlannerInfo *root;
	RelOptInfo *rel;
	PathTarget *target;
	List *having;
	Grouping grouping;

	Gathering best; /* without a candidate until there is one */
} GroupedQuery;

static void
add_column(Grouping *grouping, Node *column, Node *definition)
{
	if (columns_add(&grouping->columns, column) == list_length(grouping->definitions))
		grouping->definitions = lappend(grouping->definitions, definition);
}

/*
 * Returns the grouping key that the expression stands for, or NULL.  equal() would not
 * do: under GROUPING SETS, PostgreSQL 18 marks a key's Vars as nullable above the
 * grouping.
 */
static Node *
find_key(const Grouping *grouping, Node *node)
{
	ListCell *cell;

	foreach (cell, grouping->keys)
		if (nodeTag(node) == nodeTag(lfirst(cell)) &&
			columns_same_value(lfirst(cell), (Expr *) node) &&
			exprType(node) == exprType(lfirst(cell)) &&
			exprCollation(node) == exprCollation(lfirst(cell)))
			return lfirst(cell);
	return NULL;
}

/*
 * The arguments of GROUPING() must be spelled exactly like the keys, but planning may
 * have rewritten them differently.  So they are taken anew from the keys that it refers
 * to.
 */
static Node *
define_grouping_function(const Grouping *grouping, GroupingFunc *original)
{
	GroupingFunc *function = copyObject(original);
	ListCell *cell;

	function->args = NIL;
	foreach (cell, function->refs)
	{
		SortGroupClause *clause =
			get_sortgroupref_clause(lfirst_int(cell), grouping->clauses);
		int position = 0;

		while (list_nth(grouping->clauses, position) != clause)
			position++;
		function->args = lappend(function->args, list_nth(grouping->keys, position));
	}
	return (Node *) function;
}

static bool
collect_columns(Node *node, void *context)
{
	Grouping *grouping = context;
	Node *definition = node ? find_key(grouping, node) : NULL;

	if (node == NULL)
		return false;
	if (definition == NULL && (IsA(node, Var) || IsA(node, PlaceHolderVar)))
	{
		grouping->keys = lappend(grouping->keys, node);
		definition = node;
	}
	else if (IsA(node, Aggref))
		definition = node;
	else if (IsA(node, GroupingFunc))
		definition = define_grouping_function(grouping, (GroupingFunc *) node);
	if (definition == NULL)
		return expression_tree_walker(node, collect_columns, context);
	add_column(grouping, node, definition);
	return false;
}

static List *
positions_in_keys(List *references, List *clauses)
{
	List *positions = NIL;
	ListCell *cell;

	foreach (cell, clauses)
		if (list_member_int(references,
							(int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef))
			positions = lappend_int(positions, foreach_current_index(cell));
	return positions;
}

/*
 * GROUPING SETS make a key NULL in some sets and not in others.  That works on a worker
 * only if each key is a column of its own there, and neither a constant nor a duplicate.
 */
static bool
keys_suit_sets(const Grouping *grouping)
{
	ListCell *cell;

	foreach (cell, grouping->keys)
		if (expr_is_row_independent(lfirst(cell)) || IsA(lfirst(cell), RelabelType) ||
			columns_find(grouping->keys, lfirst(cell)) != foreach_current_index(cell))
			return false;
	return list_length(grouping->keys) == list_length(grouping->clauses);
}

static void
consider_gathering(GroupedQuery *query, Gathering gathering)
{
	const Candidate *best = query->best.candidate;

	gathering.rows = clamp_row_est(
		query->grouping.groups *
		clauselist_selectivity(query->root, query->having, 0, JOIN_INNER, NULL));
	if (best == NULL || gathering.candidate->deviations < best->deviations ||
		(gathering.candidate->deviations == best->deviations &&
		 gathering_cost(&gathering) < gathering_cost(&query->best)))
		query->best = gathering;
}

static void
combine_on_coordinator(GroupedQuery *query, Candidate *input, const Grouping *grouping)
{
	Gathering gathering = {.columns = grouping->columns,
						   .filters = query->having,
						   .combines = true,
						   .group_clauses = grouping->clauses,
						   .groups = grouping->groups};

	if (grouping->sets != NIL || !grouping_is_hashable(grouping->clauses))
		return;
	gathering.candidate = grouping_first_phase(input, grouping, &gathering.definitions);
	if (gathering.candidate == NULL)
		return;
	gathering.extra_cost = cost_aggregate(gathering.candidate->rows, grouping->groups,
										  list_length(gathering.candidate->columns), 1);
	consider_gathering(query, gathering);
}

/*
 * Only with grouping sets does PostgreSQL leave a condition in HAVING that reads no
 * group. It then computes the groups first, and may fail there.  A worker's planner would
 * test such a condition first, and skip them.
 */
static bool
having_may_skip_groups(const GroupedQuery *query)
{
	ListCell *cell;

	foreach (cell, query->having)
		if (query->grouping.sets != NIL && expr_is_row_independent(lfirst(cell)))
			return true;
	return false;
}

static void
finish_on_workers(GroupedQuery *query, Candidate *input, const Grouping *grouping)
{
	Candidate *groups = grouping_on_workers(input, grouping);
	Candidate *kept;

	if (groups == NULL)
		return;
	kept =
		candidate_filter(groups, query->having,
						 groups->rows * clauselist_selectivity(query->root, query->having,
															   0, JOIN_INNER, NULL));
	if (kept == NULL || having_may_skip_groups(query))
	{
		kept = groups;
		kept->residual = query->having;
	}
	else if (workers_check(kept) != NULL)
		return;
	candidates_add(query->rel, kept);
	consider_gathering(query, gathering_for_target(kept, query->target));
}

static void
add_grouping(GroupedQuery *query, List *inputs)
{
	Grouping *grouping = &query->grouping;
	ListCell *cell;

	if (grouping->columns == NIL || (grouping->sets != NIL && !keys_suit_sets(grouping)))
		return;

	foreach (cell, inputs)
	{
		Grouping pushed = *grouping;
		Candidate *reduced = reduce_by_aggregating(lfirst(cell), &pushed);
		Candidate *input = reduced ? reduced : lfirst(cell);

		combine_on_coordinator(query, input, reduced ? &pushed : grouping);
		finish_on_workers(query, input, reduced ? &pushed : grouping);
	}
	if (query->best.candidate != NULL)
		path_offer(query->rel, path_make(query->rel, query->target, &query->best),
				   query->best.candidate);
}

static Grouping
start_grouping(PlannerInfo *root, List *clauses, double rows)
{
	Grouping grouping = {get_sortgrouplist_exprs(clauses, root->processed_tlist),
						 clauses};

	grouping.groups = clauses ? group_count(root, grouping.keys, rows) : 1;
	return grouping;
}

void
aggregate_add_candidates(PlannerInfo *root, RelOptInfo *input, RelOptInfo *grouped,
						 GroupPathExtraData *extra)
{
	GroupedQuery query = {root, grouped, grouped->reltarget, (List *) extra->havingQual,
						  start_grouping(root, root->parse->groupClause, input->rows)};
	ListCell *cell;

	foreach (cell, root->parse->groupingSets)
		query.grouping.sets = lappend(
			query.grouping.sets, positions_in_keys(lfirst(cell), query.grouping.clauses));
	query.grouping.groups += list_length(query.grouping.sets);
	collect_columns((Node *) query.target->exprs, &query.grouping);
	collect_columns((Node *) query.having, &query.grouping);
	add_grouping(&query, candidates_of(input)->candidates);
}

/*
 * Above a grouping or a window, a key of DISTINCT may be an aggregate or a window
 * function that has been computed already.  So the keys are first replaced by Vars.
 * Otherwise the code that splits a grouping would take them for its own aggregates, and
 * compute them again.
 */
static List *
select_keys(Grouping *grouping, List *inputs)
{
	List *columns = NIL;
	List *selected = NIL;
	ListCell *cell;

	foreach (cell, grouping->keys)
		columns =
			lappend(columns, makeVar(0, (AttrNumber) (list_length(columns) + 1),
									 exprType(lfirst(cell)), exprTypmod(lfirst(cell)),
									 exprCollation(lfirst(cell)), 0));
	foreach (cell, inputs)
	{
		Candidate *select = candidate_select(lfirst(cell), columns, grouping->keys);

		if (select != NULL)
			selected = lappend(selected, select);
	}
	grouping->keys = columns;
	return selected;
}

void
aggregate_add_distinct(PlannerInfo *root, RelOptInfo *input, RelOptInfo *distinct)
{
	GroupedQuery query = {root, distinct, root->upper_targets[UPPERREL_DISTINCT], NIL,
						  start_grouping(root, root->parse->distinctClause,
										 input->cheapest_total_path->rows)};
	Grouping *grouping = &query.grouping;
	List *inputs = candidates_of(input)->candidates;
	List *shown = grouping->keys;
	ListCell *cell;
	ListCell *key;

	if (IS_UPPER_REL(input))
		inputs = select_keys(grouping, inputs);
	forboth (cell, shown, key, grouping->keys)
		add_column(grouping, lfirst(cell), lfirst(key));

	/*
	 * The target also has the keys of an earlier grouping or window that the query does
	 * not select.  They must not tell rows apart, so we yield NULL for them.  Nothing
	 * reads those NULLs, since with DISTINCT an ORDER BY can name only selected columns.
	 */
	foreach (cell, query.target->exprs)
		if (!columns_compute(shown, lfirst(cell)))
			add_column(grouping, lfirst(cell),
					   (Node *) makeNullConst(exprType(lfirst(cell)),
											  exprTypmod(lfirst(cell)),
											  exprCollation(lfirst(cell))));
	add_grouping(&query, inputs);
}
