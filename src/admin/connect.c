/*
 * connect.c
 *	  join_opt.connect_workers() and join_opt.disconnect_workers().
 *
 * Both work over the control channel, so they commit or roll back with the caller's
 * transaction.  Workers are served one after another: two servers may lead to the same
 * database, where two open transactions would wait for each other forever.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "libpq-fe.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"

#include "admin/conceal.h"
#include "admin/ddl.h"
#include "admin/links.h"
#include "admin/members.h"
#include "admin/preload.h"
#include "catalog/workers.h"
#include "remote/link.h"

PG_FUNCTION_INFO_V1(join_opt_connect_workers);
PG_FUNCTION_INFO_V1(join_opt_disconnect_workers);

static void
check_address(const char *server, const char *address)
{
	/* libpq's complaint is left out, as it may quote a password. */
	PQconninfoOption *options = PQconninfoParse(address, NULL);
	const char *detail =
		options ? NULL : "It is not a list of libpq's keywords and values.";

	for (PQconninfoOption *option = options; option && option->keyword; option++)
		if (option->val != NULL &&
			(strcmp(option->keyword, "user") == 0 || option->dispchar[0] == '*'))
			detail = "An address holds no user or password.";
	if (strstr(address, "://") != NULL)
		detail = "A URI cannot be combined with the server's own options.";
	PQconninfoFree(options);
	if (detail != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid address for server \"%s\"", server),
				errdetail_internal("%s", detail),
				errhint("Write it like \"host=10.0.0.1 port=5432\"."));
}

static void
apply_addresses(List *members, Jsonb *addresses)
{
	JsonbIterator *iterator = JsonbIteratorInit(&addresses->root);
	JsonbValue item;
	bool valid = JsonbIteratorNext(&iterator, &item, true) == WJB_BEGIN_OBJECT;

	/* An address must hold no password, but it may have been given one. */
	if (!valid || JB_ROOT_COUNT(addresses) > 0)
		admin_conceal_statement();
	while (valid && JsonbIteratorNext(&iterator, &item, true) == WJB_KEY)
	{
		Member *member =
			members_find(members, pnstrdup(item.val.string.val, item.val.string.len));

		JsonbIteratorNext(&iterator, &item, true);
		valid = item.type == jbvString || item.type == jbvNull;
		member->peer_address = NULL;
		if (item.type != jbvString)
			continue;
		member->peer_address = pnstrdup(item.val.string.val, item.val.string.len);
		check_address(member->name, member->peer_address);
	}
	if (!valid)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("addresses must be an object that maps servers to strings"),
				errhint("For example: {\"w1\": \"host=10.0.0.1 port=5432\"}."));
}

static Reply *
ask(const Member *member, RequestKind kind, List *links)
{
	Call *call = control_new_call(&member->worker, kind, NULL);

	call->request.links = links;
	control_call(list_make1(call));
	return &call->reply;
}

/* A later keyword of a connection string overrides an earlier one. */
static char *
address_of(const Member *member, bool for_peers)
{
	StringInfoData address;

	initStringInfo(&address);

	/* libpq would take the user's name for the database, and a link has another user. */
	link_append_keyword(&address, "dbname", member->hello.database);
	appendStringInfo(&address, " %s", link_address(member->worker.server));
	if (for_peers && member->peer_address != NULL)
		appendStringInfo(&address, " hostaddr='' %s", member->peer_address);
	return address.data;
}

/* Gives a worker the way to each member that stays, and takes the others'. */
static void
send_links(const Member *receiver, List *members, List *leaving)
{
	List *links = NIL;
	ListCell *cell;

	foreach (cell, members)
	{
		Member *peer = lfirst(cell);
		Link *link = palloc0(sizeof(Link));

		link->name = link_name(peer->worker.server, LINK_OF_PEER);
		if (!list_member_ptr(leaving, peer))
		{
			if (peer->speaker == NULL || peer->speaker->role == NULL)
				continue;
			link->address = address_of(peer, true);
			link->role = peer->speaker->role;
			link->password = secret_seal(&receiver->hello.sealing_key,
										 &peer->speaker->password, sizeof(Secret));
		}
		links = lappend(links, link);
	}
	ask(receiver, REQUEST_LINK, links);
}

static void
add_result(FunctionCallInfo fcinfo, const Member *member, const char *status)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Datum values[] = {CStringGetTextDatum(member->name), CStringGetTextDatum(status)};
	bool nulls[] = {false, false};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static List *
begin_call(FunctionCallInfo fcinfo, const char *action)
{
	admin_require_superuser(action);
	catalog_lock_workers();
	InitMaterializedSRF(fcinfo, 0);
	return members_list(PG_ARGISNULL(0) ? NULL : PG_GETARG_ARRAYTYPE_P(0));
}

static char *
describe(const Member *member)
{
	if (member->speaker != NULL)
		return "connected";
	if (!member->is_reached || !catalog_is_worker(member->worker.server))
		return psprintf("skipped: it %s", member->problem);
	return psprintf("%s: it %s", member->is_plain ? "plain worker" : "rows are relayed",
					member->problem);
}

/* connect_workers(servers text[], addresses jsonb) returns table (server, status) */
Datum
join_opt_connect_workers(PG_FUNCTION_ARGS)
{
	List *members = begin_call(fcinfo, "connect workers");
	bool any = false;
	ListCell *cell;

	if (!PG_ARGISNULL(1))
		apply_addresses(members, PG_GETARG_JSONB_P(1));
	members_reach(members, true);

	foreach (cell, members)
	{
		Member *member = lfirst(cell);

		if (member->named && !member->is_reached)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot connect server \"%s\"", member->name),
					errdetail("The server %s.", member->problem),
					errhint("Check its address, your user mapping and its pg_hba.conf."));
		if (member->speaker == member)
		{
			Reply *reply = ask(member, REQUEST_ADMIT, NIL);

			member->role = reply->role;
			member->password = reply->password;
		}
	}

	foreach (cell, members)
	{
		Member *member = lfirst(cell);

		if (member->speaker == member)
			send_links(member, members, NIL);
		if (member->speaker != NULL)
			links_store(
				&(StoredLink){link_name(member->worker.server, LINK_OF_COORDINATOR),
							  address_of(member, false), member->peer_address,
							  member->speaker->role, member->speaker->password});
		if (member->named ||
			(member->is_reached && !member->is_plain && !member->is_self))
			catalog_add_worker(member->name);
		if (member->speaker != NULL || member->problem != NULL)
			add_result(fcinfo, member, describe(member));
		any |= member->is_reached && catalog_is_worker(member->worker.server);
	}
	members_release(members);

	if (!any)
		ereport(
			WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("no worker was connected"),
			errhint(
				"Create a postgres_fdw server for each worker, run CREATE EXTENSION "
				"join_opt on it, and call this function again.  Name a server to take it in "
				"without the extension."));
	preload_add();
	return (Datum) 0;
}

static bool
is_spoken_for_by_those_who_stay(const Member *speaker, List *members)
{
	ListCell *cell;

	foreach (cell, members)
	{
		Member *member = lfirst(cell);

		if (member->speaker == speaker && !member->chosen)
			return true;
	}
	return false;
}

/* disconnect_workers(servers text[]) returns table (server, status) */
Datum
join_opt_disconnect_workers(PG_FUNCTION_ARGS)
{
	List *members = begin_call(fcinfo, "disconnect workers");
	List *leaving = NIL;
	bool any_stays = false;
	ListCell *cell;

	members_reach(members, false);
	foreach (cell, members)
		if (((Member *) lfirst(cell))->chosen && ((Member *) lfirst(cell))->connected)
			leaving = lappend(leaving, lfirst(cell));

	foreach (cell, members)
	{
		Member *member = lfirst(cell);

		if (member->speaker == member && is_spoken_for_by_those_who_stay(member, members))
			send_links(member, leaving, leaving);
		else if (member->speaker == member)
			ask(member, REQUEST_DISMISS, NIL);

		if (!member->chosen)
		{
			any_stays |= catalog_is_worker(member->worker.server);
			continue;
		}
		links_drop(link_name(member->worker.server, LINK_OF_COORDINATOR));
		member->connected |= catalog_is_worker(member->worker.server);
		catalog_remove_worker(member->name);
		if (!member->connected)
			add_result(fcinfo, member, "not connected");
		else if (member->problem != NULL)
			add_result(fcinfo, member,
					   psprintf("disconnected here only: it %s", member->problem));
		else
			add_result(fcinfo, member, "disconnected");
	}
	members_release(members);

	/* With the last worker go the links of servers that were dropped or moved. */
	if (!any_stays)
	{
		foreach (cell, links_list(LINK_WORKER_PREFIX))
			links_drop(lfirst(cell));
		preload_remove(false);
	}
	return (Datum) 0;
}
