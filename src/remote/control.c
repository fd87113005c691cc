/*
 * control.c
 *	  The control channel: the protocol's requests and replies, sent in rounds.
 *
 * All of a round's requests to one worker are the binary parameters of one statement,
 * which calls join_opt.answer() for each and returns a row for each reply.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "remote/control.h"
#include "remote/handshake.h"

/* A round's calls to one worker. */
typedef struct Bundle
{
	Statement statement;
	List *calls;
	int nreplies;
	int64 bytes;
} Bundle;

bool
control_is_postgres_fdw_handler(Oid handler)
{
	HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(handler));
	bool isnull;
	bool is_it;

	if (!HeapTupleIsValid(function))
		return false;
	is_it = ((Form_pg_proc) GETSTRUCT(function))->prorettype == FDW_HANDLEROID &&
			strcmp(TextDatumGetCString(
					   SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &isnull)),
				   "postgres_fdw_handler") == 0;
	ReleaseSysCache(function);
	return is_it;
}

bool
control_is_postgres_fdw(Oid server)
{
	return control_is_postgres_fdw_handler(
		GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwhandler);
}

Worker
control_worker_of_scan(const ForeignScanState *scan)
{
	const ForeignScan *plan = (ForeignScan *) scan->ss.ps.plan;

	/* Any of the scan's tables leads to the server. */
	foreach_member (relation, plan->fs_relids)
	{
		RangeTblEntry *rte = exec_rt_fetch(relation, scan->ss.ps.state);

		if (rte->rtekind == RTE_RELATION)
			return (Worker){plan->fs_server, compat_foreign_scan_user(plan, rte),
							rte->relid};
	}
	elog(ERROR, "a foreign scan has no table");
}

Call *
control_new_call(const Worker *worker, RequestKind kind, void *owner)
{
	Call *call = palloc0(sizeof(Call));

	call->worker = worker;
	call->request.kind = kind;
	call->owner = owner;
	return call;
}

static List *
add_to_bundle(List *bundles, Call *call)
{
	Bundle *bundle;
	ListCell *cell;

	foreach (cell, bundles)
	{
		bundle = lfirst(cell);
		if (worker_is_same(bundle->statement.worker, call->worker))
		{
			bundle->calls = lappend(bundle->calls, call);
			return bundles;
		}
	}
	bundle = palloc(sizeof(Bundle));
	*bundle = (Bundle){.statement.worker = call->worker, .calls = list_make1(call)};
	return lappend(bundles, bundle);
}

static void
receive_reply(void *owner, const Bytes *values)
{
	Bundle *bundle = owner;
	int size = values[0].size;
	Call *call;

	wire_require(values[0].data != NULL && bundle->nreplies < list_length(bundle->calls));
	call = list_nth(bundle->calls, bundle->nreplies++);

	/* The reply points into its bytes, which must therefore outlast the row. */
	reply_unpack((Bytes){memcpy(palloc(size), values[0].data, size), size}, &call->reply);
	wire_require(call->reply.kind == call->request.kind);
	bundle->bytes += size;
}

static Statement *
write_statement(Bundle *bundle)
{
	const Worker *worker = bundle->statement.worker;
	List *requests = NIL;
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT join_opt.answer(request) FROM (VALUES ");
	foreach (cell, bundle->calls)
	{
		Bytes packed = request_pack(&((Call *) lfirst(cell))->request);

		appendStringInfo(&sql, "%s($%d)", requests != NIL ? ", " : "",
						 list_length(requests) + 1);
		requests = lappend(requests, cstring_to_text_with_len(packed.data, packed.size));
		bundle->bytes += packed.size;
		pfree(unconstify(char *, packed.data));
	}
	appendStringInfoString(&sql, ") requests(request)");

	bundle->statement = (Statement){.worker = worker,
									.sql = sql.data,
									.form = FORM_BINARY,
									.arguments = requests,
									.receive = receive_reply,
									.owner = bundle,
									.ncolumns = 1};
	return &bundle->statement;
}

/*
 * Whoever chose these workers has confirmed them in this transaction, so as a rule this
 * asks nothing.  It does if the session has forgotten them since.
 */
static void
require_extension(List *workers)
{
	ListCell *cell;

	handshake_confirm(workers);
	foreach (cell, workers)
	{
		const char *problem = handshake_facts(lfirst(cell))->problem;

		if (problem != NULL)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("server \"%s\" has changed while it was in use",
						   worker_name(lfirst(cell))),
					errdetail("It %s.", problem), errhint("Run the statement again."));
	}
}

int64
control_call_beside(List *calls, List *others)
{
	List *bundles = NIL;
	List *statements = NIL;
	int64 bytes = 0;
	ListCell *cell;

	foreach (cell, calls)
		bundles = add_to_bundle(bundles, lfirst(cell));
	foreach (cell, bundles)
		statements = lappend(statements, write_statement(lfirst(cell)));
	require_extension(round_workers(statements));
	round_run(list_concat(statements, others));

	foreach (cell, bundles)
	{
		Bundle *bundle = lfirst(cell);

		wire_require(bundle->nreplies == list_length(bundle->calls));
		list_free_deep(bundle->statement.arguments);
		bytes += bundle->bytes;
	}
	return bytes;
}

int64
control_call(List *calls)
{
	return control_call_beside(calls, NIL);
}
