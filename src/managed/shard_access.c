/*
 * shard_access.c
 *	  Refuses a statement that names a shard, if row security applies to the shard's
 * table.
 *
 * A shard has no grants.  But pg_read_all_data and pg_write_all_data need none, and an
 * owner may be subject to the policies too.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "catalog/tables.h"
#include "managed/compat.h"
#include "managed/shard_access.h"

static ExecutorCheckPerms_hook_type next_check_hook;

/* A partition that its table leads to asks for no privileges of its own. */
static bool
may_use(const CompatPrivileges *asked, bool raises)
{
	ListCell *cell;

	if (asked->requiredPerms == 0 ||
		get_rel_relkind(asked->relid) != RELKIND_FOREIGN_TABLE ||
		!get_rel_relispartition(asked->relid))
		return true;
	foreach (cell, get_partition_ancestors(asked->relid))
	{
		if (check_enable_rls(lfirst_oid(cell), asked->checkAsUser, true) != RLS_ENABLED ||
			!catalog_is_managed_shard(asked->relid))
			continue;
		if (raises)
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("permission denied for foreign table %s",
						   get_rel_name(asked->relid)),
					errdetail("It is a shard of table \"%s\", which has row security.",
							  get_rel_name(lfirst_oid(cell))),
					errhint("Use the table itself."));
		return false;
	}
	return true;
}

static bool
on_check(COMPAT_CHECK_PARAMETERS)
{
	ListCell *cell;

	foreach (cell, privileges)
		if (!may_use(lfirst(cell), raises))
			return false;
	return next_check_hook == NULL || next_check_hook(COMPAT_CHECK_ARGUMENTS);
}

void
shard_access_init(void)
{
	next_check_hook = ExecutorCheckPerms_hook;
	ExecutorCheckPerms_hook = on_check;
}
