/*
 * control.c
 *	  The control channel: the protocol's requests and replies, sent in rounds.
 *
 * All of a round's requests to one worker are the binary parameters of one statement,
 * which calls join_opt.answer() for each and returns a row for each reply.
 *
 * Nobody asks a worker beforehand whether it is still as the session knows it.  The
 * statement has that as its condition, so a worker that has changed returns no rows, and
 * one without the extension raises an error.  Only then is the handshake made again.
 *
 * That error aborts the remote transaction.  Nothing is lost if the statement was the
 * first in it, since we can start another.  If the user's own statements came first, we
 * cannot take the risk, and do ask beforehand, once in that transaction.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "utils/builtins.h"

#include "base/compat.h"
#include "remote/borrow.h"
#include "remote/control.h"
#include "remote/handshake.h"

/* A round's calls to one worker. */
typedef struct Bundle
{
	Statement statement;
	List *calls;
	int nreplies;
	int64 bytes;
	uint64 revision;  /* of the worker's facts, before the round */
	bool may_restart; /* its statement is the first in the remote transaction */
} Bundle;

bool
control_is_postgres_fdw(Oid server)
{
	Oid handler = GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwhandler;
	char *module;
	char *function;

	if (!OidIsValid(handler))
		return false;
	fmgr_symbol(handler, &module, &function);
	return module != NULL && strcmp(function, "postgres_fdw_handler") == 0;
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
	*bundle = (Bundle){.statement.worker = call->worker,
					   .calls = list_make1(call),
					   .revision = handshake_revision(call->worker)};
	return lappend(bundles, bundle);
}

static List *
workers_of(List *bundles)
{
	List *workers = NIL;
	ListCell *cell;

	foreach (cell, bundles)
		workers = lappend(
			workers, unconstify(Worker *, ((Bundle *) lfirst(cell))->statement.worker));
	return workers;
}

/* Makes sure of the workers whose remote transactions could not be started again. */
static void
confirm_where_used(List *bundles)
{
	List *connections = NIL;
	List *used = NIL;
	ListCell *cell;

	foreach (cell, bundles)
	{
		Bundle *bundle = lfirst(cell);
		PGconn *connection = borrow_connection(bundle->statement.worker);

		bundle->may_restart =
			borrow_is_unused(connection) && !list_member_ptr(connections, connection);
		if (!bundle->may_restart)
			used = lappend(used, bundle);
		connections = lappend(connections, connection);
	}
	handshake_confirm(workers_of(used));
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

/* A stage can raise these errors too.  The handshake tells the two cases apart. */
static bool
may_mean_no_extension(const RemoteError *error)
{
	return error->sqlstate == ERRCODE_UNDEFINED_FUNCTION ||
		   error->sqlstate == ERRCODE_UNDEFINED_SCHEMA ||
		   error->sqlstate == ERRCODE_INSUFFICIENT_PRIVILEGE;
}

/*
 * OFFSET keeps the worker's planner from taking the requests for constants.  It could
 * otherwise call somebody else's immutable function of that name before the condition had
 * been checked.
 */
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
	appendStringInfo(&sql, " OFFSET 0) requests(request) WHERE %s",
					 handshake_condition(worker));

	bundle->statement = (Statement){.worker = worker,
									.sql = sql.data,
									.form = FORM_BINARY,
									.arguments = requests,
									.receive = receive_reply,
									.owner = bundle,
									.ncolumns = 1};
	if (bundle->may_restart)
	{
		bundle->statement.forgives = may_mean_no_extension;
		bundle->statement.undo_sql = borrow_restart_sql();
	}
	return &bundle->statement;
}

static bool
has_changed(const Bundle *bundle)
{
	const Worker *worker = bundle->statement.worker;

	return handshake_facts(worker)->problem != NULL ||
		   handshake_revision(worker) != bundle->revision;
}

static void
refuse(const Bundle *bundle)
{
	const Worker *worker = bundle->statement.worker;
	const char *problem = handshake_facts(worker)->problem;
	ListCell *cell;

	foreach (cell, bundle->calls)
	{
		Call *call = lfirst(cell);

		if (!call->may_be_refused)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("server \"%s\" has changed while it was in use",
						   worker_name(worker)),
					problem ? errdetail("It %s.", problem) : 0,
					errhint("Run the statement again."));
		call->was_refused = true;
	}
}

/* Returns the bundles that their workers did not answer. */
static List *
send_bundles(List *bundles, List *others)
{
	List *statements = NIL;
	List *sent = NIL;
	ListCell *cell;

	foreach (cell, bundles)
	{
		if (has_changed(lfirst(cell)))
		{
			refuse(lfirst(cell));
			continue;
		}
		statements = lappend(statements, write_statement(lfirst(cell)));
		sent = lappend(sent, lfirst(cell));
	}
	round_run(list_concat(statements, others));

	foreach (cell, sent)
	{
		Bundle *bundle = lfirst(cell);

		list_free_deep(bundle->statement.arguments);

		/*
		 * A worker that has answered once has the extension, so the error is a stage's.
		 */
		if (bundle->statement.error != NULL && bundle->nreplies > 0)
			remote_error_raise(bundle->statement.error,
							   worker_name(bundle->statement.worker), NAME_IN_CONTEXT);
		if (bundle->statement.error != NULL || bundle->nreplies == 0)
			continue;
		wire_require(bundle->nreplies == list_length(bundle->calls));
		handshake_note_confirmed(bundle->statement.worker);
		sent = foreach_delete_current(sent, cell);
	}
	return sent;
}

/* A worker that has only restarted, or has the extension anew, gets its calls again. */
static void
send_again(List *bundles)
{
	ListCell *cell;

	handshake_repeat(workers_of(bundles));
	foreach (cell, bundles)
	{
		Bundle *bundle = lfirst(cell);

		bundle->may_restart = false;
		if (bundle->statement.error != NULL && !has_changed(bundle))
			remote_error_raise(bundle->statement.error,
							   worker_name(bundle->statement.worker), NAME_IN_CONTEXT);
	}
	bundles = send_bundles(bundles, NIL);
	foreach (cell, bundles)
		refuse(lfirst(cell));
}

int64
control_call_beside(List *calls, List *others)
{
	List *bundles = NIL;
	List *unanswered;
	int64 bytes = 0;
	ListCell *cell;

	foreach (cell, calls)
		bundles = add_to_bundle(bundles, lfirst(cell));

	/* A cached plan may outlive what the session knew of the workers. */
	handshake_meet(workers_of(bundles));
	confirm_where_used(bundles);
	unanswered = send_bundles(bundles, others);
	if (unanswered != NIL)
		send_again(unanswered);

	foreach (cell, bundles)
		bytes += ((Bundle *) lfirst(cell))->bytes;
	return bytes;
}

int64
control_call(List *calls)
{
	return control_call_beside(calls, NIL);
}
