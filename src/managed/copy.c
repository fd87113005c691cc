/*
 * copy.c
 *	  Copies a table's rows into the shards of a hash-partitioned table.
 *
 * A connection takes one COPY at a time.  Each worker's first shard gets its rows during
 * the scan; those of its other shards wait in temporary files.
 *
 * The rows are loaded frozen.  A transaction whose snapshot on a worker is older than the
 * load would otherwise find the shards empty, once the old table is gone.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "commands/progress.h"
#include "executor/spi.h"
#include "foreign/foreign.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "partitioning/partdesc.h"
#include "pgstat.h"
#include "storage/buffile.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "admin/ddl.h"
#include "base/compat.h"
#include "deparse/sql_text.h"
#include "exchange/column.h"
#include "exchange/routing.h"
#include "remote/session.h"

#define CHUNK_BYTES 65536

/* A binary COPY begins with this signature, no flags and no header extension. */
static const char binary_header[19] = "PGCOPY\n\377\r\n";

typedef struct Target
{
	Oid table;
	Session *session;
	int turn;	   /* among the shards of its worker */
	BufFile *file; /* unless its turn is the first */
	bool is_copying;
	StringInfoData rows;
} Target;

typedef struct Copy
{
	DestReceiver receiver;
	PartitionKey key;
	PartitionDesc shards;
	Router *router;
	Target *targets;
	int nturns;

	StringInfoData names; /* of the columns */
	FmgrInfo *encoders;
	int key_column;
	bool is_binary;

	MemoryContext row_context;
	int64 rows;
	int64 bytes;
} Copy;

/*
 * Whether the type's binary form means the same on another server, and so holds none of
 * our OIDs.  The vector types cannot read their own form of an empty vector.
 */
static bool
has_portable_binary(Oid type)
{
	Oid element = get_element_type(type);

	if (type >= FirstGenbkiObjectId || type == INT2VECTOROID || type == OIDVECTOROID)
		return false;
	if (OidIsValid(element))
		return has_portable_binary(element);
	return type != ACLITEMOID && type != GTSVECTOROID &&
		   (type == OIDOID || type == INT4OID || !IsBinaryCoercible(type, OIDOID));
}

/* Returns the first value of each worker's answer. */
static List *
ask_workers(const Copy *copy, const char *sql)
{
	List *answers = NIL;

	for (int i = 0; i < copy->shards->nparts; i++)
		if (copy->targets[i].turn == 0)
		{
			session_send(copy->targets[i].session, sql, NULL);
			answers = lappend(answers, session_finish(copy->targets[i].session));
		}
	return answers;
}

/* An older server would take the bytes of a value that it lacks for another value. */
static bool
has_older_worker(const Copy *copy)
{
	ListCell *cell;

	foreach (cell, ask_workers(copy, "SHOW server_version_num"))
		if (pg_strtoint32(lfirst(cell)) / 10000 < PG_VERSION_NUM / 10000)
			return true;
	return false;
}

static void
prepare_columns(Copy *copy, TupleDesc columns)
{
	List *types = NIL;
	ListCell *cell;

	/* The send function of text converts it to the encoding of this session's client. */
	copy->is_binary =
		pg_get_client_encoding() == GetDatabaseEncoding() && !has_older_worker(copy);
	initStringInfo(&copy->names);
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (column->attisdropped || column->attgenerated)
			continue;
		if (column->attnum == copy->key->partattrs[0])
			copy->key_column = list_length(types);
		appendStringInfo(&copy->names, "%s%s", types ? ", " : "",
						 quote_identifier(NameStr(column->attname)));
		types = lappend_oid(types, getBaseType(column->atttypid));
		copy->is_binary &= has_portable_binary(llast_oid(types));
	}

	copy->encoders = palloc(list_length(types) * sizeof(FmgrInfo));
	foreach (cell, types)
	{
		Oid function;
		bool is_varlena;

		(copy->is_binary ? getTypeBinaryOutputInfo
						 : getTypeOutputInfo)(lfirst_oid(cell), &function, &is_varlena);
		fmgr_info(function, &copy->encoders[foreach_current_index(cell)]);
	}
}

static void
prepare_targets(Copy *copy)
{
	copy->targets = palloc0(copy->shards->nparts * sizeof(Target));
	for (int i = 0; i < copy->shards->nparts; i++)
	{
		Target *target = &copy->targets[i];

		target->table = copy->shards->oids[i];
		target->session = session_of(GetForeignTable(target->table)->serverid);
		for (int other = 0; other < i; other++)
			target->turn += copy->targets[other].session == target->session;
		copy->nturns = Max(copy->nturns, target->turn + 1);
		if (target->turn > 0)
			target->file = BufFileCreateTemp(false);
		initStringInfo(&target->rows);
	}
}

static void
start_turn(Copy *copy, int turn)
{
	for (Target *target = copy->targets; target < copy->targets + copy->shards->nparts;
		 target++)
	{
		target->is_copying = target->turn == turn;
		if (!target->is_copying)
			continue;
		session_send(target->session,
					 psprintf("COPY %s (%s) FROM STDIN (FREEZE, FORMAT %s)",
							  sql_shard_name(target->table), copy->names.data,
							  copy->is_binary ? "binary" : "text"),
					 NULL);
		(void) session_finish(target->session);
		if (copy->is_binary)
			session_put_rows(target->session, binary_header, sizeof(binary_header));
		if (target->file != NULL && BufFileSeek(target->file, 0, 0, SEEK_SET) != 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not rewind a temporary file"));
	}
}

static void
send_rows(Copy *copy, Target *target, const char *rows, int size)
{
	session_put_rows(target->session, rows, size);
	copy->bytes += size;
	pgstat_progress_update_param(PROGRESS_COPY_BYTES_PROCESSED, copy->bytes);
	pgstat_progress_update_param(PROGRESS_COPY_TUPLES_PROCESSED, copy->rows);
}

/* Sends each worker a chunk in turn, which keeps all of them busy. */
static void
send_files(Copy *copy)
{
	char *chunk = palloc(CHUNK_BYTES);
	int64 before;

	do
	{
		before = copy->bytes;
		for (int i = 0; i < copy->shards->nparts; i++)
			if (copy->targets[i].is_copying)
				send_rows(copy, &copy->targets[i], chunk,
						  (int) BufFileRead(copy->targets[i].file, chunk, CHUNK_BYTES));
		CHECK_FOR_INTERRUPTS();
	} while (copy->bytes > before);
	pfree(chunk);
}

/* Returns the rows that the workers say they stored. */
static int64
end_turn(Copy *copy)
{
	int64 stored = 0;

	for (int i = 0; i < copy->shards->nparts; i++)
	{
		Target *target = &copy->targets[i];

		if (!target->is_copying)
			continue;
		send_rows(copy, target, target->rows.data, target->rows.len);
		if (copy->is_binary)
			session_put_rows(target->session, "\377\377", 2);
		if (target->file != NULL)
			BufFileClose(target->file);
		session_end_rows(target->session);
	}
	for (int i = 0; i < copy->shards->nparts; i++)
		if (copy->targets[i].is_copying)
			stored += session_finish_rows(copy->targets[i].session);
	return stored;
}

static void
append_binary(Copy *copy, StringInfo rows, const TupleTableSlot *slot)
{
	pq_sendint16(rows, slot->tts_nvalid);
	for (int i = 0; i < slot->tts_nvalid; i++)
	{
		bytea *value = slot->tts_isnull[i]
						   ? NULL
						   : SendFunctionCall(&copy->encoders[i], slot->tts_values[i]);

		pq_sendint32(rows, value ? VARSIZE(value) - VARHDRSZ : PG_UINT32_MAX);
		if (value != NULL)
			appendBinaryStringInfoNT(rows, VARDATA(value),
									 (int) VARSIZE(value) - VARHDRSZ);
	}
}

static void
append_escaped(StringInfo rows, const char *value)
{
	for (;;)
	{
		int plain = (int) strcspn(value, "\\\t\n\r");

		appendBinaryStringInfo(rows, value, plain);
		if (value[plain] == '\0')
			return;
		appendStringInfo(rows, "\\%03o", value[plain]);
		value += plain + 1;
	}
}

static void
append_text(Copy *copy, StringInfo rows, const TupleTableSlot *slot)
{
	for (int i = 0; i < slot->tts_nvalid; i++)
	{
		if (slot->tts_isnull[i])
			appendStringInfoString(rows, "\\N");
		else
			append_escaped(rows,
						   OutputFunctionCall(&copy->encoders[i], slot->tts_values[i]));
		appendStringInfoChar(rows, i + 1 < slot->tts_nvalid ? '\t' : '\n');
	}
}

static Target *
route(const Copy *copy, TupleTableSlot *slot)
{
	int shard = router_assign_row(copy->router, slot);

	if (shard == copy->shards->nparts)
		ereport(
			ERROR, errcode(ERRCODE_CHECK_VIOLATION),
			errmsg("no shard's bounds take one of the rows"),
			errhint("Colocate with a table that has a partition for each remainder."));
	return &copy->targets[shard];
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	Copy *copy = (Copy *) receiver;
	MemoryContext caller = MemoryContextSwitchTo(copy->row_context);
	Target *target;

	slot_getallattrs(slot);
	target = route(copy, slot);
	(copy->is_binary ? append_binary : append_text)(copy, &target->rows, slot);
	copy->rows++;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(copy->row_context);

	if (target->file != NULL)
		BufFileWrite(target->file, target->rows.data, target->rows.len);
	else if (target->rows.len >= CHUNK_BYTES)
		send_rows(copy, target, target->rows.data, target->rows.len);
	else
		return true;
	resetStringInfo(&target->rows);
	return true;
}

static void
start_receiving(DestReceiver *receiver, int operation, TupleDesc columns)
{
}

static void
stop_receiving(DestReceiver *receiver)
{
}

/* The caller has locked writers out, but its own snapshot may be older than that. */
static void
scan(Copy *copy, Oid source)
{
	SPIExecuteOptions options = {.read_only = true, .dest = &copy->receiver};
	char *sql = psprintf("SELECT %s FROM %s", copy->names.data,
						 DatumGetCString(DirectFunctionCall1(regclassout, source)));

	PushActiveSnapshot(GetLatestSnapshot());
	SPI_connect();
	if (SPI_execute_extended(sql, &options) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
	SPI_finish();
	PopActiveSnapshot();
}

PG_FUNCTION_INFO_V1(join_opt_copy_to_shards);

/* _copy_to_shards(source regclass, sharded regclass) returns bigint */
Datum
join_opt_copy_to_shards(PG_FUNCTION_ARGS)
{
	Copy copy = {
		{receive_row, start_receiving, stop_receiving, stop_receiving, DestTuplestore}};
	int settings = column_set_text_modes();
	PartitionDirectory directory = CreatePartitionDirectory(CurrentMemoryContext, false);
	int64 stored = 0;
	Relation sharded;

	admin_require_superuser("copy rows to shards");
	sharded = table_open(PG_GETARG_OID(1), AccessShareLock);
	copy.key = RelationGetPartitionKey(sharded);
	if (copy.key == NULL || copy.key->strategy != PARTITION_STRATEGY_HASH ||
		copy.key->partnatts != 1 || RelationGetPartitionDesc(sharded, false)->nparts == 0)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not sharded by the hash of one column",
					   RelationGetRelationName(sharded)));
	copy.shards = PartitionDirectoryLookup(directory, sharded);
	copy.row_context = AllocSetContextCreate(CurrentMemoryContext, "join_opt copy",
											 ALLOCSET_DEFAULT_SIZES);
	prepare_targets(&copy);
	prepare_columns(&copy, RelationGetDescr(sharded));
	copy.router = router_create_for_table(copy.key, copy.shards, &copy.key_column);

	/*
	 * postgres_fdw may be reading the rows, and it needs the lc_monetary that sessions
	 * start with.  If the table holds money, the caller has made sure that the workers
	 * share it.
	 */
	(void) set_config_option("lc_monetary", NULL, PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	(void) ask_workers(&copy, "SET LOCAL lc_monetary TO DEFAULT");

	pgstat_progress_start_command(PROGRESS_COMMAND_COPY, PG_GETARG_OID(0));
	pgstat_progress_update_param(PROGRESS_COPY_COMMAND, PROGRESS_COPY_COMMAND_TO);
	for (int turn = 0; turn < copy.nturns; turn++)
	{
		start_turn(&copy, turn);
		if (turn == 0)
			scan(&copy, PG_GETARG_OID(0));
		else
			send_files(&copy);
		stored += end_turn(&copy);
	}
	pgstat_progress_end_command();
	(void) ask_workers(&copy, "SET LOCAL lc_monetary = 'C'");
	if (stored != copy.rows)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the workers stored %lld of %lld rows", (long long) stored,
					   (long long) copy.rows),
				errhint("Look for a trigger on the workers that drops rows."));

	DestroyPartitionDirectory(directory);
	table_close(sharded, NoLock);
	AtEOXact_GUC(true, settings);
	PG_RETURN_INT64(copy.rows);
}
