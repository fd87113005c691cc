/*
 * shippable.c
 *	  The facts that decide whether an expression may leave the coordinator.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/traits.h"
#include "deparse/shippable.h"
#include "remote/handshake.h"

static TypeClass
built_in_class(Oid type)
{
	switch (type)
	{
		case REGCLASSOID:
		case REGCOLLATIONOID:
		case REGCONFIGOID:
		case REGDICTIONARYOID:
		case REGNAMESPACEOID:
		case REGOPERATOROID:
		case REGPROCEDUREOID:
		case REGROLEOID:
		case REGTYPEOID:
		case ACLITEMOID:
			return TYPE_OPAQUE;
		case REGOPEROID:
		case REGPROCOID:
		case XMLOID:
		case GTSVECTOROID:
			return TYPE_IMMOBILE;
		case CHAROID:
			return TYPE_NATIVE;
		default:
			break;
	}
	if (get_typtype(type) == TYPTYPE_COMPOSITE)
		return TYPE_OPAQUE;
	return TypeCategory(type) == TYPCATEGORY_INTERNAL ? TYPE_IMMOBILE : TYPE_NATIVE;
}

static TypeClass
look_up_class(Oid type)
{
	Oid base = getBaseType(type);
	Oid element = get_element_type(base);
	char kind = get_typtype(base);

	if (kind == TYPTYPE_PSEUDO)
		return TYPE_IMMOBILE;
	if (is_built_in(base))
		return built_in_class(OidIsValid(element) ? element : base);
	if (kind == TYPTYPE_ENUM)
		return TYPE_ENUM;
	if (kind != TYPTYPE_COMPOSITE &&
		OidIsValid(getExtensionOfObject(TypeRelationId, base)))
		return TYPE_EXTENSION;
	return TYPE_OPAQUE;
}

/* Planning asks about a type very often, so the commonest ones skip the catalogs. */
static bool
is_common(Oid type)
{
	return type == BOOLOID || type == INT4OID || type == INT8OID || type == TEXTOID ||
		   type == VARCHAROID || type == NUMERICOID || type == DATEOID;
}

TypeClass
type_class(Oid type)
{
	return is_common(type) ? TYPE_NATIVE : look_up_class(type);
}

Oid
type_on_worker(Oid type)
{
	if (is_common(type))
		return type;
	return look_up_class(type) == TYPE_NATIVE ? getBaseType(type) : TEXTOID;
}

Oid
type_of_elements(Oid type)
{
	Oid element;

	if (is_common(type))
		return type;
	element = get_base_element_type(type);
	return getBaseType(OidIsValid(element) ? element : type);
}

bool
object_is_shippable(Oid catalog, Oid object, Needs *needs)
{
	Oid extension;

	if (is_built_in(object))
		return true;
	extension = getExtensionOfObject(catalog, object);
	if (OidIsValid(extension) && extension == get_extension_oid(EXTENSION_NAME, true))
		needs->library = true;
	else if (OidIsValid(extension))
		needs->extensions = list_append_unique_oid(needs->extensions, extension);
	return OidIsValid(extension);
}

bool
collation_is_bytewise(Oid collation)
{
	/* 18 no longer names the OID of "POSIX", which follows that of "C". */
	return collation == C_COLLATION_OID || collation == C_COLLATION_OID + 1;
}

/* A shuffle hashes text by its bytes, which a nondeterministic collation does not. */
bool
collation_is_shippable(Oid collation, Needs *needs)
{
	if (collation == DEFAULT_COLLATION_OID)
		needs->same_collation = true;
	else if (!OidIsValid(collation) || !get_collation_isdeterministic(collation))
		return false;
	else if (!collation_is_bytewise(collation))
	{
		needs->library = true;
		needs->traits = traits_add_collation(needs->traits, collation);
	}
	return true;
}

/* Finds the column whose collation an expression has. */
static bool
has_collation_of_column(Node *node, void *collation)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varcollid == *(Oid *) collation;
	return expression_tree_walker(node, has_collation_of_column, collation);
}

static bool
stock_keeps_here(Node *node, void *unused)
{
	Oid collation;
	TypeClass class;

	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_List:
		case T_CaseWhen:
			return expression_tree_walker(node, stock_keeps_here, NULL);
		case T_Var:
			if (((Var *) node)->varattno <= 0)
				return true;
			break;
		case T_Const:
		case T_Param:
		case T_RelabelType:
			collation = exprCollation(node);
			if (OidIsValid(collation) && collation != DEFAULT_COLLATION_OID &&
				!has_collation_of_column(node, &collation))
				return true;
			break;
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_DistinctExpr:
		case T_FuncExpr:
		case T_NullTest:
		case T_OpExpr:
		case T_ScalarArrayOpExpr:
		case T_SubscriptingRef:
			break;
		default:
			return true;
	}

	collation = exprInputCollation(node);
	class = type_class(exprType(node));
	return (OidIsValid(collation) && !has_collation_of_column(node, &collation)) ||
		   (class != TYPE_NATIVE && class != TYPE_EXTENSION) ||
		   getBaseType(exprType(node)) != exprType(node) ||
		   expression_tree_walker(node, stock_keeps_here, NULL);
}

bool
stock_ships_filter(Node *filter)
{
	return !stock_keeps_here(filter, NULL) && !contain_mutable_functions(filter);
}

void
needs_add(Needs *needs, const Needs *more)
{
	needs->same_encoding |= more->same_encoding;
	needs->same_collation |= more->same_collation;
	needs->library |= more->library;
	if (more->extensions != NIL)
		needs->extensions = list_union_oid(needs->extensions, more->extensions);
	if (needs->traits == NIL)
		needs->traits = more->traits;
	else if (more->traits != NIL && more->traits != needs->traits)
		needs->traits = list_union(needs->traits, more->traits);
	if (more->alike_since > needs->alike_since)
	{
		needs->alike_since = more->alike_since;
		needs->newest = more->newest;
	}
}

bool
needs_is_empty(const Needs *needs)
{
	return !needs->same_encoding && !needs->same_collation && !needs->library &&
		   needs->extensions == NIL && needs->alike_since == 0;
}
