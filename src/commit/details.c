/*
 * details.c
 *	  Decides who may see the values in a worker's error, and takes them out for the
 * others.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "commit/details.h"
#include "remote/worker.h"

static bool
may_read_whole(Oid table, Oid user)
{
	return pg_class_aclcheck(table, user, ACL_SELECT) == ACLCHECK_OK &&
		   check_enable_rls(table, user, true) != RLS_ENABLED;
}

static bool
may_read_shard(Oid shard, Oid user)
{
	ListCell *cell;

	if (may_read_whole(shard, user))
		return true;
	foreach (cell, get_rel_relispartition(shard) ? get_partition_ancestors(shard) : NIL)
		if (may_read_whole(lfirst_oid(cell), user))
			return true;
	return false;
}

/*
 * A view connects as its owner, and our own functions act for their caller as a
 * superuser.
 */
bool
details_are_allowed(const Worker *worker)
{
	return may_read_shard(worker->table, GetUserId()) &&
		   (worker_user(worker) == GetUserId() ||
			may_read_shard(worker->table, worker->user));
}

/* postgres_fdw reports the result as it is, so it has to be changed in place. */
void
details_withhold(PGresult *result)
{
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);

	if (state != NULL && detail != NULL && strncmp(state, "23", 2) == 0)
		strlcpy(detail, "The values are hidden.", strlen(detail) + 1);
}
