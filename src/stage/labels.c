/*
 * labels.c
 *	  Conditions on enums, whose values travel as their labels.
 *
 * The coordinator's type says what order the labels have.  It lists those that a
 * condition accepts when the statement runs, so a cached plan survives ALTER TYPE.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_enum.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/compat.h"

PG_FUNCTION_INFO_V1(join_opt_labels);
PG_FUNCTION_INFO_V1(join_opt_has_label);
PG_FUNCTION_INFO_V1(join_opt_has_label_support);

static int
compare_members(const ListCell *a, const ListCell *b)
{
	float4 one = ((Form_pg_enum) lfirst(a))->enumsortorder;
	float4 other = ((Form_pg_enum) lfirst(b))->enumsortorder;

	return (one > other) - (one < other);
}

/* Returns the rows of pg_enum for a type, in its order. */
static List *
members_of(Oid type)
{
	CatCList *found = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	List *members = NIL;

	for (int i = 0; i < found->n_members; i++)
		members = lappend(members, GETSTRUCT(heap_copytuple(&found->members[i]->tuple)));
	ReleaseSysCacheList(found);
	list_sort(members, compare_members);
	return members;
}

/*
 * _labels(value anyenum, less boolean, equal boolean, greater boolean) returns text[]
 *
 * Lists the labels that compare with the value in one of these ways.  None does with
 * NULL; but if all three are asked for, the value only names the type.
 */
Datum
join_opt_labels(PG_FUNCTION_ARGS)
{
	ArrayBuildState *labels = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	bool wanted[3] = {PG_GETARG_BOOL(1), PG_GETARG_BOOL(2), PG_GETARG_BOOL(3)};
	int place = 0;
	ListCell *cell;

	if (PG_ARGISNULL(0) && !(wanted[0] && wanted[1] && wanted[2]))
		PG_RETURN_DATUM(makeArrayResult(labels, CurrentMemoryContext));
	foreach (cell, members_of(get_fn_expr_argtype(fcinfo->flinfo, 0)))
	{
		Form_pg_enum member = lfirst(cell);

		if (!PG_ARGISNULL(0) && member->oid == PG_GETARG_OID(0))
			place = 1;
		else if (place == 1)
			place = 2;
		if (wanted[place])
			accumArrayResult(labels, CStringGetTextDatum(NameStr(member->enumlabel)),
							 false, TEXTOID, CurrentMemoryContext);
	}
	PG_RETURN_DATUM(makeArrayResult(labels, CurrentMemoryContext));
}

static bool
is_listed(const char *label, ArrayType *labels)
{
	ArrayIterator iterator = array_create_iterator(labels, 0, NULL);
	bool found = false;
	Datum element;
	bool isnull;

	while (!found && array_iterate(iterator, &element, &isnull))
		found = !isnull && strcmp(TextDatumGetCString(element), label) == 0;
	array_free_iterator(iterator);
	return found;
}

/* has_label(value anyelement, labels text[]) returns boolean, for use as a filter */
Datum
join_opt_has_label(PG_FUNCTION_ARGS)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(get_fn_expr_argtype(fcinfo->flinfo, 0), &output, &is_varlena);
	PG_RETURN_BOOL(is_listed(OidOutputFunctionCall(output, PG_GETARG_DATUM(0)),
							 PG_GETARG_ARRAYTYPE_P(1)));
}

/*
 * On a shard whose column is an enum too, the call becomes a condition that an index and
 * the statistics can serve.  A stage's plan is used once, so it may rely on a parameter.
 */
Datum
join_opt_has_label_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	ScalarArrayOpExpr *among = makeNode(ScalarArrayOpExpr);
	ArrayBuildState *values;
	const Const *labels;
	Node *column;
	ListCell *cell;

	if (!IsA(request, SupportRequestSimplify) || request->root == NULL)
		PG_RETURN_POINTER(NULL);
	column = linitial(request->fcall->args);
	labels =
		(Const *) estimate_expression_value(request->root, lsecond(request->fcall->args));
	if (!type_is_enum(exprType(column)) || !IsA(labels, Const) || labels->constisnull)
		PG_RETURN_POINTER(NULL);

	values = initArrayResult(exprType(column), CurrentMemoryContext, false);
	foreach (cell, members_of(exprType(column)))
		if (is_listed(NameStr(((Form_pg_enum) lfirst(cell))->enumlabel),
					  DatumGetArrayTypeP(labels->constvalue)))
			accumArrayResult(values, ObjectIdGetDatum(((Form_pg_enum) lfirst(cell))->oid),
							 false, exprType(column), CurrentMemoryContext);
	among->opno = lookup_type_cache(exprType(column), TYPECACHE_EQ_OPR)->eq_opr;
	among->opfuncid = get_opcode(among->opno);
	among->useOr = true;
	among->args = list_make2(
		column, makeConst(get_array_type(exprType(column)), -1, InvalidOid, -1,
						  makeArrayResult(values, CurrentMemoryContext), false, false));
	among->location = -1;
	PG_RETURN_POINTER(among);
}
