/*
 * stock_repeats.c
 *	  Deals with a row that has changed before a row-by-row write comes to it.
 *
 * If the statement itself has changed it, by a repeat of its join or in another part,
 * PostgreSQL passes over the row before any trigger fires.  If a trigger or a function
 * has, the write would be lost, and it raises an error.  It can tell neither of a foreign
 * row.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "foreign/foreign.h"
#include "utils/rel.h"

#include "base/roll.h"
#include "catalog/workers.h"
#include "executor/stock/stock_repeats.h"
#include "executor/stock/stock_rows.h"
#include "write/as_of.h"

struct Repeats
{
	RollEntry entry;
	ModifyTableState *write;
	bool acts_on_itself;
	AttrNumber ctid_column;
	HTAB *changed; /* of ChangedPage; NULL if nothing could come to a row again */
};

typedef struct PageId
{
	Oid shard;
	BlockNumber page;
} PageId;

typedef struct ChangedPage
{
	PageId id;
	Bitmapset *lines;
} ChangedPage;

static RollEntry *running = NULL;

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

Repeats *
stock_repeats_begin(ModifyTableState *write, bool acts_on_itself)
{
	const ModifyTable *plan = (ModifyTable *) write->ps.plan;
	HASHCTL layout = {.keysize = sizeof(PageId),
					  .entrysize = sizeof(ChangedPage),
					  .hcxt = CurrentMemoryContext};
	Repeats *repeats;
	bool has_trigger = false;

	if (bms_num_members(plan->fdwDirectModifyPlans) == write->mt_nrels ||
		(plan->operation != CMD_UPDATE && plan->operation != CMD_DELETE))
		return NULL;
	repeats = roll_add(&running, write->ps.state, CurrentMemoryContext, sizeof(Repeats));
	*repeats = (Repeats){
		.entry = repeats->entry,
		.write = write,
		.acts_on_itself = acts_on_itself && plan->fdwDirectModifyPlans == NULL,
		.ctid_column = ExecFindJunkAttributeInTlist(outerPlan(plan)->targetlist, "ctid")};

	/* A write marks the rows of the other relations that it joins. */
	if (plan->rowMarks != NIL || write->ps.state->es_plannedstmt->hasModifyingCTE)
		repeats->changed = hash_create("join_opt written rows", 16, &layout,
									   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	for (int i = 0; repeats->changed != NULL && i < write->mt_nrels; i++)
		has_trigger |= has_early_trigger(&write->resultRelInfo[i], write->operation);
	return has_trigger || repeats->acts_on_itself ? repeats : NULL;
}

static ItemPointer
ctid_of(const Repeats *repeats, TupleTableSlot *source)
{
	bool is_null;

	Assert(AttributeNumberIsValid(repeats->ctid_column));
	return (ItemPointer) DatumGetPointer(
		ExecGetJunkAttribute(source, repeats->ctid_column, &is_null));
}

static PageId
page_of(const ResultRelInfo *target, ItemPointer ctid)
{
	return (PageId){RelationGetRelid(target->ri_RelationDesc),
					ItemPointerGetBlockNumberNoCheck(ctid)};
}

static bool
was_changed_by(const EState *query, const ResultRelInfo *target, ItemPointer ctid)
{
	PageId id = page_of(target, ctid);

	foreach_record (Repeats, part, running)
	{
		const ChangedPage *page = part->write->ps.state == query && part->changed != NULL
									  ? hash_search(part->changed, &id, HASH_FIND, NULL)
									  : NULL;

		if (page != NULL &&
			bms_is_member(ItemPointerGetOffsetNumberNoCheck(ctid), page->lines))
			return true;
	}
	return false;
}

bool
stock_repeats_is_done(Repeats *repeats, TupleTableSlot *row)
{
	ModifyTableState *write = repeats->write;
	AttrNumber shard_column = (AttrNumber) write->mt_resultOidAttno;
	ResultRelInfo *target = write->resultRelInfo;
	bool is_null;

	if (AttributeNumberIsValid(shard_column))
		target = ExecLookupResultRelByOid(
			write, DatumGetObjectId(ExecGetJunkAttribute(row, shard_column, &is_null)),
			false, false);

	/* A partition of another wrapper has no ctid. */
	if (!repeats->acts_on_itself && !has_early_trigger(target, write->operation))
		return false;
	if (was_changed_by(write->ps.state, target, ctid_of(repeats, row)))
		return true;
	if (repeats->acts_on_itself &&
		!stock_rows_is_unchanged(target, write->ps.state, ctid_of(repeats, row)))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"a foreign key has changed a row of \"%s\" before this statement came to it",
				RelationGetRelationName(write->rootResultRelInfo->ri_RelationDesc)),
			errdetail("The statement runs through postgres_fdw, row by row."),
			errhint(
				"join_opt.advise() tells why. Or change the referring rows in an earlier statement."));
	return false;
}

static Repeats *
repeats_of(const ResultRelInfo *target)
{
	foreach_record (Repeats, repeats, running)
	{
		const ResultRelInfo *first = repeats->write->resultRelInfo;

		if (target >= first && target < first + repeats->write->mt_nrels)
			return repeats;
	}
	return NULL;
}

static void
note_change(Repeats *repeats, const ResultRelInfo *target, ItemPointer ctid)
{
	MemoryContext caller = MemoryContextSwitchTo(repeats->write->ps.state->es_query_cxt);
	PageId id = page_of(target, ctid);
	bool is_known;
	ChangedPage *page = hash_search(repeats->changed, &id, HASH_ENTER, &is_known);

	page->lines = bms_add_member(is_known ? page->lines : NULL,
								 ItemPointerGetOffsetNumberNoCheck(ctid));
	MemoryContextSwitchTo(caller);
}

/* A hand-made shard's own trigger may also have skipped the row, unchanged. */
void
stock_repeats_note_outcome(ResultRelInfo *target, TupleTableSlot *source, bool was_found)
{
	Repeats *repeats = repeats_of(target);
	EState *query;
	ItemPointer ctid;

	if (repeats == NULL)
		return;
	query = repeats->write->ps.state;
	ctid = ctid_of(repeats, source);
	if (was_found && repeats->changed != NULL)
		note_change(repeats, target, ctid);
	if (!was_found &&
		as_of_others_wrote(query, RelationGetRelid(target->ri_RelationDesc)) &&
		!was_changed_by(query, target, ctid) &&
		!stock_rows_is_unchanged(target, query, ctid))
		ereport(
			ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
			errmsg(
				"a trigger or function of this statement has changed a row that the statement was about to change"),
			errhint("Change other rows in an AFTER trigger, or in another statement."));
}
