/*
 * extension.c
 *	  Finds the relations that CREATE EXTENSION made.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "utils/lsyscache.h"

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
