/*
 * draws.c
 *	  Leaves an INSERT's serial numbers and random UUIDs to a stage of their own.
 *
 * A sequence is on the coordinator, and no stage of a SELECT may be volatile, as it may
 * be run twice.  So the source is computed without those values.  Once it is known how
 * many rows each worker has, one more stage fills them in, and only then finds the
 * shards.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"

#include "deparse/sql_text.h"
#include "deparse/translate.h"
#include "exchange/column.h"
#include "planner/write/compat.h"
#include "planner/write/draws.h"
#include "planner/write/nest.h"

/* In that stage's expressions, a Var of this relation is a column of r0. */
#define DRAWN_ROW PG_INT16_MAX

typedef struct Deferral
{
	Query *source; /* a copy of the INSERT's subquery, less the values that it draws */
	int source_relation;
	List *values;
	List *draws;
	List *outputs; /* of the stage, as in WritePlan.drawn_values */
} Deferral;

static Node *
drawn_column(int number, Node *model)
{
	return (Node *) makeVar(DRAWN_ROW, (AttrNumber) number, exprType(model),
							exprTypmod(model), exprCollation(model), 0);
}

static Node *
add_draw(Deferral *deferral, Draw draw, Node *call)
{
	Oid type = OidIsValid(draw.sequence) ? INT8OID : UUIDOID;

	deferral->draws =
		lappend(deferral->draws, memcpy(palloc(sizeof(Draw)), &draw, sizeof(Draw)));
	return coerce_to_target_type(
		NULL,
		drawn_column(list_length(deferral->values) + list_length(deferral->draws),
					 (Node *) makeNullConst(type, -1, InvalidOid)),
		type, exprType(call), -1, COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
}

/* It goes only through calls.  A draw in a branch of CASE is not made for every row. */
static Node *
take_draws(Node *node, void *deferral)
{
	FuncExpr *call = (FuncExpr *) node;

	if (node == NULL)
		return NULL;
	if (IsA(node, NextValueExpr))
		return add_draw(deferral, (Draw){((NextValueExpr *) node)->seqid, false}, node);
	if (IsA(node, FuncExpr) && call->funcid == F_GEN_RANDOM_UUID)
		return add_draw(deferral, (Draw){InvalidOid}, node);
	if (IsA(node, FuncExpr) && call->funcid == F_NEXTVAL)
	{
		Const *name = linitial(call->args);

		if (IsA(name, Const) && !name->constisnull)
			return add_draw(deferral, (Draw){DatumGetObjectId(name->constvalue), true},
							node);
	}
	if (IsA(node, List) || IsA(node, FuncExpr) || IsA(node, OpExpr) ||
		IsA(node, RelabelType) || IsA(node, CoerceViaIO))
		return expression_tree_mutator(node, take_draws, deferral);
	return node;
}

static Expr *
null_like(Node *value)
{
	return (Expr *) makeNullConst(exprType(value), exprTypmod(value),
								  exprCollation(value));
}

/* Moves a call such as nextval() from the source's select list up into the new row. */
static Node *
hoist_from_source(Node *value, void *context)
{
	Deferral *deferral = context;
	Var *column = (Var *) value;
	TargetEntry *output;
	Node *expr;

	if (deferral->source == NULL || column->varno != deferral->source_relation)
		return value;
	output = get_tle_by_resno(deferral->source->targetList, column->varattno);
	expr = (Node *) output->expr;
	if (output->ressortgroupref != 0 || !contain_volatile_functions(expr) ||
		contain_var_clause(expr) || expression_returns_set(expr) ||
		checkExprHasSubLink(expr) || contain_aggs_of_level(expr, 0) ||
		contain_windowfuncs(expr))
		return value;
	output->expr = null_like(expr);
	return expr;
}

static Node *
key_as_output(Node *key, void *context)
{
	const Deferral *deferral = context;
	TargetEntry *value = get_tle_by_resno(deferral->values, ((Var *) key)->varattno);
	int position = 0;

	while (list_nth(deferral->values, position) != value)
		position++;
	return copyObjectImpl(list_nth(deferral->outputs, position));
}

static Var *
resolve_drawn_column(Node *expr, void *unused)
{
	return IsA(expr, Var) && ((Var *) expr)->varno == DRAWN_ROW
			   ? makeVar(1, ((Var *) expr)->varattno, InvalidOid, -1, InvalidOid, 0)
			   : NULL;
}

/* Returns NIL if the workers cannot compute them from the drawn row alone. */
static List *
outputs_as_sql(const Deferral *deferral, const Target *target, Needs *needs)
{
	Translator translator = {.resolve = resolve_drawn_column, .is_change = true};
	List *context = sql_context(list_make1(sql_step_relation(
		0, list_length(deferral->values) + list_length(deferral->draws))));
	List *translated = NIL;
	List *texts = NIL;
	int modes;
	ListCell *cell;

	foreach (cell, (List *) expression_planner((Expr *) deferral->outputs))
		translated = lappend(translated, translate_value(&translator, lfirst(cell)));
	if (translator.problem != NULL || translator.parameters != NIL ||
		!target_can_compute(target, translator.needs))
		return NIL;
	modes = column_set_text_modes();
	foreach (cell, translated)
		texts = lappend(texts, makeString(sql_expression(lfirst(cell), context)));
	AtEOXact_GUC(true, modes);
	needs_add(needs, &translator.needs);
	return texts;
}

void
draws_defer(Query *insert, List *values, Node *choice, const Target *target,
			WritePlan *plan)
{
	int relation = linitial_node(RangeTblRef, insert->jointree->fromlist)->rtindex;
	RangeTblEntry *entry = rt_fetch(relation, insert->rtable);
	Deferral deferral = {NULL, relation, copyObject(values)};
	Query *source = copyObject(entry->subquery);
	ListCell *cell;
	ListCell *kept;

	/* A row that OFFSET skips has drawn its values too. */
	if (source->setOperations == NULL && source->limitOffset == NULL)
		deferral.source = source;
	foreach (cell, deferral.values)
	{
		TargetEntry *value = lfirst(cell);
		int before = list_length(deferral.draws);
		Node *expr =
			replace_own_values((Node *) value->expr, hoist_from_source, &deferral);

		expr = take_draws(expr, &deferral);
		if (list_length(deferral.draws) > before)
			value->expr = null_like(expr);
		else if (contain_volatile_functions(expr))
			return;
		else
			expr = drawn_column(foreach_current_index(cell) + 1, expr);
		deferral.outputs = lappend(deferral.outputs, expr);
	}
	if (deferral.draws == NIL || contain_volatile_functions((Node *) source))
		return;
	deferral.outputs =
		lappend(deferral.outputs, replace_own_values(choice, key_as_output, &deferral));
	plan->drawn_values = outputs_as_sql(&deferral, target, &plan->needs);
	if (plan->drawn_values == NIL)
		return;

	plan->draws = deferral.draws;
	entry->subquery = source;
	forboth (cell, values, kept, deferral.values)
		lfirst(cell) = lfirst(kept);
}
