/*
 * prefix.c
 *	  Makes the candidate for a table's first rows in the query's order: its prefix.
 *
 * Suppose that the query's leading sort keys come from one table, which no outer join
 * pads.  Then all result rows that stem from a prefix of that table sort before those
 * that stem from the rest.  If there are as many of them as the LIMIT asks for, they hold
 * the answer.  If not, the executor runs the plan again with a longer prefix.
 *
 * The joins above get candidates of their own for it, since a few rows are best joined
 * in another way than the whole table.
 */
#include "postgres.h"

#include <math.h>

#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"

#include "base/compat.h"
#include "deparse/failure.h"
#include "planner/core/attempt.h"
#include "planner/core/candidates.h"
#include "planner/core/columns.h"
#include "planner/core/movement.h"
#include "planner/core/workers.h"
#include "planner/search/ordering.h"
#include "planner/search/prefix.h"

/* The first prefix has so many times the rows that are expected to be needed. */
#define MARGIN 2

/* It is tried only if that is at most this share of the table. */
#define MAX_SHARE 0.25

static List *
leading_keys(PlannerInfo *root, const Candidate *table)
{
	List *clauses = NIL;
	ListCell *cell;

	foreach (cell, root->parse->sortClause)
	{
		Node *key = get_sortgroupclause_expr(lfirst(cell), root->processed_tlist);

		/* The key is computed for rows that the joins will drop, too. */
		if (!contain_var_clause(key) || !columns_compute(table->columns, key) ||
			expr_may_fail(key))
			break;
		clauses = lappend(clauses, lfirst(cell));
	}
	return clauses;
}

static Candidate *
first_rows(Candidate *input, List *clauses, double rows)
{
	Candidate *first = ordering_sort(input, clauses);

	if (first == NULL)
		return NULL;
	first->is_prefix = true;
	first->with_ties = list_length(clauses) < list_length(input->root->parse->sortClause);
	first->rows = rows * bms_num_members(input->placement.workers);
	first->needs.library = true;
	return first;
}

void
prefix_add_candidate(PlannerInfo *root, RelOptInfo *table)
{
	List *candidates = candidates_of(table)->candidates;
	double rows = MARGIN * (double) ordering_rows_needed(root->parse);
	Candidate *prefix;
	List *clauses;

	/* PostgreSQL sets limit_tuples only if nothing is grouped before the LIMIT. */
	if (rows == 0 || root->limit_tuples <= 0 || candidates == NIL ||
		rows > MAX_SHARE * table->rows || table->reloptkind != RELOPT_BASEREL ||
		bms_membership(root->all_baserels) != BMS_MULTIPLE || !attempt_may_run_twice())
		return;
	clauses = leading_keys(root, linitial(candidates));
	prefix = clauses ? first_rows(linitial(candidates), clauses, rows) : NULL;
	if (prefix == NULL)
		return;

	/*
	 * Like postgres_fdw's sorted paths, we count on an index.  Else both pay for a sort.
	 */
	prefix->cost *= Min(prefix->rows / table->rows, 1);
	prefix = movement_scatter(
		prefix, bms_make_singleton(bms_next_member(prefix->placement.workers, -1)));
	prefix = first_rows(prefix, clauses, rows);
	prefix->prefixed_table = table;
	if (workers_check(prefix) == NULL)
		candidates_add(table, prefix);
}

double
prefix_first_size(PlannerInfo *root, RelOptInfo *join)
{
	const Candidate *best = candidates_of(join)->with_prefix;
	double table_rows;
	double rows;

	if (best == NULL || !IS_JOIN_REL(join))
		return 0;
	table_rows = best->prefixed_table->rows;
	rows = MARGIN * (double) ordering_rows_needed(root->parse) *
		   Max(table_rows / Max(join->rows, 1), 1);
	return rows <= MAX_SHARE * table_rows ? ceil(rows) : 0;
}
