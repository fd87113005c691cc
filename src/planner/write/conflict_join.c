/*
 * conflict_join.c
 *	  Computes ahead a DO UPDATE that the shards cannot compute.
 *
 * Each new row is joined to the stored row that has its key, if there is one.  The clause
 * is then an ordinary select list, which runs on the coordinator if it must.  The shard
 * still finds the conflict, by its index and under the same snapshot, so the errors and
 * the locks are those of an upsert.  It only takes the results from the change.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "optimizer/paths.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "planner/write/compat.h"
#include "planner/write/conflict_join.h"
#include "planner/write/nest.h"

/* The range table entries of the level with the join, after that of the new rows. */
#define STORED_ROWS 2
#define JOINED_ROWS 3

typedef struct NewRow
{
	const Write *write;
	List *columns;
} NewRow;

static Node *new_value(Node *value, void *context);

static Node *
whole_new_row(NewRow *row, Oid type)
{
	TupleDesc attributes = RelationGetDescr(row->write->target->relation);
	RowExpr *whole = makeNode(RowExpr);

	for (int i = 0; i < attributes->natts; i++)
		whole->args = lappend(
			whole->args, TupleDescAttr(attributes, i)->attisdropped
							 ? (Node *) makeNullConst(INT4OID, -1, InvalidOid)
							 : new_value((Node *) makeVar(1, (AttrNumber) (i + 1),
														  InvalidOid, -1, InvalidOid, 0),
										 row));
	whole->row_typeid = type;
	whole->row_format = COERCE_IMPLICIT_CAST;
	whole->location = -1;
	return (Node *) whole;
}

/* Takes a Var of the table as one of the new row. */
static Node *
new_value(Node *value, void *context)
{
	NewRow *row = context;
	int attribute = castNode(Var, value)->varattno;
	int column;

	if (attribute == InvalidAttrNumber)
		return whole_new_row(row, exprType(value));
	column = write_value_column(&row->write->plan, attribute);
	if (column != 0)
		return copyObjectImpl(list_nth(row->columns, column - 1));

	/* It is generated from the others. */
	return replace_own_values(
		build_column_default(row->write->target->relation, attribute), new_value, row);
}

static Node *
stored_value(Node *value, void *unused)
{
	castNode(Var, value)->varno = castNode(Var, value)->varnosyn = STORED_ROWS;
	return value;
}

static Node *
either_value(Node *value, void *context)
{
	const NewRow *row = context;

	return castNode(Var, value)->varno == row->write->upsert->excluded
			   ? new_value(value, context)
			   : stored_value(value, NULL);
}

static bool
may_be_null(const InferenceElem *key, const Target *target)
{
	return !IsA(key->expr, Var) || ((Var *) key->expr)->varattno <= 0 ||
		   !TupleDescAttr(RelationGetDescr(target->relation),
						  ((Var *) key->expr)->varattno - 1)
				->attnotnull;
}

static bool
nulls_conflict(const Write *write)
{
	Bitmapset *attributes = NULL;
	bool has_nulls = false;
	ListCell *cell;

	foreach (cell, write->upsert->keys)
	{
		const InferenceElem *key = lfirst(cell);

		has_nulls |= may_be_null(key, write->target);
		if (IsA(key->expr, Var) && ((Var *) key->expr)->varattno > 0)
			attributes = bms_add_member(attributes, ((Var *) key->expr)->varattno);
	}
	return has_nulls && attributes != NULL &&
		   target_equates_nulls(write->target, attributes);
}

static Expr *
has_same_key(const InferenceElem *key, NewRow *row, bool matches_null)
{
	Oid type = exprType(key->expr);
	Oid collation =
		OidIsValid(key->infercollid) ? key->infercollid : exprCollation(key->expr);
	TypeCacheEntry *facts = lookup_type_cache(type, TYPECACHE_EQ_OPR);
	Oid operand;
	Expr *test;

	if (!OidIsValid(facts->eq_opr))
		return (Expr *) makeBoolConst(false, false);
	op_input_types(facts->eq_opr, &operand, &operand);
	test = make_opclause(
		facts->eq_opr, BOOLOID, false,
		canonicalize_ec_expression(
			(Expr *) replace_own_values(key->expr, stored_value, NULL), operand,
			collation),
		canonicalize_ec_expression((Expr *) replace_own_values(key->expr, new_value, row),
								   operand, collation),
		InvalidOid, collation);
	if (!matches_null)
		return test;
	NodeSetTag(test, T_DistinctExpr);
	return make_notclause(test);
}

/* Returns the side of the join that is padded. */
static Node *
join_stored_rows(Query *query, NewRow *row)
{
	const Upsert *upsert = row->write->upsert;
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	RangeTblRef *stored = makeNode(RangeTblRef);
	JoinExpr *join = makeNode(JoinExpr);
	bool matches_nulls = nulls_conflict(row->write);
	List *conditions = NIL;
	ListCell *cell;

	foreach (cell, upsert->keys)
		conditions = lappend(
			conditions,
			has_same_key(lfirst(cell), row,
						 matches_nulls && may_be_null(lfirst(cell), row->write->target)));
	if (upsert->predicate != NULL)
		conditions = list_concat(
			conditions,
			list_make2(replace_own_values(upsert->predicate, stored_value, NULL),
					   replace_own_values(upsert->predicate, new_value, row)));

	stored->rtindex = STORED_ROWS;
	join->jointype = entry->jointype = JOIN_LEFT;
	join->larg = linitial(query->jointree->fromlist);
	join->rarg = (Node *) stored;
	join->quals = (Node *) make_ands_explicit(conditions);
	join->rtindex = JOINED_ROWS;
	entry->rtekind = RTE_JOIN;
	entry->eref = makeAlias("conflicts", NIL);
	compat_add_target_entry(query, upsert->stored, row->write->target->user);
	query->rtable = lappend(query->rtable, entry);
	query->jointree = makeFromExpr(list_make1(join), NULL);
	Assert(list_length(query->rtable) == JOINED_ROWS);
	return join->rarg;
}

static Node *
only_if(Node *condition, Node *value)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = copyObjectImpl(condition);
	when->result = (Expr *) value;
	choice->args = list_make1(when);
	choice->casetype = exprType(value);
	choice->casecollid = exprCollation(value);
	choice->defresult = (Expr *) makeNullConst(choice->casetype, -1, choice->casecollid);
	when->location = choice->location = -1;
	return (Node *) choice;
}

List *
conflict_join(Query *query, Write *write, List *columns)
{
	NewRow row = {write, columns};
	Node *stored = join_stored_rows(query, &row);
	NullTest *is_found = makeNode(NullTest);
	List *exprs =
		(List *) replace_own_values((Node *) write->upsert->exprs, either_value, &row);
	Node *is_wanted;
	int first = list_length(columns) + 1;
	ListCell *cell;

	exprs = lcons(
		makeVar(STORED_ROWS, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0),
		exprs);
	exprs = (List *) compat_mark_padded((Node *) exprs, stored, JOINED_ROWS);
	is_found->arg = linitial(exprs);
	is_found->nulltesttype = IS_NOT_NULL;
	is_found->location = -1;

	/* The condition has a level of its own, so that it is computed once. */
	nest(query, checkExprHasSubLink(lsecond(exprs)));
	columns =
		(List *) nest_lift(query, (Node *) lappend(list_copy(columns), linitial(exprs)));
	is_wanted = (Node *) nest_expose(query, only_if((Node *) is_found, lsecond(exprs)));
	columns = lappend(columns, is_wanted);
	for_each_from (cell, exprs, 2)
		columns = lappend(columns, only_if(is_wanted, nest_lift(query, lfirst(cell))));
	for (int column = first; column <= list_length(columns); column++)
		write->plan.conflict.carried = lappend_int(write->plan.conflict.carried, column);
	return columns;
}
