/*
 * own_writes.c
 *	  Finds the connection through which the transaction has written to a table.
 */
#include "postgres.h"

#include "catalog/pg_user_mapping.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/settings.h"
#include "catalog/keys.h"
#include "catalog/tables.h"
#include "commit/own_writes.h"
#include "commit/participants.h"
#include "remote/borrow.h"
#include "remote/worker.h"

/*
 * Unlike GetUserMapping(), this raises no error for a server that the user cannot reach.
 */
static bool
is_used_by(const Participant *writer, Oid user)
{
	Oid own;

	user = OidIsValid(user) ? user : GetUserId();
	if (user == writer->user)
		return true;
	own = GetSysCacheOid2(USERMAPPINGUSERSERVER, Anum_pg_user_mapping_oid,
						  ObjectIdGetDatum(user), ObjectIdGetDatum(writer->server));
	if (!OidIsValid(own))
		own = GetSysCacheOid2(USERMAPPINGUSERSERVER, Anum_pg_user_mapping_oid,
							  ObjectIdGetDatum(InvalidOid),
							  ObjectIdGetDatum(writer->server));
	return own == writer->mapping;
}

static bool
wrote_to(const Participant *writer, Oid table)
{
	Oid tree = catalog_tree_of(table);
	ListCell *cell;

	foreach (cell, writer->tables)
		if (catalog_tree_of(lfirst_oid(cell)) == tree &&
			(join_opt_settings.enabled || catalog_is_managed_shard(lfirst_oid(cell))))
			return true;
	return keys_lead_to(writer->tables, table);
}

bool
own_writes_elsewhere(const Worker *worker)
{
	ListCell *cell;

	foreach (cell, participants_that_wrote())
		if (((Participant *) lfirst(cell))->server == worker->server &&
			!is_used_by(lfirst(cell), worker->user))
			return true;
	return false;
}

bool
own_writes_are_hidden(Oid table, Oid user)
{
	ListCell *cell;

	foreach (cell, participants_that_wrote())
		if (!is_used_by(lfirst(cell), user) && wrote_to(lfirst(cell), table))
			return true;
	return false;
}

static void
refuse(const Worker *worker)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg(
			"cannot use \"%s\" as this role after the transaction has written to it as another",
			get_rel_name(catalog_tree_of(worker->table))),
		errdetail(
			"Each user mapping has its own transaction on server \"%s\", and the statement would miss rows.",
			worker_name(worker)),
		errhint("Commit first, or let the roles share a user mapping FOR PUBLIC."));
}

/* Connecting proves that the reader's own mapping lets it in. */
static bool
is_same_remote_user(const Worker *reader, const Participant *writer)
{
	const PGconn *own = borrow_connection(reader);

	return writer->conn != NULL && strcmp(PQuser(own), PQuser(writer->conn)) == 0;
}

Oid
own_writes_reader(const Worker *worker, List *tables)
{
	const Participant *found = NULL;
	ListCell *cell;
	ListCell *table;

	if (!own_writes_elsewhere(worker))
		return worker->user;
	foreach (cell, participants_that_wrote())
		foreach (table,
				 ((Participant *) lfirst(cell))->server == worker->server ? tables : NIL)
			if (lfirst(cell) != found && wrote_to(lfirst(cell), lfirst_oid(table)))
			{
				if (found != NULL)
					refuse(worker);
				found = lfirst(cell);
			}
	if (found == NULL || is_used_by(found, worker->user))
		return worker->user;

	/* A shard that was made by hand may show each remote user other rows. */
	foreach (table, tables)
		if (!catalog_is_managed_shard(lfirst_oid(table)) &&
			!is_same_remote_user(worker, found))
			refuse(worker);
	return found->user;
}

void
own_writes_require_seen(const Worker *worker)
{
	if (own_writes_reader(worker, list_make1_oid(worker->table)) != worker->user)
		refuse(worker);
}
