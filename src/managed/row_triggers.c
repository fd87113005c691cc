/*
 * row_triggers.c
 *	  Calls a shard's copy of a row trigger as if it had fired on the table.
 *
 * PostgreSQL fires the trigger on the partition that holds the row.  A function that
 * serves several tables tells them apart by TG_TABLE_NAME or TG_RELID, and would take
 * the wrong branch, or log the wrong name, once its table is sharded.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tupconvert.h"
#include "catalog/partition.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/tables.h"
#include "managed/row_triggers.h"
#include "write/key_timing.h"

static needs_fmgr_hook_type next_needs_hook;
static fmgr_hook_type next_call_hook;

/* The function that is about to be called. */
static PGFunction pending;

static void
convert_row(HeapTuple *tuple, TupleTableSlot **slot, TupleConversionMap *map)
{
	if (*tuple == NULL)
		return;
	*tuple = execute_attr_map_tuple(*tuple, map);
	*slot = ExecStoreHeapTuple(
		*tuple,
		MakeSingleTupleTableSlot(CreateTupleDescCopy(map->outdesc), &TTSOpsHeapTuple),
		false);
}

/* Columns that were dropped before the shard was made give the table other numbers. */
static Datum
call_with_other_columns(PGFunction function, FunctionCallInfo fcinfo,
						const TriggerData *fired, TupleConversionMap *to_table)
{
	TriggerData *shown = (TriggerData *) fcinfo->context;
	TupleConversionMap *to_shard =
		convert_tuples_by_name(to_table->outdesc, to_table->indesc);
	HeapTuple row;

	convert_row(&shown->tg_trigtuple, &shown->tg_trigslot, to_table);
	convert_row(&shown->tg_newtuple, &shown->tg_newslot, to_table);
	if (fired->tg_updatedcols != NULL)
		shown->tg_updatedcols =
			execute_attr_map_cols(to_table->attrMap, bms_copy(fired->tg_updatedcols));
	row = (HeapTuple) DatumGetPointer(key_timing_fire(function, fcinfo));
	return PointerGetDatum(
		row == NULL || to_shard == NULL ? row : execute_attr_map_tuple(row, to_shard));
}

static bool
is_copy_on_shard(const TriggerData *trigger)
{
	return trigger->tg_trigger->tgisclone &&
		   trigger->tg_relation->rd_rel->relkind == RELKIND_FOREIGN_TABLE &&
		   catalog_is_managed_shard(RelationGetRelid(trigger->tg_relation));
}

/* What this allocates is in the memory of the row, which the executor soon resets. */
static Datum
call_trigger(PG_FUNCTION_ARGS)
{
	PGFunction function = pending;
	TriggerData *fired = (TriggerData *) fcinfo->context;
	TriggerData shown;
	TupleConversionMap *to_table;
	Datum row;

	fcinfo->flinfo->fn_addr = function;
	if (!CALLED_AS_TRIGGER(fcinfo))
		return function(fcinfo);
	if (!is_copy_on_shard(fired))
		return key_timing_fire(function, fcinfo);
	shown = *fired;
	shown.tg_relation =
		table_open(get_partition_parent(RelationGetRelid(fired->tg_relation), true),
				   AccessShareLock);
	to_table = convert_tuples_by_name(RelationGetDescr(fired->tg_relation),
									  RelationGetDescr(shown.tg_relation));
	fcinfo->context = (Node *) &shown;
	row = to_table == NULL ? key_timing_fire(function, fcinfo)
						   : call_with_other_columns(function, fcinfo, fired, to_table);
	fcinfo->context = (Node *) fired;
	table_close(shown.tg_relation, NoLock);
	return row;
}

static bool
needs_call_hook(Oid function)
{
	return get_func_rettype(function) == TRIGGEROID ||
		   (next_needs_hook && next_needs_hook(function));
}

/* The hook does not get the call's arguments, so it puts in a function that does. */
static void
on_call(FmgrHookEventType event, FmgrInfo *function, Datum *state)
{
	if (next_call_hook != NULL)
		next_call_hook(event, function, state);
	if (event == FHET_START && function->fn_nargs == 0 &&
		get_func_rettype(function->fn_oid) == TRIGGEROID)
	{
		Assert(function->fn_addr != call_trigger);
		pending = function->fn_addr;
		function->fn_addr = call_trigger;
	}
}

void
row_triggers_init(void)
{
	next_needs_hook = needs_fmgr_hook;
	needs_fmgr_hook = needs_call_hook;
	next_call_hook = fmgr_hook;
	fmgr_hook = on_call;
}
