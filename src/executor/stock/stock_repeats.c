/*
 * stock_repeats.c
 *	  Finds the rows that an UPDATE or a DELETE has changed already.
 *
 * PostgreSQL passes over such a row before any trigger fires, but it cannot tell that of
 * a foreign row.  Having seen the row is not enough, since a trigger may have skipped it.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "base/settings.h"
#include "catalog/tables.h"
#include "catalog/workers.h"
#include "executor/stock/stock_repeats.h"
#include "executor/stock/stock_rows.h"

struct Repeats
{
	ModifyTableState *write;
	bool acts_on_itself;
	AttrNumber ctid_column;
	HTAB *seen; /* of RowId */
};

typedef struct RowId
{
	Oid shard;
	ItemPointerData ctid;
	int16 padding;
} RowId;

static bool
has_early_trigger(const ResultRelInfo *target, CmdType command)
{
	const TriggerDesc *triggers = target->ri_TrigDesc;

	return target->ri_FdwRoutine != NULL && triggers != NULL &&
		   ((command == CMD_UPDATE && triggers->trig_update_before_row) ||
			(command == CMD_DELETE && triggers->trig_delete_before_row)) &&
		   catalog_is_worker(
			   GetForeignTable(RelationGetRelid(target->ri_RelationDesc))->serverid);
}

bool
stock_repeats_has_trigger(const ModifyTableState *write)
{
	for (int i = 0; i < write->mt_nrels; i++)
		if (has_early_trigger(&write->resultRelInfo[i], write->operation))
			return true;
	return false;
}

Repeats *
stock_repeats_begin(ModifyTableState *write, bool acts_on_itself)
{
	const ModifyTable *plan = (ModifyTable *) write->ps.plan;
	HASHCTL layout = {.keysize = sizeof(RowId),
					  .entrysize = sizeof(RowId),
					  .hcxt = CurrentMemoryContext};
	Repeats *repeats;

	/* A write marks the rows of the other relations that it joins. */
	if (!(plan->rowMarks != NIL && stock_repeats_has_trigger(write)) &&
		!(acts_on_itself && plan->fdwDirectModifyPlans == NULL))
		return NULL;
	repeats = palloc(sizeof(Repeats));
	*repeats =
		(Repeats){write, acts_on_itself,
				  ExecFindJunkAttributeInTlist(outerPlan(plan)->targetlist, "ctid"),
				  hash_create("join_opt written rows", 256, &layout,
							  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	Assert(AttributeNumberIsValid(repeats->ctid_column));
	return repeats;
}

bool
stock_repeats_is_done(Repeats *repeats, TupleTableSlot *row)
{
	ModifyTableState *write = repeats->write;
	AttrNumber shard_column = (AttrNumber) write->mt_resultOidAttno;
	ResultRelInfo *target = write->resultRelInfo;
	RowId id = {0};
	Worker worker;
	bool is_null;
	bool is_repeat;

	if (AttributeNumberIsValid(shard_column))
		target = ExecLookupResultRelByOid(
			write, DatumGetObjectId(ExecGetJunkAttribute(row, shard_column, &is_null)),
			false, false);
	if (!repeats->acts_on_itself && !has_early_trigger(target, write->operation))
		return false;
	id.shard = RelationGetRelid(target->ri_RelationDesc);
	id.ctid = *(ItemPointer) DatumGetPointer(
		ExecGetJunkAttribute(row, repeats->ctid_column, &is_null));
	(void) hash_search(repeats->seen, &id, HASH_ENTER, &is_repeat);
	if (!is_repeat && !repeats->acts_on_itself)
		return false;
	worker = (Worker){GetForeignTable(id.shard)->serverid,
					  compat_writing_user(target, write->ps.state), id.shard};
	if (stock_rows_is_unchanged(worker, PointerGetDatum(&id.ctid)))
		return false;
	if (!is_repeat)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"a foreign key has changed a row of \"%s\" before this statement came to it",
				RelationGetRelationName(write->rootResultRelInfo->ri_RelationDesc)),
			errdetail("The statement runs through postgres_fdw, row by row."),
			errhint(
				"join_opt.advise() tells why. Or change the referring rows in an earlier statement."));
	return true;
}

/*
 * PostgreSQL passes over a row that the statement itself has changed, by a repeat of its
 * join or in another part.  If a trigger or a function has, the write would be lost.
 */
void
stock_repeats_check_miss(EState *estate, ResultRelInfo *target, TupleTableSlot *source)
{
	const ModifyTable *plan = (ModifyTable *) estate->es_plannedstmt->planTree;
	Oid shard = RelationGetRelid(target->ri_RelationDesc);
	AttrNumber ctid_column;
	bool is_null;

	if (!join_opt_settings.enabled || estate->es_plannedstmt->hasModifyingCTE ||
		!IsA(plan, ModifyTable) ||
		(plan->rowMarks != NIL && !has_early_trigger(target, plan->operation)) ||
		!catalog_is_managed_shard(shard))
		return;
	ctid_column = ExecFindJunkAttributeInTlist(outerPlan(plan)->targetlist, "ctid");
	if (!stock_rows_is_unchanged((Worker){GetForeignTable(shard)->serverid,
										  compat_writing_user(target, estate), shard},
								 ExecGetJunkAttribute(source, ctid_column, &is_null)))
		ereport(
			ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
			errmsg(
				"a trigger or function of this statement has changed a row that the statement was about to change"),
			errhint("Change other rows in an AFTER trigger, or in another statement."));
}
