/*
 * stock_checks.c
 *	  Decides what postgres_fdw may leave to a worker.
 *
 * These checks come on top of postgres_fdw's own, so they may allow what it refuses.
 * They ask the worker about itself only where the answer depends on it.  A filter that
 * compares numbers, or tests text for equality, thus costs no question.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_class.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/plan_tree.h"
#include "base/text_modes.h"
#include "deparse/call.h"
#include "deparse/failure.h"
#include "deparse/sql_text.h"
#include "deparse/translate.h"
#include "planner/core/attempt.h"
#include "planner/core/shards.h"
#include "planner/core/workers.h"
#include "planner/estimates/text_columns.h"
#include "planner/stock/stock_checks.h"
#include "stage/stage_parameters.h"

static bool
worker_meets(PlannerInfo *root, RelOptInfo *shard, const Needs *needs)
{
	return needs_is_empty(needs) ||
		   (shards_may_read(root, shard) && workers_meet_stock_needs(root, shard, needs));
}

/* The worker goes by its own columns' collations, whatever the foreign table declares. */
static bool
reads_text_as_declared(PlannerInfo *root, Node *exprs)
{
	List *columns =
		pull_var_clause(exprs, PVC_RECURSE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS |
								   PVC_RECURSE_PLACEHOLDERS);
	Relids tables = NULL;
	List *shards = NIL;
	ListCell *cell;

	foreach (cell, columns)
		if (OidIsValid(lfirst_node(Var, cell)->varcollid))
			tables = bms_add_member(tables, lfirst_node(Var, cell)->varno);
	foreach_member (table, tables)
	{
		RelOptInfo *rel = root->simple_rel_array[table];
		Worker *worker;

		/* Another table's column reaches the worker as a parameter, if at all. */
		if (rel == NULL || !shards_is_on_worker(rel))
			continue;
		if (!shards_may_read(root, rel) || shards_may_be_pruned(root, rel))
			return false;
		worker = palloc(sizeof(Worker));
		*worker = workers_get(workers_number(root, rel));
		worker->table = root->simple_rte_array[table]->relid;
		shards = lappend(shards, worker);
	}
	return shards == NIL || statistics_text_is_as_declared(shards);
}

static bool
init_plan_may_fail(PlannerInfo *root, int parameter)
{
	ListCell *cell;

	for (; root != NULL; root = root->parent_root)
		foreach (cell, root->init_plans)
		{
			SubPlan *plan = lfirst(cell);
			Query *query =
				list_nth_node(PlannerInfo, root->glob->subroots, plan->plan_id - 1)
					->parse;

			if (list_member_int(plan->setParam, parameter))
				return expr_may_fail(
						   (Node *) list_make2(query->jointree, query->targetList)) ||
					   (plan->subLinkType == EXPR_SUBLINK && !query_has_one_row(query));
		}
	return false;
}

/* Pending parameters occur where the coordinator runs a stage in a worker's stead. */
static bool
parameter_may_fail(PlannerInfo *root, const Param *parameter)
{
	if (parameter->paramkind == PARAM_EXTERN)
		return stage_parameter_is_pending(root->glob->boundParams, parameter->paramid);
	return parameter->paramkind == PARAM_EXEC &&
		   init_plan_may_fail(root, parameter->paramid);
}

/*
 * postgres_fdw evaluates parameters before it reads a row, and the worker's planner then
 * folds whatever depends on them alone.
 */
static bool
may_fail_up_front(Node *node, void *root)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return parameter_may_fail(root, (Param *) node);
	if (!IsA(node, List) && expr_is_row_independent(node) && expr_may_fail(node))
		return true;
	return expression_tree_walker(node, may_fail_up_front, root);
}

static bool
has_guard(Node *node, void *unused)
{
	return node != NULL &&
		   (IsA(node, BoolExpr) || IsA(node, CaseExpr) || IsA(node, CoalesceExpr) ||
			expression_tree_walker(node, has_guard, NULL));
}

/*
 * Returns the part of a condition that PostgreSQL evaluates only for the rows that reach
 * it.  That excludes a value that a column is compared with, which PostgreSQL itself may
 * evaluate up front, to probe an index or to prune.  But even then it obeys the guards
 * within the value, which postgres_fdw does not.
 */
static Node *
part_for_each_row(Node *condition)
{
	List *operands = IsA(condition, OpExpr) ? ((OpExpr *) condition)->args
					 : IsA(condition, ScalarArrayOpExpr)
						 ? ((ScalarArrayOpExpr *) condition)->args
						 : NIL;

	if (list_length(operands) != 2 || exprType(condition) != BOOLOID ||
		has_guard((Node *) operands, NULL))
		return condition;
	if (expr_is_row_independent(lsecond(operands)))
		return linitial(operands);
	return expr_is_row_independent(linitial(operands)) ? lsecond(operands) : condition;
}

/* Parameters count as columns, since postgres_fdw sends each by itself. */
static Var *
resolve_value(Node *expr, void *unused)
{
	if (!IsA(expr, Var) && !IsA(expr, Param))
		return NULL;
	return makeVar(1, 1, exprType(expr), exprTypmod(expr), exprCollation(expr), 0);
}

/* postgres_fdw prints it as a negated integer, which has no sign. */
static bool
is_negative_zero(const Const *constant)
{
	Oid type = getBaseType(constant->consttype);
	double value;

	if (constant->constisnull || (type != FLOAT4OID && type != FLOAT8OID))
		return false;
	value = type == FLOAT4OID ? DatumGetFloat4(constant->constvalue)
							  : DatumGetFloat8(constant->constvalue);
	return value == 0 && signbit(value);
}

/*
 * postgres_fdw sends a value as text.  The worker reads money under its own lc_monetary,
 * and a NULL within an array under its own array_nulls.
 */
static bool
has_value_that_may_change(Node *node, void *unused)
{
	const Const *constant = (const Const *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Const) && !IsA(node, Param))
		return expression_tree_walker(node, has_value_that_may_change, NULL);
	return text_modes_type_has_money(exprType(node)) ||
		   (IsA(node, Const) && is_negative_zero(constant)) ||
		   (IsA(node, Const) && !constant->constisnull &&
			type_is_array_domain(constant->consttype) &&
			array_contains_nulls(DatumGetArrayTypeP(constant->constvalue)));
}

static bool
means_the_same(Node *expr, Needs *needs)
{
	Translator translator = {.resolve = resolve_value, .as_stock = true};

	/* A bare value may be of any type: nothing is computed with it. */
	if (expr != NULL && !IsA(expr, Var) && !IsA(expr, Param) && !IsA(expr, Const))
		translate_operand(&translator, expr);
	needs_add(needs, &translator.needs);
	return translator.problem == NULL && !has_value_that_may_change(expr, NULL);
}

static bool
can_compute(PlannerInfo *root, Node *expr, Needs *needs)
{
	return means_the_same(expr, needs) &&
		   !may_fail_up_front(part_for_each_row(expr), root);
}

bool
stock_may_compute(PlannerInfo *root, RelOptInfo *shard, Node *expr)
{
	Needs needs = {0};

	return can_compute(root, expr, &needs) && worker_meets(root, shard, &needs) &&
		   (!expr_depends_on_collation(expr) || reads_text_as_declared(root, expr));
}

/* The worker could show a join's condition the rows that a policy's filter hides. */
bool
stock_may_join(PlannerInfo *root, RelOptInfo *shard, Node *condition)
{
	return (root->qual_security_level == 0 || !contain_leaked_vars(condition)) &&
		   stock_may_compute(root, shard, condition) &&
		   reads_text_as_declared(root, condition);
}

static bool
reads_common_column(const RestrictInfo *a, const RestrictInfo *b, Index relation)
{
	Bitmapset *of_a = NULL;
	Bitmapset *of_b = NULL;

	pull_varattnos((Node *) a->clause, relation, &of_a);
	pull_varattnos((Node *) b->clause, relation, &of_b);
	return bms_overlap(of_a, of_b);
}

/*
 * A scan applies its cheapest filter first, and equal ones as they are written.  One that
 * comes earlier and reads the same column may be there to keep this one from failing.
 */
static bool
follows_its_guard(PlannerInfo *root, RelOptInfo *shard, RestrictInfo *filter,
				  List *filters)
{
	bool is_written_before = true;
	QualCost own;
	ListCell *cell;

	cost_qual_eval_node(&own, (Node *) filter, root);
	foreach (cell, filters)
	{
		RestrictInfo *other = lfirst(cell);
		QualCost cost;

		is_written_before &= other != filter;
		cost_qual_eval_node(&cost, (Node *) other, root);
		if ((cost.per_tuple < own.per_tuple ||
			 (cost.per_tuple == own.per_tuple && is_written_before)) &&
			reads_common_column(filter, other, shard->relid) &&
			!(stock_ships_filter((Node *) other->clause) &&
			  stock_may_compute(root, shard, (Node *) other->clause)))
			return true;
	}
	return false;
}

List *
stock_filters_to_keep(PlannerInfo *root, RelOptInfo *shard, List *filters)
{
	List *kept = NIL;
	ListCell *cell;

	foreach (cell, filters)
	{
		RestrictInfo *filter = lfirst(cell);
		Node *clause = (Node *) filter->clause;

		/*
		 * The worker would apply it along with a policy, or even ahead of one kept here.
		 */
		if (!restriction_is_securely_promotable(filter, shard) ||
			!stock_may_compute(root, shard, clause) ||
			(attempt_holds_reads(root, shard->relids) &&
			 (plan_reads_plan_value(clause) ||
			  !bms_is_subset(filter->clause_relids, shard->relids))) ||
			(list_length(filters) > 1 && expr_may_fail(clause) &&
			 follows_its_guard(root, shard, filter, filters)))
			kept = lappend(kept, filter);
	}
	return kept;
}

static bool
can_sort(PlannerInfo *root, const PathKey *key, const EquivalenceMember *member,
		 Needs *needs)
{
	Oid type = member->em_datatype;

	return can_compute(root, (Node *) member->em_expr, needs) &&
		   sort_is_shippable(
			   exprType((Node *) member->em_expr), key->pk_eclass->ec_collation,
			   get_opfamily_member(key->pk_opfamily, type, type, BTLessStrategyNumber),
			   needs) &&
		   reads_text_as_declared(root, (Node *) member->em_expr);
}

/* postgres_fdw may sort by any of a key's expressions that the relation can compute. */
static bool
is_member_of(const EquivalenceMember *member, const RelOptInfo *rel)
{
	if (IS_UPPER_REL(rel))
		return !member->em_is_child && !member->em_is_const;
	return !bms_is_empty(member->em_relids) &&
		   bms_is_subset(member->em_relids, rel->relids);
}

/*
 * A worker computes a sort key for each row that it sends, and the coordinator may drop
 * some of those afterwards, by a join or by a filter that postgres_fdw has kept.  Only a
 * query's last step, or a lone table without filters, is sure to have no such rows.
 */
static bool
may_sort_dropped_rows(PlannerInfo *root, const RelOptInfo *rel)
{
	return !IS_UPPER_REL(rel) && (bms_membership(root->all_baserels) == BMS_MULTIPLE ||
								  rel->baserestrictinfo != NIL);
}

/*
 * postgres_fdw sorts one table's groups by a column's bare name.  That is ambiguous if
 * the worker gives the name to a computed value too, as it does to a cast of the column.
 */
static bool
may_share_its_name(PlannerInfo *root, const RelOptInfo *rel, const EquivalenceMember *key)
{
	const Var *column = (Var *) strip_implicit_coercions((Node *) key->em_expr);
	const char *name;
	Oid table;
	ListCell *cell;

	if (rel->reloptkind != RELOPT_UPPER_REL || !IsA(column, Var) ||
		column->varattno <= 0 ||
		planner_rt_fetch(column->varno, root)->relkind != RELKIND_FOREIGN_TABLE)
		return false;
	table = planner_rt_fetch(column->varno, root)->relid;
	name = sql_shard_column(table, get_attname(table, column->varattno, false));
	foreach (cell, rel->reltarget->exprs)
	{
		const Aggref *output = lfirst(cell);

		if (IsA(output, Aggref) ? strcmp(get_func_name(output->aggfnoid), name) == 0
								: !IsA(output, Var))
			return true;
	}
	return false;
}

static bool
can_sort_by(PlannerInfo *root, const RelOptInfo *rel, const PathKey *key,
			const EquivalenceMember *member, Needs *needs)
{
	return can_sort(root, key, member, needs) &&
		   !(may_sort_dropped_rows(root, rel) && expr_may_fail((Node *) member->em_expr));
}

bool
stock_may_sort(PlannerInfo *root, RelOptInfo *shard, RelOptInfo *rel, List *pathkeys)
{
	Needs needs = {0};
	ListCell *cell;
	ListCell *member;

	foreach (cell, pathkeys)
	{
		PathKey *key = lfirst(cell);

		foreach (member, compat_eclass_members(key->pk_eclass, rel->relids))
			if (is_member_of(lfirst(member), rel) &&
				(!can_sort_by(root, rel, key, lfirst(member), &needs) ||
				 may_share_its_name(root, rel, lfirst(member))))
				return false;
	}
	return worker_meets(root, shard, &needs);
}

static bool
reads_beside_keys(Node *node, void *keys)
{
	if (node == NULL || IsA(node, Aggref) || list_member(keys, node))
		return false;
	return IsA(node, Var) || expression_tree_walker(node, reads_beside_keys, keys);
}

/*
 * The worker rejects a column that is neither in a key nor in an aggregate.  A window or
 * sort above a grouping asks for the columns within a key's expression.  The planner also
 * simplifies a key together with what surrounds it, as in NOT (a LIKE b).
 */
static bool
has_ungrouped_column(PlannerInfo *root, PathTarget *target, Node *having)
{
	List *keys = NIL;
	ListCell *cell;

	foreach (cell, target->exprs)
	{
		Index ref = get_pathtarget_sortgroupref(target, foreach_current_index(cell));

		if (ref != 0 && get_sortgroupref_clause_noerr(ref, root->parse->groupClause))
			keys = lappend(keys, lfirst(cell));
	}
	return reads_beside_keys((Node *) list_make2(target->exprs, having), keys);
}

/* Of an expression that it does not send whole, postgres_fdw sends the aggregates. */
static bool
can_compute_result(PlannerInfo *root, Node *expr, Needs *needs)
{
	List *parts =
		contain_mutable_functions(expr)
			? pull_var_clause(expr, PVC_INCLUDE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS)
			: list_make1(expr);
	ListCell *cell;

	foreach (cell, parts)
		if (!can_compute(root, lfirst(cell), needs))
			return false;
	return true;
}

bool
stock_may_group(PlannerInfo *root, RelOptInfo *shard, RelOptInfo *grouped, Node *having)
{
	Needs needs = {0};
	ListCell *cell;

	if (has_ungrouped_column(root, grouped->reltarget, having))
		return false;

	/* If all aggregates went unused, nothing in the SQL would say that rows are grouped.
	 */
	if (root->parse->groupClause == NIL &&
		!contain_agg_clause((Node *) grouped->reltarget->exprs))
		return false;
	foreach (cell, root->parse->groupClause)
	{
		SortGroupClause *clause = lfirst(cell);
		Node *key = get_sortgroupclause_expr(clause, root->processed_tlist);

		if (!equality_is_shippable(exprType(key), exprCollation(key), clause->eqop,
								   &needs))
			return false;
	}
	foreach (cell, list_concat_copy(grouped->reltarget->exprs, (List *) having))
		if (!can_compute_result(root, lfirst(cell), &needs))
			return false;
	return worker_meets(root, shard, &needs) &&
		   reads_text_as_declared(root,
								  (Node *) list_make2(grouped->reltarget->exprs, having));
}

/*
 * An error in LIMIT or OFFSET needs no care: PostgreSQL evaluates them up front as well.
 */
bool
stock_may_limit(PlannerInfo *root, RelOptInfo *shard)
{
	Needs needs = {0};

	return means_the_same(root->parse->limitCount, &needs) &&
		   means_the_same(root->parse->limitOffset, &needs) &&
		   worker_meets(root, shard, &needs);
}
