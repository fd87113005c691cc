/*
 * extension.c
 *	  Finds the objects that CREATE EXTENSION made.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/extension.h"

Relation
extension_open_table(const char *name, LOCKMODE lock)
{
	Oid extension = get_extension_oid("join_opt", true);
	Oid table = get_relname_relid(name, get_namespace_oid("join_opt", true));

	/* A table of that name that is no member of the extension may be anybody's. */
	if (!OidIsValid(extension) || !OidIsValid(table) ||
		getExtensionOfObject(RelationRelationId, table) != extension)
		return NULL;
	return try_table_open(table, lock);
}

Oid
extension_function(const char *name)
{
	CatCList *namesakes = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	Oid extension = get_extension_oid("join_opt", false);
	Oid found = InvalidOid;

	for (int i = 0; i < namesakes->n_members; i++)
	{
		Oid function = ((Form_pg_proc) GETSTRUCT(&namesakes->members[i]->tuple))->oid;

		if (getExtensionOfObject(ProcedureRelationId, function) == extension)
			found = function;
	}
	ReleaseSysCacheList(namesakes);
	if (!OidIsValid(found))
		elog(ERROR, "extension join_opt has no function \"%s\"", name);
	return found;
}
