/*
 * narrow.c
 *	  join_opt.narrow(column, NULL::type, keys): a hint that only rows with these keys are
 *	  of use.  keys holds their least and greatest, and then all of them if they are few.
 *
 * The planner turns the call into a condition where an index can use that, and otherwise
 * into true: without an index, the exchange's key filter does the same for less.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "nodes/supportnodes.h"
#include "parser/parsetree.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "exchange/key_range.h"

PG_FUNCTION_INFO_V1(join_opt_narrow);
PG_FUNCTION_INFO_V1(join_opt_narrow_support);

Datum
join_opt_narrow(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(true);
}

static bool
leads_an_index(PlannerInfo *root, const Var *column)
{
	RangeTblEntry *rte = planner_rt_fetch(column->varno, root);
	Relation table;
	List *indexes;
	bool found = false;
	ListCell *cell;

	if (rte->rtekind != RTE_RELATION)
		return false;
	table = table_open(rte->relid, NoLock);
	indexes = RelationGetIndexList(table);
	table_close(table, NoLock);
	foreach (cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		found |=
			index->rd_index->indkey.values[0] == column->varattno &&
			(index->rd_rel->relam == BTREE_AM_OID || index->rd_rel->relam == BRIN_AM_OID);
		index_close(index, NoLock);
	}
	return found;
}

/* Integers are compared as bigint, which holds every key. */
static Oid
key_type(const Var *column)
{
	return key_range_supports(INT8OID, column->vartype) ? INT8OID : column->vartype;
}

static Oid
comparison(const Var *column, StrategyNumber strategy)
{
	return get_opfamily_member(
		lookup_type_cache(column->vartype, TYPECACHE_BTREE_OPFAMILY)->btree_opf,
		column->vartype, key_type(column), (int16) strategy);
}

static Expr *
compare(Var *column, StrategyNumber strategy, Datum key)
{
	Oid type = key_type(column);

	return make_opclause(
		comparison(column, strategy), BOOLOID, false, (Expr *) column,
		(Expr *) makeConst(type, -1, InvalidOid, get_typlen(type), key, false, true),
		InvalidOid, InvalidOid);
}

static Expr *
is_among(Var *column, Datum *keys, int nkeys)
{
	ScalarArrayOpExpr *among = makeNode(ScalarArrayOpExpr);
	Oid type = key_type(column);
	ArrayType *array = construct_array(keys, nkeys, type, get_typlen(type), true,
									   type == DATEOID ? TYPALIGN_INT : TYPALIGN_DOUBLE);

	among->opno = comparison(column, BTEqualStrategyNumber);
	among->opfuncid = get_opcode(among->opno);
	among->useOr = true;
	among->args = list_make2(column, makeConst(get_array_type(type), -1, InvalidOid, -1,
											   PointerGetDatum(array), false, false));
	among->location = -1;
	return (Expr *) among;
}

Datum
join_opt_narrow_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	Var *column;
	Const *given;
	Datum *keys;
	int nkeys = 0;

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);
	column = linitial(request->fcall->args);
	given = lthird(request->fcall->args);
	if (request->root != NULL && IsA(column, Var) && column->varlevelsup == 0 &&
		IsA(given, Const) && !given->constisnull &&
		column->vartype == exprType(lsecond(request->fcall->args)) &&
		key_range_supports(column->vartype, column->vartype) &&
		leads_an_index(request->root, column))
		deconstruct_array(DatumGetArrayTypeP(given->constvalue), INT8OID, sizeof(int64),
						  true, TYPALIGN_DOUBLE, &keys, NULL, &nkeys);

	if (nkeys < 2)
		PG_RETURN_POINTER(makeBoolConst(true, false));
	if (nkeys > 2)
		PG_RETURN_POINTER(is_among(column, keys + 2, nkeys - 2));
	PG_RETURN_POINTER(
		make_andclause(list_make2(compare(column, BTGreaterEqualStrategyNumber, keys[0]),
								  compare(column, BTLessEqualStrategyNumber, keys[1]))));
}
