/*
 * collate.c
 *	  Gives a translated call the collation that it had.
 *
 * Constant folding has turned COLLATE clauses into fields that SQL cannot show.  So
 * all columns and constants get the default collation, and each call that used another
 * one names it on its arguments.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "deparse/call.h"
#include "deparse/collate.h"
#include "deparse/version.h"

static Node *
add_collation(Node *node, void *collation)
{
	CollateExpr *collate;

	if (node == NULL)
		return NULL;
	if (IsA(node, List) || IsA(node, TargetEntry) || IsA(node, SortGroupClause))
		return expression_tree_mutator(node, add_collation, collation);
	if (!type_is_collatable(exprType(node)))
		return node;
	collate = makeNode(CollateExpr);
	collate->arg = (Expr *) node;
	collate->collOid = *(Oid *) collation;
	collate->location = -1;
	return (Node *) collate;
}

/* Finds an argument whose type, such as name, brings a collation of its own. */
static bool
has_argument_of_collation(Node *node, void *default_too)
{
	Oid collation;

	if (node == NULL || IsA(node, SortGroupClause))
		return false;
	if (IsA(node, List) || IsA(node, TargetEntry))
		return expression_tree_walker(node, has_argument_of_collation, default_too);
	collation = get_typcollation(exprType(node));
	return OidIsValid(collation) && (default_too || collation != DEFAULT_COLLATION_OID);
}

/*
 * Notes the needs of a call that is shipped as postgres_fdw would ship it.  Such a call
 * runs under the collation of the shard's column, whatever that is.
 */
static Node *
note_collation_of_shard(Translator *translator, Node *call)
{
	Oid collation = exprInputCollation(call);
	Needs unused = {0};
	Oid opno = IsA(call, OpExpr)			  ? ((OpExpr *) call)->opno
			   : IsA(call, ScalarArrayOpExpr) ? ((ScalarArrayOpExpr *) call)->opno
											  : InvalidOid;

	if (collation == DEFAULT_COLLATION_OID)
		translator->needs.same_collation |= !call_ignores_collation(call);
	else if (OidIsValid(collation) && !operator_is_comparison(opno, &unused))
		version_note_search(collation, &translator->needs);
	return call;
}

Node *
collate_call(Translator *translator, Node *call)
{
	Oid collation = exprInputCollation(call);
	Oid standard = DEFAULT_COLLATION_OID;

	if (!expression_tree_walker(call, has_argument_of_collation, call))
		return call;
	if (translator->as_stock)
		return note_collation_of_shard(translator, call);
	if (!OidIsValid(collation))
		return translate_refuse(
			translator, call,
			reason_make(REASON_UNFIT_EXPRESSION, "a collation cannot be determined"));

	if (get_collation_isdeterministic(collation) && call_ignores_collation(call))
		collation = standard;
	else if (!collation_is_shippable(collation, &translator->needs) ||
			 (translator->is_change && translator->needs.traits != NIL))
		return translate_refuse(translator, call,
								reason_make(REASON_UNFIT_EXPRESSION,
											"collation \"%s\" may differ on the workers",
											get_collation_name(collation)));

	if (collation == standard &&
		!expression_tree_walker(call, has_argument_of_collation, NULL))
		return call;
	return add_collation(expression_tree_mutator(call, add_collation, &collation),
						 &standard);
}
