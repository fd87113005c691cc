/*
 * join_shape.c
 *	  Finds a join's keys, conditions and columns.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/join_rules.h"
#include "deparse/failure.h"
#include "deparse/translate.h"
#include "planner/core/attempt.h"
#include "planner/core/columns.h"
#include "planner/core/placement.h"
#include "planner/core/widths.h"
#include "planner/search/join_shape.h"

/* In operators: a worker switches to the user's settings and back for each such call. */
#define SESSION_CALL_COST 4

static JoinKey *
make_join_key(const JoinRequest *request, RestrictInfo *clause)
{
	OpExpr *equality = (OpExpr *) clause->clause;
	JoinKey *key;
	int first;

	if (!clause->can_join || !OidIsValid(clause->hashjoinoperator) ||
		!op_strict(equality->opno))
		return NULL;
	first =
		bms_is_subset(clause->left_relids, request->sides[OUTER]->relids) ? OUTER : INNER;
	if (!bms_is_subset(clause->left_relids, request->sides[first]->relids) ||
		!bms_is_subset(clause->right_relids, request->sides[1 - first]->relids))
		return NULL;

	key = palloc(sizeof(JoinKey));
	key->operator= get_opcode(equality->opno) == F_ENUM_EQ ? TextEqualOperator
														   : equality->opno;
	key->left_side = first;
	key->sides[first] = expr_as_key(linitial(equality->args));
	key->sides[1 - first] = expr_as_key(lsecond(equality->args));
	return key;
}

static void
add_join_key(JoinShape *shape, JoinKey *key)
{
	const Partitioning *trial =
		partitioning_by_hash(list_make1(key->sides[OUTER]), 1, bms_make_singleton(0));

	shape->keys = lappend(shape->keys, key);
	if (trial != NULL && list_length(shape->hash_keys) < PARTITION_MAX_KEYS &&
		op_in_opfamily(key->operator, trial->families[0]) &&
		partitioning_accepts(trial, 0, exprType((Node *) key->sides[INNER])))
		shape->hash_keys = lappend(shape->hash_keys, key);
}

/*
 * Sorts the join's clauses into conditions, filters of its result, and the residual that
 * the coordinator applies.  Returns why a clause that cannot wait cannot be shipped.
 */
static const Reason *
classify_clauses(JoinShape *shape, List *available)
{
	const JoinRequest *request = shape->request;
	const Reason *key_problem = NULL;
	ListCell *cell;

	foreach (cell, request->clauses)
	{
		RestrictInfo *clause = lfirst(cell);

		/*
		 * Above an outer join, a clause of WHERE sees the padded rows; one of ON does
		 * not.
		 */
		bool is_filter = IS_OUTER_JOIN(request->type) &&
						 RINFO_IS_PUSHED_DOWN(clause, request->rel->relids);
		const Reason *problem =
			candidate_check(list_make1(clause->clause), available, &shape->needs);
		JoinKey *key = is_filter ? NULL : make_join_key(request, clause);

		if (problem != NULL)
		{
			if (!is_filter && !join_may_defer_conditions(request->type))
				return problem;
			if (key != NULL)
				key_problem = problem;
			shape->residual = lappend(shape->residual, clause->clause);
			shape->rows /= Max(
				clause_selectivity(request->root, (Node *) clause, 0, JOIN_INNER, NULL),
				1e-10);
			continue;
		}

		if (is_filter)
			shape->filters = lappend(shape->filters, clause->clause);
		else
			shape->conditions = lappend(shape->conditions, clause->clause);
		shape->can_merge |= key != NULL && clause->mergeopfamilies != NIL;
		if (key != NULL)
			add_join_key(shape, key);
		else
			shape->per_pair +=
				cpu_operator_cost * (contain_mutable_functions((Node *) clause->clause)
										 ? SESSION_CALL_COST
										 : 1);
	}

	/*
	 * If no equality can be shipped, the workers would try every pair of rows.  The
	 * coordinator can hash them, so the join is left to it.
	 */
	return shape->keys == NIL ? key_problem : NULL;
}

/*
 * A semi join has no inner row to show.  But PostgreSQL may ask for an inner key in
 * place of the outer key that it equals.  Returns that outer key, or NULL.
 */
static Node *
stand_in_for(const JoinShape *shape, Node *column)
{
	ListCell *cell;

	foreach (cell, shape->keys)
	{
		JoinKey *key = lfirst(cell);

		if (columns_same_value(key->sides[INNER], (Expr *) column) &&
			exprType((Node *) key->sides[OUTER]) == exprType(column))
			return (Node *) key->sides[OUTER];
	}
	return NULL;
}

/*
 * A semi or anti join is shipped as EXISTS, and in SQL nothing outside of that can name
 * the inner side's columns.  So those that the join must yield are replaced: by NULL if
 * the join pads them, and else by an outer column of equal value.
 */
static const Reason *
hide_inner_columns(JoinShape *shape, List *outer_columns, List *inner_columns)
{
	List *hidden = NIL;
	List *stand_ins = NIL;
	ListCell *cell;

	foreach (cell, inner_columns)
	{
		Node *column = lfirst(cell);
		Node *stand_in =
			join_pads(shape->request->type, INNER)
				? (Node *) makeNullConst(exprType(column), exprTypmod(column),
										 exprCollation(column))
				: stand_in_for(shape, column);

		if (stand_in == NULL)
			continue;
		hidden = lappend(hidden, column);
		stand_ins = lappend(stand_ins, stand_in);
	}
	shape->definitions =
		(List *) columns_replace((Node *) shape->columns, hidden, stand_ins);
	shape->filters = (List *) columns_replace((Node *) shape->filters, hidden, stand_ins);
	if (candidate_check(list_concat_copy(shape->definitions, shape->filters),
						outer_columns, &shape->needs) != NULL)
		return reason_make(REASON_STATEMENT,
						   "a later step needs a column from inside its EXISTS");
	return NULL;
}

/* Checks the columns that the join computes.  Those of its inputs have been checked. */
static const Reason *
check_new_columns(JoinShape *shape, List *available)
{
	List *computed = NIL;
	ListCell *cell;

	foreach (cell, shape->columns)
		if (!IsA(lfirst(cell), Var))
			computed = lappend(computed, lfirst(cell));
	return candidate_check(computed, available, &shape->needs);
}

static List *
columns_of_side(const JoinShape *shape, int side)
{
	if (shape->inputs->residual == NIL)
		return shape->request->sides[side]->reltarget->exprs;
	return ((Candidate *) linitial(shape->inputs->sides[side]))->columns;
}

/*
 * A filter that a side has left may be there to keep this join's conditions from
 * failing.
 */
static bool
may_wait_for_residual(const JoinShape *shape)
{
	return shape->inputs->residual == NIL ||
		   !expr_may_fail((Node *) list_make3(shape->conditions, shape->filters,
											  shape->request->rel->reltarget->exprs));
}

const Reason *
join_shape_analyze(JoinShape *shape)
{
	const JoinRequest *request = shape->request;
	List *outer = columns_of_side(shape, OUTER);
	List *inner = columns_of_side(shape, INNER);
	List *available = list_concat_copy(outer, inner);
	const Reason *problem;

	if (request->rel->lateral_relids != NULL ||
		request->sides[OUTER]->lateral_relids != NULL ||
		request->sides[INNER]->lateral_relids != NULL)
		return reason_make(REASON_STATEMENT, "it has a lateral reference");

	attempt_note_analyzed_join();
	shape->rows = request->rel->rows * shape->inputs->growth;
	shape->width = widths_of_relation(request->root, request->rel);
	shape->residual = list_copy(shape->inputs->residual);
	problem = classify_clauses(shape, available);
	if (problem != NULL)
		return reason_with_prefix("a join condition cannot be shipped: ", problem);
	if (!may_wait_for_residual(shape))
		return reason_make(REASON_STATEMENT, "a condition may rely on a filter");
	shape->rows = clamp_row_est(shape->rows);
	shape->columns = columns_add_inputs(list_copy(request->rel->reltarget->exprs),
										(Node *) shape->residual);
	problem = check_new_columns(shape, available);
	if (problem != NULL)
		return reason_with_prefix("a column cannot be shipped: ", problem);
	if (!join_shows(request->type, INNER))
		return hide_inner_columns(shape, outer, inner);
	return NULL;
}
