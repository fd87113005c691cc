/*
 * master.c
 *	  The trigger by which the replicas follow their table.
 *
 * It hands the statement's rows to _sync_replicas(), which says what is done with them.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "admin/ddl.h"
#include "base/compat.h"
#include "catalog/keys.h"
#include "catalog/replicas.h"
#include "managed/guard.h"
#include "managed/utility.h"

/* Bounds the memory that a statement's rows take at one time, with their text. */
#define CHUNK_ROWS 10000
#define CHUNK_BYTES (4 * 1024 * 1024)

PG_FUNCTION_INFO_V1(join_opt_follow_master);
PG_FUNCTION_INFO_V1(join_opt_stamp);
PG_FUNCTION_INFO_V1(join_opt_announce_replicas);
PG_FUNCTION_INFO_V1(join_opt_as_owner);

enum
{
	OLD_ROWS,
	NEW_ROWS,
	TOUCHED_ROWS,
	NARRAYS
};

/* Reads the transition tables side by side.  An UPDATE's are in the same order. */
typedef struct Reader
{
	Relation master;
	Tuplestorestate *tables[2];
	TupleTableSlot *slot;
	bool is_at_end;
} Reader;

/* Other triggers read these tables too, each from a position of its own. */
static void
start_reading(Reader *reader)
{
	reader->is_at_end = false;
	for (int side = OLD_ROWS; side <= NEW_ROWS; side++)
		if (reader->tables[side] != NULL)
		{
			tuplestore_select_read_pointer(
				reader->tables[side],
				tuplestore_alloc_read_pointer(reader->tables[side], EXEC_FLAG_REWIND));
			tuplestore_rescan(reader->tables[side]);
		}
}

static void
read_chunk(Reader *reader, ArrayBuildState **arrays)
{
	Oid type = reader->master->rd_rel->reltype;
	int64 bytes = 0;

	for (int i = 0; i < NARRAYS; i++)
		arrays[i] = initArrayResult(type, CurrentMemoryContext, false);
	for (int rows = 0; rows < CHUNK_ROWS && bytes < CHUNK_BYTES && !reader->is_at_end;
		 rows++)
		for (int side = OLD_ROWS; side <= NEW_ROWS; side++)
		{
			Datum row;

			if (reader->tables[side] == NULL)
				continue;
			reader->is_at_end =
				!tuplestore_gettupleslot(reader->tables[side], true, false, reader->slot);
			if (reader->is_at_end)
				continue;
			row = ExecFetchSlotHeapTupleDatum(reader->slot);
			bytes += VARSIZE_ANY(DatumGetPointer(row));
			accumArrayResult(arrays[side], row, false, type, CurrentMemoryContext);
			accumArrayResult(arrays[TOUCHED_ROWS], row, false, type,
							 CurrentMemoryContext);
		}
}

static void
send_chunk(Relation master, ArrayBuildState **arrays, bool repeats, bool refreshes)
{
	Oid type = get_array_type(master->rd_rel->reltype);
	Oid types[] = {REGCLASSOID, OIDOID, type, type, type};
	Datum values[2 + NARRAYS] = {ObjectIdGetDatum(RelationGetRelid(master)),
								 ObjectIdGetDatum(GetUserId())};
	char nulls[] = {' ', ' ', repeats ? ' ' : 'n', repeats ? ' ' : 'n',
					refreshes ? ' ' : 'n'};
	Oid user;
	int context;

	for (int i = 0; i < NARRAYS; i++)
		values[2 + i] = makeArrayResult(arrays[i], CurrentMemoryContext);
	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
	SPI_connect();
	SPI_execute_with_args("SELECT join_opt._sync_replicas($1, $2, $3, $4, $5)",
						  lengthof(types), types, values, nulls, false, 0);
	SPI_finish();
	SetUserIdAndSecContext(user, context);
}

/*
 * Returns whether it has refreshed the rows too, which it does if one chunk holds them.
 */
static bool
send_rows(Reader *reader, bool repeats)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "join_opt replica rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	bool refreshes = false;

	start_reading(reader);
	caller = MemoryContextSwitchTo(memory);
	for (int chunk = 0; !reader->is_at_end; chunk++)
	{
		ArrayBuildState *arrays[NARRAYS];

		read_chunk(reader, arrays);
		refreshes = !repeats || (chunk == 0 && reader->is_at_end);
		if (arrays[TOUCHED_ROWS]->nelems > 0)
			send_chunk(reader->master, arrays, repeats, refreshes);
		ExecClearTuple(reader->slot);
		MemoryContextReset(memory);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return refreshes;
}

static void
follow_write(const TriggerData *trigger)
{
	Reader reader = {trigger->tg_relation,
					 {trigger->tg_oldtable, trigger->tg_newtable},
					 MakeSingleTupleTableSlot(RelationGetDescr(trigger->tg_relation),
											  &TTSOpsMinimalTuple)};

	if (trigger->tg_oldtable == NULL && trigger->tg_newtable == NULL)
		elog(ERROR, "the trigger of a replicated table has no transition table");
	if (trigger->tg_oldtable != NULL)
		keys_note_change(RelationGetRelid(trigger->tg_relation),
						 trigger->tg_newtable != NULL ? CMD_UPDATE : CMD_DELETE);
	if (!send_rows(&reader, trigger->tg_oldtable != NULL))
		(void) send_rows(&reader, false);
	ExecDropSingleTupleTableSlot(reader.slot);
}

Datum
join_opt_follow_master(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;
	Oid master;
	bool are_all_stamped;
	List *replicas;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_STATEMENT(trigger->tg_event))
		elog(ERROR, "not called as a statement trigger");
	master = RelationGetRelid(trigger->tg_relation);
	replicas = replicas_of(master, &are_all_stamped);
	if (!are_all_stamped)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot write to replicated table \"%s\"", get_rel_name(master)),
			errdetail(
				"Its replicas may be those of another coordinator, or of another state of this one."),
			errhint(
				"If no other coordinator uses them, run join_opt.claim_shards(). Otherwise, run join_opt.undistribute_table()."));

	if (replicas == NIL)
		return PointerGetDatum(NULL);
	if (TRIGGER_FIRED_BEFORE(trigger->tg_event))
		replicas_note_write(master);
	else if (TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event))
		(void) guard_query("SELECT join_opt._truncate_replicas(%u, %u, %s)", master,
						   GetUserId(), sql_of_bool(utility_is_truncating()));
	else
		follow_write(trigger);
	return PointerGetDatum(NULL);
}

/* _stamp(master regclass) returns text */
Datum
join_opt_stamp(PG_FUNCTION_ARGS)
{
	admin_require_superuser("identify this coordinator");
	PG_RETURN_TEXT_P(cstring_to_text(replicas_stamp(PG_GETARG_OID(0))));
}

/* _announce_replicas(master regclass) returns void */
Datum
join_opt_announce_replicas(PG_FUNCTION_ARGS)
{
	admin_require_superuser("change a table's replicas");
	replicas_note_write(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}

/* _as_owner(relation regclass, query text, rows anyelement) returns text */
Datum
join_opt_as_owner(PG_FUNCTION_ARGS)
{
	HeapTuple class;
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 2);
	char *value;
	Datum result = 0;
	int settings;
	Oid user;
	int context;

	admin_require_superuser("act as a table's owner");
	class = PG_ARGISNULL(0) || PG_ARGISNULL(1)
				? NULL
				: SearchSysCacheCopy1(RELOID, PG_GETARG_DATUM(0));
	if (class == NULL)
		elog(ERROR, "a table and a query are required");

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(((Form_pg_class) GETSTRUCT(class))->relowner,
						   context | SECURITY_RESTRICTED_OPERATION |
							   SECURITY_NOFORCE_RLS);
	settings = NewGUCNestLevel();
	SPI_connect();
	if (SPI_execute_with_args(text_to_cstring(PG_GETARG_TEXT_PP(1)), 1, &type,
							  &PG_GETARG_DATUM(2), PG_ARGISNULL(2) ? "n" : " ", false,
							  0) != SPI_OK_SELECT ||
		SPI_processed != 1)
		elog(ERROR, "the query does not yield one row");
	AtEOXact_GUC(false, settings);
	SetUserIdAndSecContext(user, context);

	value = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
	fcinfo->isnull = value == NULL;
	if (value != NULL)
		result = SPI_datumTransfer(CStringGetTextDatum(value), false, -1);
	SPI_finish();
	return result;
}
