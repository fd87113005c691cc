/*
 * comparison.c
 *	  Decides whether a worker sorts, groups and matches values as the coordinator does.
 *
 * SQL names no operator class: a server looks up the default one of the type.  One that a
 * user has made here need not exist there, even if its type and operators are built in.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_am.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "deparse/shippable.h"
#include "deparse/version.h"

bool
type_has_local_operator_class(Oid type)
{
	Oid element = type_of_elements(type);
	TypeCacheEntry *entry;

	if (!is_built_in(element))
		return false;
	entry = lookup_type_cache(getBaseType(type),
							  TYPECACHE_BTREE_OPFAMILY | TYPECACHE_HASH_OPFAMILY);
	if (!is_built_in(entry->btree_opf) || !is_built_in(entry->hash_opf))
		return true;
	return element != entry->type_id && type_has_local_operator_class(element);
}

bool
operator_is_comparison(Oid opno, Needs *needs)
{
	CatCList *uses = SearchSysCacheList1(AMOPOPID, ObjectIdGetDatum(opno));
	bool found = false;

	for (int i = 0; i < uses->n_members && !found; i++)
	{
		Form_pg_amop use = (Form_pg_amop) GETSTRUCT(&uses->members[i]->tuple);

		if (use->amopmethod == BTREE_AM_OID || use->amopmethod == HASH_AM_OID)
			found = is_built_in(opno) ? is_built_in(use->amopfamily)
									  : object_is_shippable(OperatorFamilyRelationId,
															use->amopfamily, needs);
	}
	ReleaseSysCacheList(uses);
	return found;
}

static bool
compares_alike(Oid type, Oid opno, Needs *needs)
{
	if (!OidIsValid(opno) || type_has_local_operator_class(type) ||
		!object_is_shippable(OperatorRelationId, opno, needs) ||
		!operator_is_comparison(opno, needs))
		return false;
	version_note_type(type_on_worker(type), needs);
	return true;
}

bool
sort_is_shippable(Oid type, Oid collation, Oid sort_operator, Needs *needs)
{
	if (type_class(type) != TYPE_NATIVE || !compares_alike(type, sort_operator, needs))
		return false;

	/* jsonb is not collatable, yet orders its strings by the default collation. */
	needs->same_collation |= type_of_elements(type) == JSONBOID;
	return !type_is_collatable(type) || collation_is_shippable(collation, needs);
}

/* A default collation is deterministic, so the equality of jsonb needs none. */
bool
equality_is_shippable(Oid type, Oid collation, Oid equality_operator, Needs *needs)
{
	TypeClass class = type_class(type);

	return class != TYPE_OPAQUE && class != TYPE_IMMOBILE &&
		   (!OidIsValid(collation) || get_collation_isdeterministic(collation)) &&
		   compares_alike(type, equality_operator, needs);
}
