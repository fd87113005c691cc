/*
 * join_rows.c
 *	  Raises the two estimates of a join's rows that PostgreSQL gets most wrong.
 *
 * Either comes out as next to nothing, and a plan that believes it starts with that join
 * and leaves its real filters for the end.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "base/compat.h"
#include "planner/estimates/join_rows.h"

/* Statistics cannot tell "most rows have a match" from "all have". */
#define LEAST_LONE_SHARE 0.05

/*
 * PostgreSQL takes the columns of a composite key for independent.  But a key has no more
 * different values than its table has rows, which bounds how rare a match can be.
 */
static double
composite_key_factor(const JoinRequest *request)
{
	Relids sides[2] = {NULL, NULL};
	Selectivity selectivity = 1;
	double most_keys = 0;
	int nkeys = 0;
	ListCell *cell;

	foreach (cell, request->clauses)
	{
		RestrictInfo *clause = lfirst(cell);

		if (!clause->can_join || clause->left_ec == NULL ||
			clause->left_ec != clause->right_ec)
			continue;
		selectivity *= clause_selectivity(request->root, (Node *) clause, 0, JOIN_INNER,
										  request->special);
		for (int side = 0; side < 2; side++)
			sides[side] =
				bms_intersect(nkeys > 0 ? sides[side] : request->sides[side]->relids,
							  clause->left_ec->ec_relids);
		nkeys++;
	}
	if (nkeys < 2)
		return 1;

	/* A side whose key is made of several tables may have as many as it has rows. */
	for (int side = 0; side < 2; side++)
	{
		if (bms_is_empty(sides[side]))
			most_keys = Max(most_keys, request->sides[side]->rows);
		foreach_member (table, sides[side])
		{
			const RelOptInfo *rel = request->root->simple_rel_array[table];

			if (rel != NULL)
				most_keys = Max(most_keys, Max(rel->tuples, rel->rows));
		}
	}
	return selectivity > 0 && most_keys > 0 ? Max(1 / (most_keys * selectivity), 1) : 1;
}

void
join_rows_correct(const JoinRequest *request)
{
	RelOptInfo *rel = request->rel;
	double rows = rel->rows;
	double factor;
	ListCell *cell;

	if (request->special->jointype == JOIN_ANTI)
	{
		int outer =
			bms_overlap(request->sides[1]->relids, request->special->min_lefthand);

		rows = Max(rows, request->sides[outer]->rows * LEAST_LONE_SHARE);
	}
	else if (request->special->jointype == JOIN_INNER &&
			 (factor = composite_key_factor(request)) > 1)
		rows = Max(rows, request->sides[0]->rows * request->sides[1]->rows * factor *
							 clauselist_selectivity(request->root, request->clauses, 0,
													JOIN_INNER, request->special));
	if (rows <= rel->rows)
		return;

	rows = clamp_row_est(rows);
	foreach (cell, list_concat_copy(rel->pathlist, rel->partial_pathlist))
	{
		Path *path = lfirst(cell);

		if (path->param_info == NULL)
			path->rows = clamp_row_est(path->rows * rows / Max(rel->rows, 1));
	}
	rel->rows = rows;
}
