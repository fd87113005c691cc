/*
 * join_plan.c
 *	  Turns a HashJoin and its Hash into a batch join.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "batch/compat.h"
#include "batch/join/join.h"
#include "batch/plan.h"

/* The expressions that each side must supply: its keys, then other columns. */
typedef struct JoinColumns
{
	List *exprs[BATCH_SIDES];
} JoinColumns;

/* Returns 0 for a join type that is not covered. */
static int
join_rules(const Join *join)
{
	JoinType type = join->jointype;
	int matches = EMIT_MATCHES | (join->inner_unique ? MATCH_PROBE_ONCE : 0);

	if (BATCH_IS_RIGHT_SEMI(type))
		return EMIT_MATCHES | MATCH_BUILD_ONCE;
	if (BATCH_IS_RIGHT_ANTI(type))
		return EMIT_LONE_BUILD | MATCH_BUILD_ONCE;

	switch (type)
	{
		case JOIN_INNER:
			return matches;
		case JOIN_LEFT:
			return matches | EMIT_LONE_PROBE;
		case JOIN_RIGHT:
			return matches | EMIT_LONE_BUILD;
		case JOIN_FULL:
			return matches | EMIT_LONE_PROBE | EMIT_LONE_BUILD;
		case JOIN_SEMI:
			return EMIT_MATCHES | MATCH_PROBE_ONCE;
		case JOIN_ANTI:
			return EMIT_LONE_PROBE | MATCH_PROBE_ONCE;
		default:
			return 0;
	}
}

static bool
join_is_covered(HashJoin *join)
{
	Plan *plan = &join->join.plan;
	ListCell *cell;

	if (plan->parallel_aware || join_rules(&join->join) == 0 ||
		innerPlan(plan)->initPlan != NIL ||
		!batch_plan_supports((Node *) list_make4(plan->targetlist, plan->qual,
												 join->join.joinqual, join->hashclauses)))
		return false;

	foreach (cell, join->hashoperators)
	{
		if (!batch_keys_support(lfirst_oid(cell)))
			return false;
	}
	return true;
}

static Expr *
is_not_null(Expr *value)
{
	NullTest *test = makeNode(NullTest);

	test->arg = value;
	test->nulltesttype = IS_NOT_NULL;
	test->location = -1;
	return (Expr *) test;
}

/*
 * A row with a NULL key matches nothing, and PostgreSQL computes none of its further
 * keys.  Those might fail for that row, so they are not computed here either.
 */
static List *
key_exprs(List *keys)
{
	List *exprs = NIL;
	List *guards = NIL;
	ListCell *cell;

	foreach (cell, keys)
	{
		Expr *key = lfirst(cell);

		while (IsA(key, RelabelType))
			key = ((RelabelType *) key)->arg;
		if (IsA(key, Var))
			exprs = lappend(exprs, batch_plan_child_column((Var *) key));
		else if (guards == NIL)
			exprs = lappend(exprs, key);
		else
			exprs = lappend(
				exprs, batch_plan_only_if(make_ands_explicit(list_copy(guards)), key));
		guards = lappend(guards, is_not_null(key));
	}
	return exprs;
}

/* Points each Var at its column of the scan tuple, adding it to its side if need be. */
static Node *
map_columns(Node *node, void *context)
{
	JoinColumns *columns = context;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
	{
		Var *var = (Var *) node;
		BatchSide side = var->varno == OUTER_VAR ? BATCH_PROBE : BATCH_BUILD;
		int column =
			batch_plan_find_expr(&columns->exprs[side], batch_plan_child_column(var));

		if (side == BATCH_BUILD)
			column += list_length(columns->exprs[BATCH_PROBE]);
		return (Node *) batch_plan_column(column, node);
	}
	return expression_tree_mutator(node, map_columns, context);
}

Plan *
batch_plan_join(BatchRewrite *rewrite, HashJoin *join)
{
	Plan *original = &join->join.plan;
	Hash *hash = castNode(Hash, innerPlan(original));
	List *exprs = list_make3(original->targetlist, original->qual, join->join.joinqual);
	JoinColumns columns;
	CustomScan *node;
	Plan *plan;

	if (!join_is_covered(join))
		return original;

	/* Build columns can be numbered only after a pass has found all probe columns. */
	columns.exprs[BATCH_PROBE] = key_exprs(join->hashkeys);
	columns.exprs[BATCH_BUILD] = key_exprs(hash->hashkeys);
	map_columns((Node *) exprs, &columns);
	exprs = (List *) map_columns((Node *) exprs, &columns);

	node = batch_plan_create(original, &batch_join_methods);
	plan = &node->scan.plan;
	plan->targetlist = linitial(exprs);
	plan->qual = lsecond(exprs);
	node->custom_exprs = lthird(exprs);
	node->custom_private = list_make3(makeInteger(join_rules(&join->join)),
									  join->hashoperators, join->hashcollations);

	outerPlan(plan) = batch_plan_input(rewrite, original, outerPlan(original),
									   columns.exprs[BATCH_PROBE]);
	innerPlan(plan) = batch_plan_input(rewrite, &hash->plan, outerPlan(hash),
									   columns.exprs[BATCH_BUILD]);
	batch_plan_add_columns(node, outerPlan(plan), OUTER_VAR);
	batch_plan_add_columns(node, innerPlan(plan), INNER_VAR);
	return plan;
}
