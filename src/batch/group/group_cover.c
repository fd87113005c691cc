/*
 * group_cover.c
 *	  Tells which of PostgreSQL's Agg nodes the batch nodes can stand in for.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "batch/group/aggregate.h"
#include "batch/group/group.h"
#include "batch/keys.h"

List *
batch_group_chain(const Agg *agg)
{
	return lcons(unconstify(Agg *, agg), list_copy(agg->chain));
}

bool
batch_group_can_hash(Oid type, Oid equality)
{
	/* The operator of arrays or records does not tell whether their parts have hashes. */
	return batch_keys_support(equality) &&
		   OidIsValid(lookup_type_cache(type, TYPECACHE_HASH_PROC)->hash_proc);
}

/*
 * PostgreSQL adds distinct values up in sorted order, on which the digits of a sum of
 * floats depend.
 */
static bool
distinct_is_covered(const Aggref *aggref)
{
	Oid type = exprType((Node *) linitial_node(TargetEntry, aggref->args)->expr);

	return list_length(aggref->args) == 1 &&
		   ((type != FLOAT4OID && type != FLOAT8OID) ||
			aggref->aggfnoid == F_COUNT_ANY) &&
		   batch_group_can_hash(
			   type, linitial_node(SortGroupClause, aggref->aggdistinct)->eqop);
}

/* Looks for what the batch nodes cannot compute.  The context is the Agg. */
static bool
is_not_covered(Node *node, void *context)
{
	const Agg *agg = context;

	if (node == NULL)
		return false;
	if (IsA(node, GroupingFunc))
		return agg->groupingSets == NIL;
	if (IsA(node, Aggref))
		return !batch_aggregate_knows((Aggref *) node) || !batch_plan_supports(node) ||
			   (((Aggref *) node)->aggdistinct != NIL &&
				!distinct_is_covered((Aggref *) node));
	if (IsA(node, Var))
		return ((Var *) node)->varattno <= 0 || (agg->numCols == 0 && agg->chain == NIL);
	return expression_tree_walker(node, is_not_covered, context);
}

static Oid
type_of_column(const Plan *plan, AttrNumber column)
{
	return exprType(
		(Node *) list_nth_node(TargetEntry, plan->targetlist, column - 1)->expr);
}

bool
batch_group_is_covered(const Agg *agg)
{
	Node *exprs = (Node *) list_make2(agg->plan.targetlist, agg->plan.qual);
	int nkeys = 0;
	ListCell *cell;

	foreach (cell, batch_group_chain(agg))
	{
		Agg *link = lfirst(cell);

		nkeys += link->numCols;
		for (int i = 0; i < link->numCols; i++)
			if (!batch_group_can_hash(type_of_column(outerPlan(agg), link->grpColIdx[i]),
									  link->grpOperators[i]))
				return false;
	}
	return (nkeys > 0 || agg->groupingSets == NIL) &&
		   !DO_AGGSPLIT_COMBINE(agg->aggsplit) && !contain_volatile_functions(exprs) &&
		   !is_not_covered(exprs, unconstify(Agg *, agg));
}

static bool
has_distinct(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Aggref))
		return ((Aggref *) node)->aggdistinct != NIL;
	return expression_tree_walker(node, has_distinct, NULL);
}

bool
batch_group_is_needed(const Agg *agg)
{
	return agg->groupingSets != NIL ||
		   has_distinct((Node *) list_make2(agg->plan.targetlist, agg->plan.qual), NULL);
}
