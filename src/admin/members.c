/*
 * members.c
 *	  Lists and reaches servers for the set-up functions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"
#include "utils/varlena.h"

#include "admin/ddl.h"
#include "admin/members.h"
#include "catalog/workers.h"
#include "remote/handshake.h"
#include "remote/link.h"
#include "base/subtransaction.h"

static Member *
find_exactly(List *members, const char *name)
{
	ListCell *cell;

	foreach (cell, members)
		if (strcmp(((Member *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

Member *
members_find(List *members, const char *name)
{
	Member *member = find_exactly(members, name);
	List *identifiers;

	if (member == NULL && SplitIdentifierString(pstrdup(name), ',', &identifiers) &&
		list_length(identifiers) == 1)
		member = find_exactly(members, linitial(identifiers));
	if (member == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("there is no postgres_fdw server \"%s\"", name),
				errhint("The servers are listed in pg_foreign_server."));
	return member;
}

static void
choose(List *members, ArrayType *names)
{
	ArrayIterator iterator = array_create_iterator(names, 0, NULL);
	Datum name;
	bool isnull;

	while (array_iterate(iterator, &name, &isnull))
	{
		Member *member;

		if (isnull)
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("a server name cannot be NULL"));
		member = members_find(members, TextDatumGetCString(name));
		member->chosen = member->named = true;
	}
}

List *
members_list(ArrayType *names)
{
	List *servers = admin_query("SELECT srvname FROM pg_foreign_server ORDER BY 1");
	List *members = NIL;
	ListCell *cell;

	foreach (cell, servers)
	{
		Member *member = palloc0(sizeof(Member));
		ForeignServer *link;

		member->name = lfirst(cell);
		member->worker.server = get_foreign_server_oid(member->name, false);
		if (!control_is_postgres_fdw(member->worker.server))
			continue;
		link = link_find(link_name(member->worker.server, LINK_OF_COORDINATOR));
		member->chosen = names == NULL;
		member->connected = link != NULL && catalog_is_worker(member->worker.server);
		member->peer_address = link ? link_option(link->options, "peer_address") : NULL;
		members = lappend(members, member);
	}
	if (names != NULL)
		choose(members, names);
	return members;
}

static char *
doorway_name(const Member *member)
{
	return psprintf("doorway_%u", member->worker.server);
}

static void
greet(void *argument)
{
	Member *member = argument;
	Call *call = control_new_call(&member->worker, REQUEST_HELLO, NULL);
	Statement question = {&member->worker, "SELECT current_setting('is_superuser')"};
	Hello self;

	handshake_confirm(list_make1(&member->worker));
	member->problem = handshake_facts(&member->worker)->problem;
	member->is_plain = member->problem != NULL;
	if (member->is_plain)
		return;
	control_call(list_make1(call));
	round_run(list_make1(&question));
	member->hello = call->reply.hello;
	handshake_describe_self(&self);

	/*
	 * A server that leads back here would wait forever for this transaction's locks, if
	 * it were asked to store links.
	 */
	member->is_self = strcmp(member->hello.identity, self.identity) == 0;
	if (member->is_self)
		member->problem = "is the coordinator's own database";
	else if (member->hello.is_standby)
		member->problem = "is a standby";
	else if (strcmp(text_to_cstring(question.result), "on") != 0)
		member->problem = "has your user mapped to one that may not set up links";
}

/* One server that is down, or has no user mapping, must not stop the others. */
static void
try_to_greet(Member *member)
{
	ErrorData *error = subtransaction_try(greet, member);

	member->is_reached = error == NULL;
	if (error != NULL)
		member->problem = psprintf("cannot be reached (%s)", error->message);
}

static Member *
find_speaker(List *members, Member *member)
{
	ListCell *cell;

	foreach (cell, members)
	{
		Member *other = lfirst(cell);

		if (other->speaker == other &&
			strcmp(other->hello.identity, member->hello.identity) == 0)
			return other;
	}
	return member;
}

void
members_reach(List *members, bool also_chosen)
{
	ListCell *cell;

	foreach (cell, members)
	{
		Member *member = lfirst(cell);

		if (!member->connected && !(also_chosen && member->chosen))
			continue;

		/* Without this check, any role that may create a server could get it taken in. */
		if (!member->named && !catalog_is_worker(member->worker.server) &&
			!superuser_arg(GetForeignServer(member->worker.server)->owner))
		{
			member->problem = "belongs to a role that is no superuser, and was not named";
			continue;
		}

		/* The control channel needs a foreign table, and the server may have none yet. */
		admin_execute("CREATE FOREIGN TABLE join_opt.%s () SERVER %s",
					  doorway_name(member), quote_identifier(member->name));
		member->worker.table =
			get_relname_relid(doorway_name(member), get_namespace_oid("join_opt", false));
		try_to_greet(member);
		if (member->problem == NULL)
			member->speaker = find_speaker(members, member);
	}
}

void
members_release(List *members)
{
	ListCell *cell;

	foreach (cell, members)
		if (OidIsValid(((Member *) lfirst(cell))->worker.table))
			admin_execute("DROP FOREIGN TABLE join_opt.%s", doorway_name(lfirst(cell)));
}
