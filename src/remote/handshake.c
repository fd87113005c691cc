/*
 * handshake.c
 *	  The session's knowledge of its workers.
 *
 * The first round reads only catalogs, which works on any server.  Where it finds the
 * extension, a second round asks the library itself.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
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

#include "compat.h"
#include "remote/handshake.h"

/* The OID tells a new installation from the one that was greeted. */
#define PROBE_SQL                                                                        \
	"SELECT CASE WHEN has_schema_privilege(pronamespace, 'USAGE') "                      \
	"AND has_function_privilege(oid, 'EXECUTE') THEN oid::text ELSE '0' END "            \
	"FROM pg_catalog.pg_proc WHERE proname = 'serve' "                                   \
	"AND pronamespace = pg_catalog.to_regnamespace('join_opt') "                         \
	"AND probin = '$libdir/join_opt'"

/* As own_collation() has it.  Through JSON, as the columns differ between versions. */
#define PLAIN_FACTS_SQL                                                                  \
	"SELECT concat_ws(' ', current_setting('server_version_num')::int / 10000, "         \
	"encoding, j ->> 'datlocprovider', datcollate, datctype, "                           \
	"j ->> 'daticulocale', j ->> 'datlocale', j ->> 'daticurules', "                     \
	"j ->> 'datcollversion') FROM pg_catalog.pg_database d, to_jsonb(d) j "              \
	"WHERE datname = current_database() "                                                \
	"AND current_setting('server_version_num')::int >= 130000"

typedef struct WorkerKey
{
	Oid server;
	Oid user;
} WorkerKey;

typedef struct KnownWorker
{
	WorkerKey key;
	uint64 generation;	/* valid while it is the current one */
	uint64 transaction; /* in which it was last probed */
	Oid installation;
	WorkerFacts facts;
	bool is_questioned; /* the facts are those of a plain worker */
} KnownWorker;

static HTAB *known_workers = NULL;
static uint64 generation = 1;
static uint64 transaction = 1;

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

/* The version is in it because C libraries sort the same locale differently. */
static char *
own_collation(void)
{
	static const AttrNumber names[] = {
		Anum_pg_database_datcollate, Anum_pg_database_datctype,
		COMPAT_DATABASE_LOCALE_COLUMNS, Anum_pg_database_datcollversion};
	HeapTuple database = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	StringInfoData locale;

	initStringInfo(&locale);
	appendStringInfoChar(&locale,
						 ((Form_pg_database) GETSTRUCT(database))->datlocprovider);
	for (size_t i = 0; i < lengthof(names); i++)
	{
		bool isnull;
		Datum name = SysCacheGetAttr(DATABASEOID, database, names[i], &isnull);

		if (!isnull)
			appendStringInfo(&locale, " %s", TextDatumGetCString(name));
	}
	ReleaseSysCache(database);
	return locale.data;
}

void
handshake_describe_self(Hello *hello)
{
	/* Text hashes differ with the byte order. */
	static const char sample[] = "join_opt";

	hello->protocol = PROTOCOL_VERSION;
	hello->major_version = PG_MAJORVERSION_NUM;
	hello->encoding = GetDatabaseEncoding();
	hello->platform =
		(int) (hash_bytes((const unsigned char *) sample, sizeof(sample)) >> 8) +
		SIZEOF_DATUM;
	hello->collation = own_collation();
	hello->database = get_database_name(MyDatabaseId);
	hello->identity = psprintf(UINT64_FORMAT " " INT64_FORMAT " %u",
							   GetSystemIdentifier(), PgStartTime, MyDatabaseId);
	hello->is_standby = RecoveryInProgress();
	hello->sealing_key = secret_sealing_key();
}

static void
greet(List *calls, uint64 as_of)
{
	Hello self;
	ListCell *cell;

	if (calls == NIL)
		return;
	control_call(calls);
	handshake_describe_self(&self);
	foreach (cell, calls)
	{
		Call *call = lfirst(cell);
		KnownWorker *known = call->owner;
		Hello *hello = &call->reply.hello;

		known->generation = as_of;
		if (hello->protocol != self.protocol)
			known->facts.problem = "has another version of join_opt";
		else if (hello->platform != self.platform)
			known->facts.problem = "has another byte order or word size";
		else
			known->facts = (WorkerFacts){
				.major_version = hello->major_version,
				.same_encoding = hello->encoding == self.encoding,
				.same_collation = strcmp(hello->collation, self.collation) == 0,
				.sealing_key = hello->sealing_key,
			};
	}
}

static void
question_plain(List *statements, uint64 as_of)
{
	ListCell *cell;

	control_execute(statements);
	foreach (cell, statements)
	{
		Statement *statement = lfirst(cell);
		KnownWorker *known = find_worker(statement->worker);
		char *collation;

		known->generation = as_of;
		known->is_questioned = true;
		known->facts.is_too_old = statement->result == NULL;
		if (known->facts.is_too_old)
			continue;
		known->facts.major_version =
			(int) strtol(text_to_cstring(statement->result), &collation, 10);
		known->facts.same_encoding =
			strtol(collation, &collation, 10) == GetDatabaseEncoding();
		known->facts.same_collation =
			strcmp(collation, psprintf(" %s", own_collation())) == 0;
	}
}

static void
probe(List *workers, bool confirm)
{
	uint64 as_of = generation;
	List *statements = NIL;
	List *greetings = NIL;
	List *questions = NIL;
	ListCell *cell;

	foreach (cell, workers)
	{
		KnownWorker *known = find_worker(lfirst(cell));
		Statement *statement;

		/* A problem may have been mended since, so it is not remembered for long. */
		if (known->generation == as_of &&
			(known->transaction == transaction || (!confirm && !known->facts.problem)))
			continue;
		statement = palloc0(sizeof(Statement));
		statement->worker = lfirst(cell);
		/* postgres_fdw quotes the SQL in its errors, so a lost connection is named. */
		statement->sql = psprintf(PROBE_SQL " AND %s IS NOT NULL",
								  quote_literal_cstr(worker_name(lfirst(cell))));
		statements = lappend(statements, statement);
	}
	control_execute(statements);

	foreach (cell, statements)
	{
		Statement *statement = lfirst(cell);
		KnownWorker *known = find_worker(statement->worker);
		Oid installation =
			statement->result ? atooid(text_to_cstring(statement->result)) : InvalidOid;

		known->transaction = transaction;
		known->is_questioned &=
			known->generation == as_of && known->installation == installation;
		if (!OidIsValid(installation))
		{
			known->facts.problem = statement->result
									   ? "does not let the mapped user call join_opt"
									   : "does not have the join_opt extension";
		}
		else if (known->generation != as_of || known->installation != installation ||
				 known->facts.problem)
		{
			known->generation = 0;
			greetings = lappend(
				greetings, control_new_call(statement->worker, REQUEST_HELLO, known));
		}
		known->installation = installation;
	}
	greet(greetings, as_of);

	foreach (cell, statements)
	{
		Statement *statement = lfirst(cell);
		KnownWorker *known = find_worker(statement->worker);

		if (known->facts.problem == NULL || known->is_questioned)
			continue;
		*statement = (Statement){statement->worker, PLAIN_FACTS_SQL};
		questions = lappend(questions, statement);
	}
	question_plain(questions, as_of);
}

void
handshake_meet(List *workers)
{
	probe(workers, false);
}

void
handshake_confirm(List *workers)
{
	probe(workers, true);
}
