/*
 * group_plan.c
 *	  Turns an Agg that hashes, or has no groups, into a batch aggregation.
 *
 * From the top, the new plan has these nodes:
 *
 *	  BatchAggregate
 *	  BatchDistinct    one for each argument of DISTINCT aggregates
 *	  BatchExpand      if there are grouping sets
 *	  BatchProject     computes the stored columns and the aggregates' arguments
 *
 * Each reads its child through a BatchProject, which puts the keys first.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "batch/expr.h"
#include "batch/group/formula.h"
#include "batch/group/group.h"
#include "batch/group/groups.h"

typedef struct GroupPlan
{
	BatchRewrite *rewrite;
	Agg *agg;
	List *sets;

	List *key_columns; /* of the Agg's child, as integers */
	List *operators;
	List *collations;

	/* The scan tuple: these two in turn.  The keys are the first of the stored. */
	List *stored;
	List *aggrefs;

	/* The plan so far, and the columns that the aggregation is to read from it */
	Plan *child;
	List *inputs;
} GroupPlan;

static List *
list_sets(const Agg *agg)
{
	List *sets = NIL;
	ListCell *cell;
	ListCell *set;

	foreach (cell, batch_group_chain(agg))
	{
		Agg *link = lfirst(cell);

		/* The executor, too, takes a set for that many of the first columns. */
		foreach (set, link->groupingSets)
		{
			List *columns = NIL;

			for (int i = 0; i < list_length(lfirst(set)); i++)
				columns = lappend_int(columns, link->grpColIdx[i]);
			sets = lappend(sets, columns);
		}
	}
	return sets;
}

static Expr *
output_of(const Plan *plan, int column)
{
	return batch_plan_child_column(
		makeVarFromTargetEntry(OUTER_VAR, list_nth(plan->targetlist, column)));
}

static Expr *
first_argument(const Aggref *aggref)
{
	return linitial_node(TargetEntry, aggref->args)->expr;
}

static Node *
apply_formulas(Node *node, void *unused)
{
	Expr *formula;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_mutator(node, apply_formulas, NULL);
	formula = formula_for_aggregate((Aggref *) node);
	return formula != NULL ? (Node *) formula : node;
}

/* Points each Var, GROUPING() and Aggref at its column of the scan tuple, or adds one. */
static Node *
map_columns(Node *node, void *context)
{
	GroupPlan *plan = context;
	int column;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
	{
		/* A key must be recognized, though the Var may lack its type modifier. */
		column = batch_plan_find_expr(
			&plan->stored, output_of(plan->child, ((Var *) node)->varattno - 1));
	}
	else if (IsA(node, GroupingFunc))
	{
		/* equal() looks only at the arguments, but the value depends on the columns. */
		GroupingFunc *function = copyObject((GroupingFunc *) node);

		function->args = function->cols;
		column = batch_plan_find_expr(&plan->stored, (Expr *) function);
	}
	else if (IsA(node, Aggref))
	{
		/* Without PostgreSQL's numbers, equal aggregates are computed only once. */
		Aggref *aggref = copyObject((Aggref *) node);

		aggref->aggno = aggref->aggtransno = -1;
		column = list_length(plan->stored) +
				 batch_plan_find_expr(&plan->aggrefs, (Expr *) aggref);
	}
	else
		return expression_tree_mutator(node, map_columns, context);
	return (Node *) batch_plan_column(column, node);
}

static void
add_key(GroupPlan *plan, Expr *column, Oid operator, Oid collation)
{
	plan->stored = lappend(plan->stored, column);
	plan->operators = lappend_oid(plan->operators, operator);
	plan->collations = lappend_oid(plan->collations, collation);
}

/* With grouping sets, a last key tells the sets apart.  A constant stands in for it. */
static void
add_keys(GroupPlan *plan)
{
	ListCell *cell;

	foreach (cell, batch_group_chain(plan->agg))
	{
		Agg *link = lfirst(cell);

		for (int i = 0; i < link->numCols; i++)
		{
			if (list_member_int(plan->key_columns, link->grpColIdx[i]))
				continue;
			plan->key_columns = lappend_int(plan->key_columns, link->grpColIdx[i]);
			add_key(plan, output_of(plan->child, link->grpColIdx[i] - 1),
					link->grpOperators[i], link->grpCollations[i]);
		}
	}
	if (plan->sets != NIL)
		add_key(plan, (Expr *) makeNullConst(INT4OID, -1, InvalidOid), Int4EqualOperator,
				InvalidOid);
}

/* Makes an aggregate read that input, which is added if need be. */
static void
read_input(GroupPlan *plan, TargetEntry *argument, Expr *input)
{
	/* Grouping sets put NULLs in their keys, but not in the aggregates' arguments. */
	int nhidden = plan->sets != NIL ? list_length(plan->stored) : 0;
	List *visible = list_copy_tail(plan->inputs, nhidden);
	int column = nhidden + batch_plan_find_expr(&visible, input);
	Var *var = batch_plan_column(column, (Node *) input);

	if (column == list_length(plan->inputs))
		plan->inputs = lappend(plan->inputs, input);
	var->varno = OUTER_VAR;
	argument->expr = (Expr *) var;
}

static void
move_arguments_to_inputs(GroupPlan *plan, Aggref *aggref)
{
	ListCell *cell;

	/* count(*) must not count the row that stands in for none under grouping sets. */
	if (aggref->aggstar && (aggref->aggfilter != NULL || plan->sets != NIL))
	{
		aggref->aggfnoid = F_COUNT_ANY;
		formula_set_argument(aggref, (Expr *) makeBoolConst(true, false));
	}
	foreach (cell, aggref->args)
	{
		Expr *input = lfirst_node(TargetEntry, cell)->expr;

		/* All of these aggregates ignore NULLs, so FILTER comes down to CASE. */
		if (aggref->aggfilter != NULL)
			input = batch_plan_only_if(aggref->aggfilter, input);
		else if (IsA(input, Var))
			input = batch_plan_child_column((Var *) input);
		read_input(plan, lfirst(cell), input);
	}
	aggref->aggfilter = NULL;
}

/*
 * Adds a node that reads these expressions, and returns them with more columns of one
 * type.  It has the estimates and the parameters of the Agg's input.
 */
static CustomScan *
add_node(GroupPlan *plan, const CustomScanMethods *methods, List *exprs, int nadded,
		 Oid added_type)
{
	Plan *input = batch_plan_input(plan->rewrite, &plan->agg->plan, plan->child, exprs);
	CustomScan *node = batch_plan_create(input, methods);
	ListCell *cell;

	node->scan.plan.plan_node_id = plan->rewrite->next_node_id++;
	outerPlan(node) = input;
	batch_plan_add_columns(node, input, OUTER_VAR);
	for (int i = 0; i < nadded; i++)
		node->custom_scan_tlist = batch_plan_append_target(
			node->custom_scan_tlist, (Expr *) makeNullConst(added_type, -1, InvalidOid));

	node->scan.plan.targetlist = NIL;
	foreach (cell, node->custom_scan_tlist)
		node->scan.plan.targetlist = batch_plan_append_target(
			node->scan.plan.targetlist,
			(Expr *) batch_plan_column(foreach_current_index(cell),
									   (Node *) lfirst_node(TargetEntry, cell)->expr));
	plan->child = &node->scan.plan;
	return node;
}

/* The value in a set of GROUPING(), or of the key that tells the sets apart. */
static int
constant_of_set(Expr *constant, List *sets, int set)
{
	int value = 0;
	ListCell *cell;

	if (!IsA(constant, GroupingFunc))
		return set;
	foreach (cell, ((GroupingFunc *) constant)->cols)
		value = value << 1 | !list_member_int(list_nth(sets, set), lfirst_int(cell));
	return value;
}

static void
add_expansion(GroupPlan *plan)
{
	List *exprs = NIL;
	List *constants = NIL;
	List *keys_by_set = NIL;
	List *constants_by_set = NIL;
	CustomScan *node;
	ListCell *cell;

	foreach (cell, plan->inputs)
	{
		if (foreach_current_index(cell) < list_length(plan->stored) &&
			!IsA(lfirst(cell), Var))
			constants = lappend(constants, lfirst(cell));
		else
			exprs = lappend(exprs, lfirst(cell));
	}
	for (int set = 0; set < list_length(plan->sets); set++)
	{
		List *keys = NIL;
		List *values = NIL;

		foreach (cell, plan->key_columns)
			if (list_member_int(list_nth(plan->sets, set), lfirst_int(cell)))
				keys = lappend_int(keys, foreach_current_index(cell));
		foreach (cell, constants)
			values = lappend_int(values, constant_of_set(lfirst(cell), plan->sets, set));
		keys_by_set = lappend(keys_by_set, keys);
		constants_by_set = lappend(constants_by_set, values);
	}

	node = add_node(plan, &batch_expand_methods, exprs, list_length(constants), INT4OID);
	node->custom_private = list_make3(makeInteger(list_length(plan->key_columns)),
									  keys_by_set, constants_by_set);

	/* Both lists kept the order of the inputs. */
	for (int i = 0, next_expr = 0, next_constant = 0; i < list_length(plan->inputs); i++)
	{
		Expr *input = list_nth(plan->inputs, i);
		bool is_constant = next_constant < list_length(constants) &&
						   list_nth(constants, next_constant) == input;

		lfirst(list_nth_cell(plan->inputs, i)) =
			output_of(plan->child,
					  is_constant ? list_length(exprs) + next_constant++ : next_expr++);
	}
}

static bool
is_distinct_over(const Aggref *aggref, Expr *column)
{
	return aggref->aggdistinct != NIL && equal(first_argument(aggref), column);
}

/* Applies the DISTINCT of an aggregate, and of all others with the same argument. */
static void
add_distinct(GroupPlan *plan, const Aggref *model)
{
	Var *argument = castNode(Var, first_argument(model));
	Oid equality = linitial_node(SortGroupClause, model->aggdistinct)->eqop;
	int nkeys = list_length(plan->operators);
	List *exprs = list_insert_nth(list_copy(plan->inputs), nkeys,
								  list_nth(plan->inputs, argument->varattno - 1));
	int nexprs = list_length(exprs);
	bool serves_all = true;
	bool has_other_use = argument->varattno <= list_length(plan->stored);
	CustomScan *node;
	Expr *value;
	ListCell *cell;

	/* The argument is computed only once, unless it has another use as well. */
	foreach (cell, plan->aggrefs)
	{
		Aggref *aggref = lfirst(cell);

		if (is_distinct_over(aggref, (Expr *) argument))
			continue;
		serves_all = false;
		has_other_use |= bms_is_member(argument->varattno - 1,
									   batch_expr_columns((Node *) aggref->args, NULL));
	}
	if (!has_other_use)
		lfirst(list_nth_cell(exprs, argument->varattno)) =
			makeNullConst(argument->vartype, -1, argument->varcollid);

	node = add_node(plan, &batch_distinct_methods, exprs, 1, BOOLOID);
	node->custom_private =
		list_make2(lappend_oid(list_copy(plan->operators), equality),
				   lappend_oid(list_copy(plan->collations), argument->varcollid));
	foreach (cell, plan->inputs)
	{
		int input = foreach_current_index(cell);

		lfirst(cell) = output_of(plan->child, input + (input >= nkeys));
	}

	/* If other aggregates need the unmarked rows, these get NULLs in them. */
	value = output_of(plan->child, nkeys);
	if (serves_all)
		node->scan.plan.qual = list_make1(
			batch_plan_column(nexprs, (Node *) output_of(plan->child, nexprs)));
	else
		value = batch_plan_only_if(output_of(plan->child, nexprs), value);
	foreach (cell, plan->aggrefs)
	{
		Aggref *aggref = lfirst(cell);

		if (!is_distinct_over(aggref, (Expr *) argument))
			continue;
		aggref->aggdistinct = NIL;
		read_input(plan, linitial(aggref->args), value);
	}
}

Plan *
batch_plan_group(BatchRewrite *rewrite, Agg *agg)
{
	GroupPlan plan = {rewrite, agg, list_sets(agg), .child = outerPlan(agg)};
	List *exprs = list_make2(agg->plan.targetlist, agg->plan.qual);
	CustomScan *node;
	ListCell *cell;

	if (agg->aggstrategy == AGG_SORTED || !batch_group_is_covered(agg))
		return &agg->plan;

	/* Aggregates can be numbered only after a pass has found all stored columns. */
	add_keys(&plan);
	exprs = (List *) apply_formulas((Node *) exprs, NULL);
	map_columns((Node *) exprs, &plan);
	exprs = (List *) map_columns((Node *) exprs, &plan);

	plan.inputs = list_copy(plan.stored);
	foreach (cell, plan.aggrefs)
		move_arguments_to_inputs(&plan, lfirst(cell));
	if (plan.sets != NIL)
		add_expansion(&plan);
	foreach (cell, plan.aggrefs)
		if (lfirst_node(Aggref, cell)->aggdistinct != NIL)
			add_distinct(&plan, lfirst(cell));

	node = batch_plan_create(&agg->plan, &batch_group_methods);
	node->scan.plan.targetlist = linitial(exprs);
	node->scan.plan.qual = lsecond(exprs);
	node->custom_private = list_make3(plan.operators, plan.collations,
									  makeBoolean(DO_AGGSPLIT_SKIPFINAL(agg->aggsplit)));
	outerPlan(node) = batch_plan_input(rewrite, &agg->plan, plan.child, plan.inputs);

	batch_plan_add_columns(node, outerPlan(node), OUTER_VAR);
	node->custom_scan_tlist =
		list_truncate(node->custom_scan_tlist, list_length(plan.stored));
	foreach (cell, plan.aggrefs)
		node->custom_scan_tlist =
			batch_plan_append_target(node->custom_scan_tlist, lfirst(cell));
	return &node->scan.plan;
}

void
batch_group_allow_repeats(Plan *top)
{
	while (IsA(top, CustomScan) &&
		   ((CustomScan *) top)->methods == &batch_project_methods)
		top = outerPlan(top);
	if (IsA(top, CustomScan) && ((CustomScan *) top)->methods == &batch_group_methods)
		lfirst(list_nth_cell(((CustomScan *) top)->custom_private, GROUPS_PRIVATE_END)) =
			makeBoolean(true);
}
