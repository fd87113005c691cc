/*
 * join_plan.c
 *	  Turns a HashJoin and its Hash into a batch join.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "batch/compat.h"
#include "batch/join/join.h"
#include "batch/plan.h"

/* The expressions that each side must supply: its keys, then other columns. */
typedef struct JoinColumns
{
	List *exprs[BATCH_SIDES];
	BatchSide outer; /* the side that the plan's outer child is */
} JoinColumns;

/* The outer side is hashed if the inner has so many times its rows. */
#define SWAP_RATIO 2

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

static bool
are_columns(List *keys)
{
	ListCell *cell;

	foreach (cell, keys)
	{
		if (!IsA(batch_expr_unlabel(lfirst(cell)), Var))
			return false;
	}
	return true;
}

/*
 * Before version 18 the planner hashes the inner side of a semi join however large it is,
 * and before 16 that of an anti join.  We hash the outer side instead, and mark its rows.
 * A join that is run again for other parameters keeps its table, so it stays as it is.
 * Keys that are computed stay as planned, since they might fail where they were not
 * needed.
 */
static bool
hashes_outer_side(const HashJoin *join)
{
	const Plan *hash = innerPlan(join);

	return (join->join.jointype == JOIN_SEMI || join->join.jointype == JOIN_ANTI) &&
		   outerPlan(join)->plan_rows * SWAP_RATIO < hash->plan_rows &&
		   bms_is_empty(join->join.plan.extParam) && are_columns(join->hashkeys) &&
		   are_columns(((const Hash *) hash)->hashkeys);
}

/* Returns NIL if an operator cannot take its operands the other way round. */
static List *
commutators(List *operators)
{
	List *commuted = NIL;
	ListCell *cell;

	foreach (cell, operators)
	{
		Oid commutator = get_commutator(lfirst_oid(cell));

		if (!OidIsValid(commutator) || !batch_keys_support(commutator))
			return NIL;
		commuted = lappend_oid(commuted, commutator);
	}
	return commuted;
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
		Expr *key = batch_expr_unlabel(lfirst(cell));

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
		BatchSide side = var->varno == OUTER_VAR ? columns->outer : 1 - columns->outer;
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
	List *operators = hashes_outer_side(join) ? commutators(join->hashoperators) : NIL;
	JoinColumns columns = {.outer = operators != NIL ? BATCH_BUILD : BATCH_PROBE};
	BatchSide inner = 1 - columns.outer;
	int rules = join_rules(&join->join);
	Plan *inputs[BATCH_SIDES];
	CustomScan *node;
	Plan *plan;

	if (!join_is_covered(join))
		return original;
	if (operators == NIL)
		operators = join->hashoperators;
	else
		rules =
			MATCH_BUILD_ONCE | (rules & EMIT_MATCHES ? EMIT_MATCHES : EMIT_LONE_BUILD);

	/* Build columns can be numbered only after a pass has found all probe columns. */
	columns.exprs[columns.outer] = key_exprs(join->hashkeys);
	columns.exprs[inner] = key_exprs(hash->hashkeys);
	map_columns((Node *) exprs, &columns);
	exprs = (List *) map_columns((Node *) exprs, &columns);

	node = batch_plan_create(original, &batch_join_methods);
	plan = &node->scan.plan;
	plan->targetlist = linitial(exprs);
	plan->qual = lsecond(exprs);
	node->custom_exprs = lthird(exprs);
	node->custom_private =
		list_make3(makeInteger(rules), operators, join->hashcollations);

	inputs[columns.outer] = batch_plan_input(rewrite, original, outerPlan(original),
											 columns.exprs[columns.outer]);
	inputs[inner] =
		batch_plan_input(rewrite, &hash->plan, outerPlan(hash), columns.exprs[inner]);
	outerPlan(plan) = inputs[BATCH_PROBE];
	innerPlan(plan) = inputs[BATCH_BUILD];
	batch_plan_add_columns(node, outerPlan(plan), OUTER_VAR);
	batch_plan_add_columns(node, innerPlan(plan), INNER_VAR);
	return plan;
}
