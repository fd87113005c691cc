/*
 * conflict.c
 *	  Plans ON CONFLICT, which each shard carries out for its own rows.
 *
 * That is right only if rows which conflict are always in one shard, and if DO UPDATE
 * leaves them there.  PostgreSQL asks the same of a table with local partitions.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_constraint.h"
#include "optimizer/optimizer.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "deparse/sql_text.h"
#include "exchange/column.h"
#include "planner/steps/levels.h"
#include "planner/write/clauses.h"
#include "planner/write/compat.h"
#include "planner/write/conflict.h"

bool
conflict_needs_workers(const OnConflictExpr *clause)
{
	return clause != NULL &&
		   (clause->arbiterElems != NIL || OidIsValid(clause->constraint));
}

/* Each shard's constraint has a name of its own, so it is found by its columns. */
static List *
keys_of_constraint(Relation table, Oid constraint)
{
	Bitmapset *members = get_relation_constraint_attnos(
		RelationGetRelid(table), get_constraint_name(constraint), false, &constraint);
	List *keys = NIL;

	if (!OidIsValid(get_constraint_index(constraint)))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("constraint in ON CONFLICT clause has no associated index"));
	foreach_member (member, members)
	{
		Form_pg_attribute attribute = TupleDescAttr(
			RelationGetDescr(table), member + FirstLowInvalidHeapAttributeNumber - 1);
		InferenceElem *key = makeNode(InferenceElem);

		key->expr = (Node *) makeVar(1, attribute->attnum, attribute->atttypid,
									 attribute->atttypmod, attribute->attcollation, 0);
		keys = lappend(keys, key);
	}
	return keys;
}

static void
require_key_in_arbiter(const Target *target, List *keys)
{
	Bitmapset *missing = bms_copy(target->key_attributes);
	ListCell *cell;

	foreach (cell, keys)
	{
		InferenceElem *key = lfirst(cell);

		if (IsA(key->expr, Var) && ((Var *) key->expr)->varattno > 0 &&
			(!OidIsValid(key->infercollid) ||
			 get_collation_isdeterministic(key->infercollid)))
			missing = bms_del_member(missing, ((Var *) key->expr)->varattno);
	}
	if (!bms_is_empty(missing))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
			errmsg(
				"there is no unique or exclusion constraint matching the ON CONFLICT specification"),
			errdetail(
				"Each shard checks only its own rows, so a unique key must include column \"%s\".",
				get_attname(RelationGetRelid(target->relation),
							(AttrNumber) bms_next_member(missing, -1), false)));
}

static void
require_key_to_stay(const Target *target, List *assignments)
{
	ListCell *cell;

	foreach (cell, assignments)
	{
		TargetEntry *assignment = lfirst(cell);
		Var *value = (Var *) assignment->expr;

		if (!assignment->resjunk &&
			bms_is_member(assignment->resno, target->key_attributes) &&
			!(IsA(value, Var) && value->varattno == assignment->resno))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("invalid ON UPDATE specification"),
				errdetail("A new value of column \"%s\" could belong in another shard.",
						  assignment->resname),
				errhint("Use MERGE, which can move a row."));
	}
}

static bool
has_parameter(Node *node, void *unused)
{
	return (node != NULL && IsA(node, Param)) ||
		   expression_tree_walker(node, has_parameter, NULL);
}

/* Returns the keys and the predicate, with the table as relation 1. */
static List *
arbiter_of(const Query *insert, const Target *target, const OnConflictExpr *clause)
{
	List *arbiter = list_make2(clause->arbiterElems, clause->arbiterWhere);

	ChangeVarNodes((Node *) arbiter, insert->resultRelation, 1, 0);
	if (OidIsValid(clause->constraint))
		linitial(arbiter) = keys_of_constraint(target->relation, clause->constraint);
	if (linitial(arbiter) != NIL)
		require_key_in_arbiter(target, linitial(arbiter));
	if (has_parameter((Node *) arbiter, NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
				errmsg("a parameter cannot name the index of an ON CONFLICT clause"),
				errhint("Write the value as the index has it."));
	return arbiter;
}

typedef struct Inputs
{
	const Upsert *upsert;
	List *attributes; /* as in Conflict.inputs */
} Inputs;

static Var *
resolve_input(Node *expr, void *context)
{
	Inputs *inputs = context;
	Var *column = (Var *) expr;
	int input;
	int position = 0;

	if (!IsA(expr, Var) || column->varattno <= 0)
		return NULL;
	input =
		column->varno == inputs->upsert->excluded ? -column->varattno : column->varattno;
	inputs->attributes = list_append_unique_int(inputs->attributes, input);
	while (list_nth_int(inputs->attributes, position) != input)
		position++;
	return makeVar(1, (AttrNumber) (position + 1), InvalidOid, -1, InvalidOid, 0);
}

static bool
shards_can_compute(const Upsert *upsert, const Target *target)
{
	Translator trial = {
		.resolve = resolve_input, .inputs = &(Inputs){upsert}, .is_change = true};
	ListCell *cell;

	if (checkExprHasSubLink((Node *) upsert->exprs))
		return false;
	foreach (cell, (List *) eval_const_expressions(NULL, (Node *) upsert->exprs))
		(void) translate_value(&trial, lfirst(cell));
	return trial.problem == NULL && target_can_compute(target, trial.needs);
}

const Reason *
conflict_detach(Query *insert, Write *write)
{
	OnConflictExpr *clause = insert->onConflict;
	Conflict *conflict = &write->plan.conflict;
	const Reason *problem;
	Upsert *upsert;
	List *arbiter;
	List *values;
	ListCell *cell;

	if (clause == NULL)
		return NULL;
	insert->onConflict = NULL;
	arbiter = arbiter_of(insert, write->target, clause);
	conflict->action = clause->action;
	conflict->arbiter = nodeToString(arbiter);
	if (clause->action != ONCONFLICT_UPDATE)
		return NULL;
	require_key_to_stay(write->target, clause->onConflictSet);

	problem = clause_values(
		&(MergeAction){.commandType = CMD_UPDATE, .targetList = clause->onConflictSet},
		RelationGetDescr(write->target->relation), &values);
	upsert = write->upsert = palloc(sizeof(Upsert));
	*upsert = (Upsert){list_make1(clause->onConflictWhere ? clause->onConflictWhere
														  : makeBoolConst(true, false)),
					   clause->exclRelIndex};
	foreach (cell, values)
	{
		TargetEntry *value = lfirst(cell);

		upsert->exprs = lappend(upsert->exprs, value->expr);
		conflict->attributes = lappend_int(conflict->attributes, value->resno);
	}
	if (problem != NULL || shards_can_compute(upsert, write->target))
		return problem;

	upsert->stored = copyObjectImpl(rt_fetch(insert->resultRelation, insert->rtable));
	upsert->stored->inh = write->target->parents != NIL;
	upsert->keys = linitial(arbiter);
	upsert->predicate = lsecond(arbiter);
	return NULL;
}

void
conflict_translate(PlannerInfo *root, Builder *builder, const Upsert *upsert,
				   WritePlan *plan)
{
	Conflict *conflict = &plan->conflict;
	Inputs inputs = {upsert};
	Translator translator = {
		.resolve = resolve_input, .inputs = &inputs, .is_change = true};
	List *exprs = (List *) eval_const_expressions(root, (Node *) upsert->exprs);
	int modes = column_set_text_modes();
	List *context;
	ListCell *cell;

	exprs = builder_translate(builder, &translator, exprs);
	conflict->inputs = inputs.attributes;
	context =
		sql_context(list_make1(sql_step_relation(0, list_length(conflict->inputs))));
	if (!equal(linitial(exprs), makeBoolConst(true, false)))
		conflict->condition = sql_expression(linitial(exprs), context);
	for_each_from (cell, exprs, 1)
		conflict->values =
			lappend(conflict->values, makeString(sql_expression(lfirst(cell), context)));
	AtEOXact_GUC(true, modes);
	needs_add(&plan->needs, &translator.needs);
}
