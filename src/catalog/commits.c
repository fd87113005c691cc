/*
 * commits.c
 *	  Writes the table join_opt.commits.  Recovery, which reads it, is in SQL.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "base/extension.h"
#include "base/instance.h"
#include "catalog/commits.h"

#define TABLE_NAME "commits"

/*
 * A missing row means "roll back".  That holds only for the very table into which the row
 * would have gone, so the prefix names the table as well as the coordinator.
 */
char *
catalog_commit_prefix(void)
{
	Relation catalog = extension_open_table(TABLE_NAME, AccessShareLock);
	char *prefix;

	if (catalog == NULL)
		return NULL;
	prefix = psprintf("join_opt_%s_%u_", instance_id(), RelationGetRelid(catalog));
	table_close(catalog, NoLock);
	return prefix;
}

void
catalog_record_commit(int64 id, List *servers)
{
	Relation catalog = extension_open_table(TABLE_NAME, RowExclusiveLock);
	ListCell *cell;

	Assert(catalog != NULL);
	foreach (cell, servers)
	{
		NameData name;
		Datum values[] = {Int64GetDatum(id), NameGetDatum(&name)};
		bool nulls[] = {false, false};

		namestrcpy(&name, strVal(lfirst(cell)));
		CatalogTupleInsert(catalog,
						   heap_form_tuple(RelationGetDescr(catalog), values, nulls));
	}
	table_close(catalog, NoLock);
}
