/*
 * enums.c
 *	  Orders enums by their labels' positions in a list that the coordinator supplies.
 *
 * A worker's type may have other OIDs, or even another order, so its own comparisons are
 * never used.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_collation.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "base/extension.h"
#include "deparse/enums.h"
#include "deparse/failure.h"
#include "deparse/translate.h"

/* Which results of comparing its operands make an operator true. */
typedef struct Outcomes
{
	bool less;
	bool equal;
	bool greater;
} Outcomes;

static Outcomes
outcomes_of(Oid operator)
{
	Oid function = get_opcode(operator);

	return (Outcomes){
		function == F_ENUM_LT || function == F_ENUM_LE || function == F_ENUM_NE,
		function == F_ENUM_LE || function == F_ENUM_EQ || function == F_ENUM_GE,
		function == F_ENUM_GT || function == F_ENUM_GE || function == F_ENUM_NE};
}

static Expr *
labels_around(Node *value, Outcomes outcomes)
{
	return (Expr *) makeFuncExpr(extension_function("_labels"), TEXTARRAYOID,
								 list_make4(value, makeBoolConst(outcomes.less, false),
											makeBoolConst(outcomes.equal, false),
											makeBoolConst(outcomes.greater, false)),
								 DEFAULT_COLLATION_OID, InvalidOid, COERCE_EXPLICIT_CALL);
}

static Expr *
all_labels(Oid type)
{
	return labels_around((Node *) makeNullConst(getBaseType(type), -1, InvalidOid),
						 (Outcomes){true, true, true});
}

Expr *
enum_rank(Expr *value)
{
	return (Expr *) makeFuncExpr(
		F_ARRAY_POSITION_ANYCOMPATIBLEARRAY_ANYCOMPATIBLE, INT4OID,
		list_make2(all_labels(exprType((Node *) value)), expr_as_text((Node *) value)),
		InvalidOid, DEFAULT_COLLATION_OID, COERCE_EXPLICIT_CALL);
}

Node *
enum_comparison_by_rank(const OpExpr *comparison)
{
	Outcomes outcomes = outcomes_of(comparison->opno);
	StrategyNumber strategy =
		outcomes.less
			? (outcomes.equal ? BTLessEqualStrategyNumber : BTLessStrategyNumber)
			: (outcomes.equal ? BTGreaterEqualStrategyNumber : BTGreaterStrategyNumber);

	if (outcomes.less == outcomes.greater)
		return NULL;
	return (Node *) make_opclause(
		get_opfamily_member(
			lookup_type_cache(INT4OID, TYPECACHE_BTREE_OPFAMILY)->btree_opf, INT4OID,
			INT4OID, (int16) strategy),
		BOOLOID, false, enum_rank(linitial(comparison->args)),
		enum_rank(lsecond(comparison->args)), InvalidOid, InvalidOid);
}

static Node *
label_at(Oid type, Node *rank)
{
	SubscriptingRef *label = makeNode(SubscriptingRef);

	label->refcontainertype = TEXTARRAYOID;
	label->refelemtype = label->refrestype = TEXTOID;
	label->reftypmod = -1;
	label->refcollid = DEFAULT_COLLATION_OID;
	label->refupperindexpr = list_make1(rank);
	label->refexpr = all_labels(type);
	return (Node *) label;
}

Node *
enum_extreme_by_rank(Node *call)
{
	ListCell *cell;

	if (IsA(call, MinMaxExpr))
	{
		MinMaxExpr *extreme = copyObject((MinMaxExpr *) call);

		extreme->minmaxtype = INT4OID;
		foreach (cell, extreme->args)
			lfirst(cell) = enum_rank(lfirst(cell));
		return label_at(exprType(call), (Node *) extreme);
	}
	if (IsA(call, Aggref) && (((Aggref *) call)->aggfnoid == F_MIN_ANYENUM ||
							  ((Aggref *) call)->aggfnoid == F_MAX_ANYENUM))
	{
		Aggref *extreme = copyObject((Aggref *) call);
		Expr *rank = enum_rank(linitial_node(TargetEntry, extreme->args)->expr);

		extreme->aggfnoid = extreme->aggfnoid == F_MIN_ANYENUM ? F_MIN_INT4 : F_MAX_INT4;
		extreme->aggtype = extreme->aggtranstype = INT4OID;
		extreme->aggargtypes = list_make1_oid(INT4OID);
		extreme->args = list_make1(makeTargetEntry(rank, 1, NULL, false));
		extreme->aggorder = extreme->aggdistinct = NIL;
		return label_at(exprType(call), (Node *) extreme);
	}
	return NULL;
}

static bool
is_known_value(Node *value)
{
	return expr_is_row_independent(value) && !expr_may_fail(value);
}

static Node *
labels_in_list(const ScalarArrayOpExpr *among)
{
	if (!among->useOr || get_opcode(among->opno) != F_ENUM_EQ ||
		!is_known_value(lsecond(among->args)))
		return NULL;
	return expr_converted_as_text(lsecond(among->args), TEXTARRAYOID);
}

Node *
enum_labels_passing(Node *filter, Var **column)
{
	List *operands = IsA(filter, OpExpr) ? ((OpExpr *) filter)->args
					 : IsA(filter, ScalarArrayOpExpr)
						 ? ((ScalarArrayOpExpr *) filter)->args
						 : NIL;
	Outcomes outcomes;
	bool is_first;

	if (list_length(operands) != 2)
		return NULL;
	is_first = IsA(linitial(operands), Var);
	*column = is_first ? linitial(operands) : lsecond(operands);
	if (!IsA(*column, Var) || !type_is_enum((*column)->vartype))
		return NULL;
	if (IsA(filter, ScalarArrayOpExpr))
		return labels_in_list((ScalarArrayOpExpr *) filter);

	outcomes = outcomes_of(((OpExpr *) filter)->opno);
	if (!(outcomes.less || outcomes.equal || outcomes.greater) ||
		!is_known_value(list_nth(operands, is_first)))
		return NULL;
	if (!is_first)
		outcomes = (Outcomes){outcomes.greater, outcomes.equal, outcomes.less};
	return (Node *) labels_around(list_nth(operands, is_first), outcomes);
}
