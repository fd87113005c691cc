/*
 * add_worker.c
 *	  join_opt.add_worker(): from a connection string to a connected worker.
 *
 * This is in C, as statements in SQL would show the password to logs and error contexts.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "libpq-fe.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"

#include "admin/conceal.h"
#include "admin/ddl.h"
#include "admin/members.h"
#include "catalog/workers.h"
#include "remote/link.h"
#include "remote/session.h"
#include "base/subtransaction.h"

#define IS_INSTALLED_SQL "SELECT true FROM pg_extension WHERE extname = 'join_opt'"
#define IS_SUPERUSER_SQL                                                                 \
	"SELECT true WHERE current_setting('is_superuser')::bool "                           \
	"AND NOT pg_is_in_recovery()"
#define CANNOT_PREPARE_SQL "SELECT current_setting('max_prepared_transactions') = '0'"
#define IS_AVAILABLE_SQL                                                                 \
	"SELECT true FROM pg_available_extensions WHERE name = 'join_opt'"

PG_FUNCTION_INFO_V1(join_opt_add_worker);

static List *
with_option(List *options, const char *name, const char *value)
{
	if (link_option(options, name) != NULL)
		return options;
	return lappend(options,
				   makeDefElem(pstrdup(name), (Node *) makeString(pstrdup(value)), -1));
}

/*
 * A wrong separator, or a URI's password with a bare @ or / in it, leaves the password
 * in another option.  libpq's errors would quote that, and every role can read it.
 */
static bool
may_hold_password(const char *string, const PQconninfoOption *option)
{
	const char *at = strchr(option->val, '@');

	if (strstr(asc_tolower(option->val, strlen(option->val)), "password=") != NULL)
		return true;
	return strstr(string, "://") != NULL && strcmp(option->keyword, "user") != 0 &&
		   at != NULL && strstr(string, at) != NULL;
}

static void
parse_options(const char *string, CreateForeignServerStmt *server,
			  CreateUserMappingStmt *mapping)
{
	/* We do not ask for libpq's complaint, as it may quote the password. */
	PQconninfoOption *options = PQconninfoParse(string, NULL);
	bool is_garbled = false;

	for (PQconninfoOption *option = options; option && option->keyword; option++)
	{
		bool is_personal =
			strcmp(option->keyword, "user") == 0 || option->dispchar[0] == '*';
		List **list = is_personal ? &mapping->options : &server->options;

		if (option->val == NULL)
			continue;
		is_garbled |= option->dispchar[0] != '*' && may_hold_password(string, option);
		*list = with_option(*list, option->keyword, option->val);
	}
	PQconninfoFree(options);

	/* The error omits the server's name too, in case the arguments were swapped. */
	if (server->options == NIL || is_garbled)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid connection string for the worker"),
				errhint("Write it like \"host=10.0.0.1 port=5432 user=postgres\" or "
						"\"postgresql://postgres@10.0.0.1:5432/shop\".  In a URI's "
						"password, write @ as %%40 and / as %%2F."));

	/* libpq's default user and database would be named after the server's account. */
	if (link_option(server->options, "service") == NULL)
	{
		server->options =
			with_option(server->options, "dbname", get_database_name(MyDatabaseId));
		mapping->options =
			with_option(mapping->options, "user", GetUserNameFromId(GetUserId(), false));
	}

	/* These options speed up the commit, and the statements that run the stock way. */
	server->options = with_option(server->options, "async_capable", "true");
	server->options = with_option(server->options, "parallel_commit", "true");
	server->options = with_option(server->options, "fetch_size", "10000");
	server->options = with_option(server->options, "batch_size", "1000");
}

/* An existing server is kept if it has these options, so that a script can run twice. */
static Oid
create_server(CreateForeignServerStmt *statement)
{
	ForeignServer *existing = GetForeignServerByName(statement->servername, true);
	ListCell *cell;

	if (existing == NULL)
		return CreateForeignServer(statement).objectId;
	foreach (cell, statement->options)
	{
		char *value = link_option(existing->options, lfirst_node(DefElem, cell)->defname);

		if (value == NULL || strcmp(value, defGetString(lfirst(cell))) != 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("server \"%s\" already exists, with other options",
						   statement->servername),
					errhint("Choose another name, or use ALTER SERVER and "
							"join_opt.connect_workers()."));
	}
	return existing->serverid;
}

static bool
holds(Session *session, const char *sql)
{
	session_send(session, sql, NULL);
	return session_finish(session) != NULL;
}

/* Whether a server leads to the database in which an advisory lock is held. */
typedef struct LockProbe
{
	Oid server;
	int64 key;
	bool is_held;
} LockProbe;

static void
probe_lock(void *argument)
{
	LockProbe *probe = argument;

	probe->is_held = holds(
		session_open(probe->server),
		psprintf("SELECT true WHERE NOT pg_try_advisory_xact_lock('" INT64_FORMAT "')",
				 probe->key));
}

/*
 * Two connections to one database would wait for each other's locks forever.  Addresses
 * do not tell, so the new worker takes a lock, and the others look for it.
 */
static void
require_own_database(Session *session, const char *name)
{
	int64 key;
	ListCell *cell;

	secret_random(&key, sizeof(key));
	(void) holds(session,
				 psprintf("SELECT pg_advisory_xact_lock('" INT64_FORMAT "')", key));
	if (!DatumGetBool(
			DirectFunctionCall1(pg_try_advisory_xact_lock_int8, Int64GetDatum(key))))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("worker \"%s\" would be the coordinator's own database", name),
				errhint("Give the address of another server, or another dbname."));

	foreach (cell, members_list(NULL))
	{
		Member *other = lfirst(cell);
		LockProbe probe = {other->worker.server, key};

		if (!catalog_is_worker(probe.server) || strcmp(other->name, name) == 0)
			continue;

		/* A worker that is down must not keep another from being added. */
		(void) subtransaction_try(probe_lock, &probe);
		if (probe.is_held)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("worker \"%s\" would be the same database as worker \"%s\"",
						   name, other->name),
					errhint("Give the address of another server, or another dbname."));
	}
}

static char *
connect_server(const char *name, Oid server)
{
	Session *session = session_open(server);

	require_own_database(session, name);
	if (!holds(session, IS_INSTALLED_SQL) && holds(session, IS_SUPERUSER_SQL) &&
		holds(session, IS_AVAILABLE_SQL))
		(void) holds(session, "CREATE EXTENSION join_opt");
	if (holds(session, CANNOT_PREPARE_SQL))
		ereport(
			NOTICE, errmsg("worker \"%s\" has no prepared transactions", name),
			errdetail(
				"A transaction that writes to its distributed tables and to another server will be refused."),
			errhint(
				"Set max_prepared_transactions to max_connections there, and restart it."));
	(void) holds(session, "COMMIT");

	return linitial(admin_query(psprintf(
		"SELECT status FROM join_opt.connect_workers(ARRAY[%s]) WHERE server = %s",
		quote_literal_cstr(name), quote_literal_cstr(name))));
}

/* add_worker(name text, connection_string text) returns text */
Datum
join_opt_add_worker(PG_FUNCTION_ARGS)
{
	CreateForeignServerStmt *server = makeNode(CreateForeignServerStmt);
	CreateUserMappingStmt *mapping = makeNode(CreateUserMappingStmt);
	Oid id;

	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be superuser to add a worker"), errhidestmt(true),
				errhidecontext(true));
	admin_conceal_statement();
	PreventCommandIfReadOnly("join_opt.add_worker()");
	catalog_lock_workers();
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a worker needs a name and a connection string"));
	server->servername =
		TextDatumGetCString(DirectFunctionCall1(btrim1, PG_GETARG_DATUM(0)));
	if (server->servername[0] == '\0' || strlen(server->servername) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("a worker's name must have 1 to %d bytes", NAMEDATALEN - 1));
	parse_options(TextDatumGetCString(DirectFunctionCall1(btrim1, PG_GETARG_DATUM(1))),
				  server, mapping);

	if (!OidIsValid(get_foreign_data_wrapper_oid("postgres_fdw", true)))
		admin_execute("CREATE EXTENSION postgres_fdw SCHEMA %s",
					  quote_identifier(get_namespace_name(
						  RangeVarGetCreationNamespace(makeRangeVar(NULL, "any", -1)))));
	server->fdwname = "postgres_fdw";
	id = create_server(server);
	CommandCounterIncrement();

	mapping->user = makeNode(RoleSpec);
	mapping->user->roletype = ROLESPEC_CURRENT_USER;
	mapping->servername = server->servername;
	mapping->if_not_exists = true;
	(void) CreateUserMapping(mapping);
	CommandCounterIncrement();

	PG_RETURN_TEXT_P(cstring_to_text(connect_server(server->servername, id)));
}
