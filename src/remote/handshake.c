/*
 * handshake.c
 *	  The session's knowledge of its workers.
 *
 * The first round, the probe, works on any server and reads no catalog table.  Where it
 * finds the extension, a second round greets the library itself; a plain worker is asked
 * in SQL instead.  The greeting is text and goes to join_opt.serve(), because every
 * release must be able to tell every other one its protocol version.
 *
 * What a session learns stays true until the worker restarts, or its extension or the
 * privileges on it change.  The probe notices all of these, so it is repeated in each
 * transaction that runs a plan of ours, within the message that starts the transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "commands/dbcommands.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "remote/handshake.h"
#include "remote/locale.h"
#include "remote/opening.h"
#include "remote/question.h"

/*
 * The probe returns the OID of serve(), 0 if the user may not call us, or "none"; and
 * then the time that the server started.  Any change to those may come with other facts.
 * Only a superuser can have written a function in C, so no other role's code is taken for
 * ours.
 */
#define PROBE_SQL                                                                        \
	"SELECT concat_ws(' ', CASE WHEN NOT has_schema_privilege(home, 'USAGE') THEN '0' "  \
	"ELSE coalesce((SELECT CASE WHEN has_function_privilege(serve, 'EXECUTE') "          \
	"AND has_function_privilege(to_regprocedure('join_opt.answer(bytea)'), 'EXECUTE') "  \
	"IS NOT FALSE THEN serve ELSE 0 END::text "                                          \
	"FROM CAST(to_regprocedure('join_opt.serve(text, text)') AS oid) serve "             \
	"WHERE strpos(replace(pg_get_functiondef(serve), '\"', ''), "                        \
	"E'CREATE OR REPLACE FUNCTION join_opt.serve(server text, request text)\\n "         \
	"RETURNS text\\n LANGUAGE c\\n') = 1), 'none') END, "                                \
	"extract(epoch FROM pg_postmaster_start_time())) "                                   \
	"FROM to_regnamespace('join_opt') home"

#define PLAIN_FACTS_SQL                                                                  \
	"SELECT concat_ws(' ', current_setting('server_version_num')::int / 10000, "         \
	"pg_char_to_encoding(getdatabaseencoding()))"

#define OLDEST_VERSION 13
#define NOT_ALLOWED "does not let the mapped user call join_opt"

typedef struct WorkerKey
{
	Oid server;
	Oid user;
} WorkerKey;

typedef struct KnownWorker
{
	WorkerKey key;
	uint64 generation;	   /* the entry is valid while this is the current one */
	uint64 transaction;	   /* the last one in which it was confirmed */
	char installation[64]; /* the probe's answer */
	WorkerFacts facts;
	bool is_questioned; /* the facts are those of a plain worker */

	WorkerFacts settled; /* the facts as the last whole handshake left them */
} KnownWorker;

static HTAB *known_workers = NULL;
static uint64 generation = 1;
static uint64 transaction = 1;
static uint64 greetings_made = 0;
static int revision = 0;

void
handshake_forget(void)
{
	generation++;
}

static void
on_catalog_change(Datum arg, int cache, uint32 hash)
{
	handshake_forget();

	/* PostgreSQL's own plans do not depend on user mappings. */
	if (cache == USERMAPPINGOID)
		ResetPlanCache();
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	transaction++;
}

static KnownWorker *
find_worker(const Worker *worker)
{
	WorkerKey key = {worker->server, worker_user(worker)};
	KnownWorker *known;
	bool found;

	if (known_workers == NULL)
	{
		HASHCTL control = {.keysize = sizeof(WorkerKey),
						   .entrysize = sizeof(KnownWorker)};

		known_workers =
			hash_create("join_opt workers", 16, &control, HASH_ELEM | HASH_BLOBS);
		CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_catalog_change, 0);
		CacheRegisterSyscacheCallback(USERMAPPINGOID, on_catalog_change, 0);
		RegisterXactCallback(on_transaction_event, NULL);
	}
	known = hash_search(known_workers, &key, HASH_ENTER, &found);
	if (!found)
		*known = (KnownWorker){.key = key};
	return known;
}

const WorkerFacts *
handshake_facts(const Worker *worker)
{
	return &find_worker(worker)->facts;
}

int
handshake_revision(void)
{
	return revision;
}

static bool
is_confirmed(const Worker *worker)
{
	const KnownWorker *known = find_worker(worker);

	return known->generation == generation && known->transaction == transaction;
}

void
handshake_describe_self(Hello *hello)
{
	/* The hash of this sample differs with the byte order, as those of text keys do. */
	static const char sample[] = "join_opt";

	/* Until its extension is updated, a database lacks what this library's SQL needs. */
	hello->protocol = secret_exists() ? PROTOCOL_VERSION : 0;
	hello->major_version = PG_MAJORVERSION_NUM;
	hello->encoding = GetDatabaseEncoding();
	hello->platform =
		(int) (hash_bytes((const unsigned char *) sample, sizeof(sample)) >> 8) +
		SIZEOF_DATUM;
	hello->collation = locale_describe_own();
	hello->database = get_database_name(MyDatabaseId);
	hello->identity = psprintf(UINT64_FORMAT " " INT64_FORMAT " %u",
							   GetSystemIdentifier(), PgStartTime, MyDatabaseId);
	hello->instance = GetSystemIdentifier() + (uint64) PgStartTime;
	hello->is_standby = RecoveryInProgress();
	hello->sealing_key = secret_sealing_key();
}

static Statement *
new_statement(const Worker *worker, const char *sql)
{
	Statement *statement = palloc0(sizeof(Statement));

	statement->worker = worker;
	statement->sql = sql;
	return statement;
}

static char *
answer_of(const Statement *statement)
{
	return statement->result ? text_to_cstring(statement->result) : "";
}

static Statement *
new_greeting(const Worker *worker)
{
	Statement *greeting =
		new_statement(worker, psprintf("SELECT join_opt.serve(%s, $1)",
									   quote_literal_cstr(worker_name(worker))));

	greeting->argument = request_to_text(&(Request){.kind = REQUEST_HELLO});
	return greeting;
}

static void
greet(List *greetings, uint64 as_of)
{
	Hello self;
	ListCell *cell;

	if (greetings == NIL)
		return;
	question_ask(greetings);
	handshake_describe_self(&self);
	foreach (cell, greetings)
	{
		Statement *greeting = lfirst(cell);
		KnownWorker *known = find_worker(greeting->worker);
		Reply reply;
		const Hello *hello = &reply.hello;

		if (!greeting->was_denied)
		{
			wire_require(greeting->result != NULL);
			reply_from_text(greeting->result, &reply);
			wire_require(reply.kind == REQUEST_HELLO);
		}
		known->generation = as_of;
		if (greeting->was_denied)
			known->facts.problem = NOT_ALLOWED;
		else if (hello->protocol != PROTOCOL_VERSION)
			known->facts.problem = "has another version of join_opt";
		else if (hello->platform != self.platform)
			known->facts.problem = "has another byte order or word size";
		else
			known->facts = (WorkerFacts){
				.major_version = hello->major_version,
				.same_encoding = hello->encoding == self.encoding,
				.same_collation = strcmp(hello->collation, self.collation) == 0,
				.sealing_key = hello->sealing_key,
				.instance = hello->instance,
				.greeting = ++greetings_made,
			};
	}
}

/* A collation that the mapped user may not look up counts as another one. */
static void
question_plain(List *statements, uint64 as_of)
{
	List *locales = NIL;
	ListCell *cell;

	question_ask(statements);
	foreach (cell, statements)
	{
		Statement *statement = lfirst(cell);
		WorkerFacts *facts = &find_worker(statement->worker)->facts;
		char *encoding;

		facts->major_version = (int) strtol(answer_of(statement), &encoding, 10);
		facts->is_too_old = facts->major_version < OLDEST_VERSION;
		facts->same_encoding = strtol(encoding, NULL, 10) == GetDatabaseEncoding();
		if (!facts->is_too_old)
			locales =
				lappend(locales, new_statement(statement->worker,
											   locale_question(facts->major_version)));
	}
	question_ask(locales);
	foreach (cell, locales)
		find_worker(((Statement *) lfirst(cell))->worker)->facts.same_collation =
			strcmp(answer_of(lfirst(cell)), locale_describe_own()) == 0;
	foreach (cell, statements)
	{
		KnownWorker *known = find_worker(((Statement *) lfirst(cell))->worker);

		known->generation = as_of;
		known->is_questioned = true;
	}
}

/* Plans that were made for other facts must not be used again. */
static void
settle_facts(KnownWorker *known)
{
	const WorkerFacts *now = &known->facts;
	const WorkerFacts *before = &known->settled;

	if (before->major_version != 0 &&
		((now->problem == NULL) != (before->problem == NULL) ||
		 now->major_version != before->major_version ||
		 now->same_encoding != before->same_encoding ||
		 now->same_collation != before->same_collation))
	{
		revision++;
		ResetPlanCache();
	}
	known->settled = *now;
}

/* Returns a Statement with its result for each worker. */
static List *
send_probes(List *workers)
{
	text **answers = opening_run_asking(workers, PROBE_SQL);
	List *statements = NIL;
	List *unanswered = NIL;
	ListCell *cell;

	foreach (cell, workers)
	{
		Statement *statement = new_statement(lfirst(cell), PROBE_SQL);

		statement->result = answers[foreach_current_index(cell)];
		statements = lappend(statements, statement);
		if (statement->result == NULL)
			unanswered = lappend(unanswered, statement);
	}
	question_ask(unanswered);
	return statements;
}

static void
probe(List *workers)
{
	uint64 as_of = generation;
	List *statements = send_probes(workers);
	List *greetings = NIL;
	List *questions = NIL;
	ListCell *cell;

	foreach (cell, statements)
	{
		Statement *statement = lfirst(cell);
		KnownWorker *known = find_worker(statement->worker);
		const char *installation = answer_of(statement);
		bool is_unchanged =
			known->generation == as_of && strcmp(known->installation, installation) == 0;

		known->transaction = transaction;
		known->is_questioned &= is_unchanged;

		/* Should a later round fail, the worker must be asked again. */
		if (!is_unchanged)
			known->generation = 0;
		if (!OidIsValid(atooid(installation)))
			known->facts.problem = *installation == 'n'
									   ? "does not have the join_opt extension"
									   : NOT_ALLOWED;
		else if (!is_unchanged || known->facts.problem)
		{
			known->generation = 0;
			greetings = lappend(greetings, new_greeting(statement->worker));
		}
		strlcpy(known->installation, installation, sizeof(known->installation));
	}
	greet(greetings, as_of);

	foreach (cell, statements)
	{
		Statement *statement = lfirst(cell);
		KnownWorker *known = find_worker(statement->worker);

		if (known->facts.problem == NULL || known->is_questioned)
			continue;
		known->generation = 0;
		questions = lappend(questions, new_statement(statement->worker, PLAIN_FACTS_SQL));
	}
	question_plain(questions, as_of);

	foreach (cell, workers)
		settle_facts(find_worker(lfirst(cell)));
}

/*
 * A join that falls back for want of the extension confirms no worker.  So a plain worker
 * is probed in each transaction that plans for it, in case it has got the extension.
 */
bool
handshake_is_known(const Worker *worker)
{
	const KnownWorker *known = find_worker(worker);

	return known->generation == generation &&
		   (known->facts.problem == NULL || known->transaction == transaction);
}

static bool
is_among(const Worker *worker, List *workers)
{
	ListCell *cell;

	foreach (cell, workers)
		if (worker_is_same(worker, lfirst(cell)))
			return true;
	return false;
}

static void
probe_unless(List *workers, bool (*needs_none)(const Worker *worker))
{
	List *doubtful = NIL;
	ListCell *cell;

	foreach (cell, workers)
		if (!needs_none(lfirst(cell)) && !is_among(lfirst(cell), doubtful))
			doubtful = lappend(doubtful, lfirst(cell));
	if (doubtful != NIL)
		probe(doubtful);
}

void
handshake_presume(const Worker *worker)
{
	KnownWorker *known = find_worker(worker);

	if (known->settled.major_version == 0)
		known->facts = known->settled =
			(WorkerFacts){.major_version = PG_MAJORVERSION_NUM,
						  .same_encoding = true,
						  .same_collation = true};
}

void
handshake_meet(List *workers)
{
	probe_unless(workers, handshake_is_known);
}

void
handshake_confirm(List *workers)
{
	probe_unless(workers, is_confirmed);
}
