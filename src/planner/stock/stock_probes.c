/*
 * stock_probes.c
 *	  Limits what postgres_fdw asks a worker to EXPLAIN under use_remote_estimate.
 *
 * It has the worker price each order and each lookup that it thinks of.  We drop those
 * that the worker must not compute, but that would be too late: a worker that cannot even
 * parse one has failed the statement by then.
 */
#include "postgres.h"

#include "optimizer/pathnode.h"

#include "base/compat.h"
#include "deparse/shippable.h"
#include "planner/core/shards.h"
#include "planner/stock/stock_checks.h"
#include "planner/stock/stock_probes.h"

/* A join is probed if any of its tables is. */
static bool
is_probed(PlannerInfo *root, const RelOptInfo *rel)
{
	foreach_member (table, rel->relids)
		if (root->simple_rel_array[table] != NULL &&
			shards_use_remote_estimate(root->simple_rte_array[table]->relid,
									   rel->serverid))
			return true;
	return false;
}

static bool
is_sent_wrongly(PlannerInfo *root, RelOptInfo *shard, Expr *expr)
{
	return stock_ships_filter((Node *) expr) &&
		   !stock_may_compute(root, shard, (Node *) expr);
}

static bool
has_unfit_join(PlannerInfo *root, RelOptInfo *shard, const RelOptInfo *rel)
{
	Relids tables = IS_OTHER_REL(rel) ? rel->top_parent_relids : rel->relids;
	ListCell *cell;
	ListCell *side;

	foreach (cell, rel->joininfo)
		if (is_sent_wrongly(root, shard, lfirst_node(RestrictInfo, cell)->clause))
			return true;

	/* Most equalities are not in that list, but are made from their sides on demand. */
	foreach (cell, root->eq_classes)
	{
		const EquivalenceClass *equals = lfirst(cell);

		if (!bms_overlap(equals->ec_relids, tables) ||
			bms_is_subset(equals->ec_relids, tables))
			continue;
		foreach (side, equals->ec_members)
		{
			const EquivalenceMember *member = lfirst(side);

			if (!member->em_is_child && !member->em_is_const &&
				is_sent_wrongly(root, shard, member->em_expr))
				return true;
		}
	}
	return false;
}

ProbeSources
stock_probes_hide(PlannerInfo *root, RelOptInfo *shard, RelOptInfo *rel)
{
	ProbeSources sources = {root->query_pathkeys, rel->joininfo, rel->has_eclass_joins};

	if (!is_probed(root, rel))
		return sources;
	if (!stock_may_sort(root, shard, rel, root->query_pathkeys))
		root->query_pathkeys = NIL;

	/* A lookup by a harmless condition takes the others along, so all of them must go. */
	if (has_unfit_join(root, shard, rel))
	{
		/*
		 * A scan that LATERAL ties to another table applies the conditions between them.
		 * PostgreSQL lists those once and remembers them, so it must do that first.
		 */
		if (IS_SIMPLE_REL(rel))
			get_baserel_parampathinfo(root, rel, rel->lateral_relids);
		rel->joininfo = NIL;
		rel->has_eclass_joins = false;
	}
	return sources;
}

void
stock_probes_restore(PlannerInfo *root, RelOptInfo *rel, const ProbeSources *sources)
{
	root->query_pathkeys = sources->query_pathkeys;
	rel->joininfo = sources->joininfo;
	rel->has_eclass_joins = sources->has_eclass_joins;
}
