/*
 * helpers.c
 *	  What the set-up functions that are written in SQL cannot do in SQL.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/xid8.h"

#include "admin/ddl.h"
#include "admin/members.h"
#include "admin/preload.h"
#include "base/instance.h"
#include "catalog/commits.h"
#include "remote/link.h"
#include "remote/session.h"

PG_FUNCTION_INFO_V1(join_opt_require_superuser);
PG_FUNCTION_INFO_V1(join_opt_raise);
PG_FUNCTION_INFO_V1(join_opt_connect);
PG_FUNCTION_INFO_V1(join_opt_connect_as);
PG_FUNCTION_INFO_V1(join_opt_on_servers);
PG_FUNCTION_INFO_V1(join_opt_find_server);
PG_FUNCTION_INFO_V1(join_opt_link_name);
PG_FUNCTION_INFO_V1(join_opt_is_preloaded);
PG_FUNCTION_INFO_V1(join_opt_instance_id);
PG_FUNCTION_INFO_V1(join_opt_commit_prefix);
PG_FUNCTION_INFO_V1(join_opt_lasting_transaction_id);

/* _require_superuser(action text) returns void */
Datum
join_opt_require_superuser(PG_FUNCTION_ARGS)
{
	admin_require_superuser(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	PG_RETURN_VOID();
}

/* _raise(code text, message text, hint text, detail text) returns void */
Datum
join_opt_raise(PG_FUNCTION_ARGS)
{
	char *parts[4];

	for (int i = 0; i < (int) lengthof(parts); i++)
		parts[i] = PG_ARGISNULL(i) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(i));
	if (parts[0] == NULL || strlen(parts[0]) != 5 || parts[1] == NULL)
		elog(ERROR, "an error needs an SQLSTATE and a message");

	/* Whoever catches the error restores the stack. */
	error_context_stack = NULL;
	ereport(ERROR,
			errcode(MAKE_SQLSTATE(parts[0][0], parts[0][1], parts[0][2], parts[0][3],
								  parts[0][4])),
			errmsg_internal("%s", parts[1]), parts[2] ? errhint("%s", parts[2]) : 0,
			parts[3] ? errdetail_internal("%s", parts[3]) : 0);
}

static Oid
server_named(Datum name)
{
	return get_foreign_server_oid(TextDatumGetCString(name), false);
}

/* _connect(server text) returns void */
Datum
join_opt_connect(PG_FUNCTION_ARGS)
{
	admin_require_superuser("open a set-up connection");
	(void) session_open(server_named(PG_GETARG_DATUM(0)));
	PG_RETURN_VOID();
}

/* _connect_as(server text, role oid, silence_limit_ms integer) returns void */
Datum
join_opt_connect_as(PG_FUNCTION_ARGS)
{
	admin_require_superuser("open a set-up connection");
	(void) session_open_as(server_named(PG_GETARG_DATUM(0)), PG_GETARG_OID(1),
						   PG_GETARG_INT32(2));
	PG_RETURN_VOID();
}

static int
read_texts(ArrayType *array, Datum **values)
{
	int count;

	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, values, NULL, &count);
	return count;
}

/* _on_servers(servers text[], statements text[]) returns text[]; all run at once */
Datum
join_opt_on_servers(PG_FUNCTION_ARGS)
{
	ArrayBuildState *results = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	Datum *servers;
	Datum *statements;
	int count = read_texts(PG_GETARG_ARRAYTYPE_P(0), &servers);

	admin_require_superuser("use a set-up connection");
	if (read_texts(PG_GETARG_ARRAYTYPE_P(1), &statements) != count)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				errmsg("each server needs one statement"));
	for (int i = 0; i < count; i++)
		session_send(session_of(server_named(servers[i])),
					 TextDatumGetCString(statements[i]), NULL);
	for (int i = 0; i < count; i++)
	{
		char *value = session_finish(session_of(server_named(servers[i])));

		accumArrayResult(results, value ? CStringGetTextDatum(value) : (Datum) 0,
						 value == NULL, TEXTOID, CurrentMemoryContext);
	}
	return makeArrayResult(results, CurrentMemoryContext);
}

/* _find_server(name text) returns text: the postgres_fdw server that a user means */
Datum
join_opt_find_server(PG_FUNCTION_ARGS)
{
	Member *member =
		members_find(members_list(NULL), text_to_cstring(PG_GETARG_TEXT_PP(0)));

	PG_RETURN_TEXT_P(cstring_to_text(member->name));
}

/* _link_name(server oid, of_peer boolean) returns text */
Datum
join_opt_link_name(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(link_name(
		PG_GETARG_OID(0), PG_GETARG_BOOL(1) ? LINK_OF_PEER : LINK_OF_COORDINATOR)));
}

/* _is_preloaded() returns boolean */
Datum
join_opt_is_preloaded(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(preload_is_set());
}

/* _instance_id() returns text */
Datum
join_opt_instance_id(PG_FUNCTION_ARGS)
{
	admin_require_superuser("identify this coordinator");
	PG_RETURN_TEXT_P(cstring_to_text(instance_id()));
}

/* _commit_prefix() returns text */
Datum
join_opt_commit_prefix(PG_FUNCTION_ARGS)
{
	char *prefix;

	admin_require_superuser("identify this coordinator");
	prefix = catalog_commit_prefix();
	if (prefix == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(prefix));
}

/*
 * _lasting_transaction_id() returns xid8: that of the current subtransaction, which must
 * have written something.  Flushing its WAL keeps the ID from being reused after a crash.
 */
Datum
join_opt_lasting_transaction_id(PG_FUNCTION_ARGS)
{
	FullTransactionId id = GetCurrentFullTransactionId();

	XLogFlush(XactLastRecEnd);
	PG_RETURN_FULLTRANSACTIONID(id);
}
