/*
 * key_timing.c
 *	  Shows a trigger the referring rows that it would find on one server, or stops it.
 *
 * In PostgreSQL a foreign key acts in an AFTER trigger of its own, which takes its turn
 * by its name.  What that sets off in turn comes after all of the table's triggers.  But
 * a worker does everything as it changes a shard's row, and nothing for a replicated
 * table until the statement's rows are sent there.
 *
 * So before a write's first change on a worker we note how far that has come, and a
 * trigger that is too late reads the referring tables as of then.  Anything else that is
 * out of step is refused, and only if a trigger does come to such a table.  A volatile
 * function is treated as a BEFORE trigger is.
 */
#include "postgres.h"

#include "tcop/pquery.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "base/plan_tree.h"
#include "base/roll.h"
#include "catalog/keys.h"
#include "catalog/tables.h"
#include "write/as_of.h"
#include "write/key_timing.h"

/* How the names of a key's triggers begin, and of those that update the replicas. */
#define KEY_TRIGGER "RI_ConstraintTrigger_a"
#define REPLICA_TRIGGER "join_opt_replica_"

/* A trigger that is running. */
typedef struct Firing
{
	const struct Firing *outer;
	const TriggerData *trigger;
} Firing;

typedef struct Start
{
	Oid server;
	int64 command; /* as as_of_now() gives it */
} Start;

/* A running write that sends its rows one at a time.  It goes with its EState. */
typedef struct Write
{
	RollEntry entry;
	const EState *query;
	const Firing *caller; /* its own triggers are called from within this one */
	Oid tree;
	Bitmapset *changed; /* the attributes that an UPDATE has changed so far */
	KeyReach reach;
	List *starts;
} Write;

static const Firing *firing = NULL;
static RollEntry *writes = NULL;

Datum
key_timing_fire(PGFunction function, FunctionCallInfo fcinfo)
{
	Firing own = {firing, (TriggerData *) fcinfo->context};
	volatile Datum row = 0;

	firing = &own;
	PG_TRY();
	{
		row = function(fcinfo);
	}
	PG_FINALLY();
	{
		firing = own.outer;
	}
	PG_END_TRY();
	return row;
}

static Write *
write_of(const EState *query, Oid tree)
{
	Write *write;

	foreach_record (Write, known, writes)
		if (known->query == query && known->tree == tree)
			return known;
	write = roll_add(&writes, query, query->es_query_cxt, sizeof(Write));
	*write = (Write){write->entry, query, firing, tree};
	return write;
}

/*
 * Returns attributes of the root, or the whole row for a DELETE.  A BEFORE trigger can
 * change a column that the statement does not assign.
 */
static Bitmapset *
changed_columns(const ResultRelInfo *target, TupleTableSlot *new_row, Oid tree)
{
	TupleTableSlot *old_row = target->ri_oldTupleSlot;
	Bitmapset *changed = NULL;

	if (new_row == NULL)
		return bms_make_singleton(InvalidAttrNumber);
	slot_getallattrs(old_row);
	slot_getallattrs(new_row);
	for (int i = 0; i < new_row->tts_tupleDescriptor->natts; i++)
	{
		const FormData_pg_attribute *column =
			TupleDescAttr(new_row->tts_tupleDescriptor, i);

		if (!column->attisdropped &&
			(old_row->tts_isnull[i] != new_row->tts_isnull[i] ||
			 (!new_row->tts_isnull[i] &&
			  !datum_image_eq(old_row->tts_values[i], new_row->tts_values[i],
							  column->attbyval, column->attlen))))
			changed = bms_add_member(changed, get_attnum(tree, NameStr(column->attname)));
	}
	return changed;
}

static const Start *
start_on(const Write *write, Oid server)
{
	ListCell *cell;

	foreach (cell, write->starts)
		if (((Start *) lfirst(cell))->server == server)
			return lfirst(cell);
	return NULL;
}

void
key_timing_note_row(EState *query, ResultRelInfo *target, const Worker *worker,
					TupleTableSlot *new_row)
{
	Write *write = write_of(query, catalog_tree_of(worker->table));
	Bitmapset *changed = changed_columns(target, new_row, write->tree);
	MemoryContext caller = MemoryContextSwitchTo(query->es_query_cxt);

	if (!bms_is_subset(changed, write->changed))
	{
		write->changed = bms_add_members(write->changed, changed);
		write->reach = keys_reach_by_steps(
			write->tree, bms_is_member(InvalidAttrNumber, write->changed),
			write->changed);
	}
	if (write->reach.first != NIL && start_on(write, worker->server) == NULL)
	{
		Start *start = palloc(sizeof(Start));

		*start = (Start){worker->server, as_of_now(worker)};
		write->starts = lappend(write->starts, start);
	}
	MemoryContextSwitchTo(caller);
}

/* Would PostgreSQL have fired the keys' own triggers before this one? */
static bool
follows_keys(const TriggerData *trigger)
{
	return TRIGGER_FIRED_AFTER(trigger->tg_event) &&
		   (TRIGGER_FIRED_FOR_STATEMENT(trigger->tg_event) ||
			strcmp(trigger->tg_trigger->tgname, KEY_TRIGGER) > 0);
}

static bool
is_past_keys(const Write *write)
{
	for (const Firing *each = firing; each != write->caller; each = each->outer)
		if (each->outer == write->caller)
			return follows_keys(each->trigger);
	return false;
}

/* Has the write changed this tree, while PostgreSQL would not have yet? */
static bool
is_ahead(const Write *write, Oid tree)
{
	return list_member_oid(write->reach.later, tree) ||
		   (list_member_oid(write->reach.first, tree) && !is_past_keys(write));
}

static bool
is_replicated(Relation table)
{
	for (int i = 0; i < table->trigdesc->numtriggers; i++)
		if (strcmp(table->trigdesc->triggers[i].tgname, REPLICA_TRIGGER "write") == 0)
			return true;
	return false;
}

/*
 * Is the tree out of step with this trigger, beyond repair?  That concerns those which
 * have no Write.  A trigger that has been deferred to the commit runs in no portal.
 */
static bool
is_lost_to(const TriggerData *trigger, Oid tree)
{
	Relation table = trigger->tg_relation;
	bool is_sharded = table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
	bool is_late =
		TRIGGER_FIRED_FOR_STATEMENT(trigger->tg_event) &&
		(is_sharded || strcmp(trigger->tg_trigger->tgname, REPLICA_TRIGGER) > 0);
	KeyReach reach;

	if (!follows_keys(trigger) || TRIGGER_FIRED_BY_INSERT(trigger->tg_event) ||
		TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event) ||
		(trigger->tg_trigger->tgdeferrable && ActivePortal == NULL) ||
		(is_sharded ? !is_late : !is_replicated(table)))
		return false;
	reach = keys_reach_by_steps(RelationGetRelid(table),
								TRIGGER_FIRED_BY_DELETE(trigger->tg_event),
								keys_assigned(trigger->tg_updatedcols));
	return list_member_oid(is_late ? reach.later : reach.first, tree);
}

/* Returns the referenced table of such a trigger, if one is running. */
static Oid
loser_of(Oid tree)
{
	for (const Firing *each = firing; each != NULL; each = each->outer)
		if (is_lost_to(each->trigger, tree))
			return RelationGetRelid(each->trigger->tg_relation);
	return InvalidOid;
}

/* Returns the referenced table, or InvalidOid if the tree is as it should be. */
static Oid
cause_of(Oid tree)
{
	foreach_record (Write, write, writes)
		if (is_ahead(write, tree))
			return write->tree;
	return loser_of(tree);
}

static bool
is_quiet(void)
{
	return firing == NULL && writes == NULL;
}

bool
key_timing_is_off(Oid table)
{
	return !is_quiet() && OidIsValid(cause_of(catalog_tree_of(table)));
}

static void
refuse(Oid tree, Oid referenced)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("cannot use sharded table \"%s\" here, while a statement changes \"%s\"",
			   get_rel_name(tree), get_rel_name(referenced)),
		errdetail(
			"The workers carry out a foreign key's action at another moment than PostgreSQL does, so this would find other rows."),
		errhint(
			"Read the referring rows in a BEFORE trigger, or deal with them in a statement of their own."));
}

void
key_timing_require_right(Oid table)
{
	if (key_timing_is_off(table))
		refuse(catalog_tree_of(table), cause_of(catalog_tree_of(table)));
}

/* An old snapshot will do if it hides nothing of the tree but the actions to come. */
static bool
can_go_back(const Write *write, Oid tree)
{
	return tree != write->tree && !as_of_others_wrote(write->query, tree) &&
		   !(list_member_oid(write->reach.first, tree) && is_past_keys(write));
}

static void
set_back(ForeignScanState *scan, const Write *write, List *trees)
{
	const Start *start = start_on(write, ((ForeignScan *) scan->ss.ps.plan)->fs_server);
	Oid ahead = InvalidOid;
	bool is_possible = true;
	ListCell *cell;

	foreach (cell, trees)
	{
		if (is_ahead(write, lfirst_oid(cell)))
			ahead = lfirst_oid(cell);
		is_possible &= can_go_back(write, lfirst_oid(cell));
	}
	if (start == NULL || !OidIsValid(ahead))
		return;
	if (!is_possible || start->command == 0)
		refuse(ahead, write->tree);
	as_of_pin(scan, start->command);
}

void
key_timing_add_scan(ForeignScanState *scan)
{
	List *trees = NIL;
	ListCell *cell;

	if (is_quiet())
		return;
	foreach (cell, plan_tables_of_scan(scan))
	{
		trees = lappend_oid(trees, catalog_tree_of(lfirst_oid(cell)));
		if (OidIsValid(loser_of(llast_oid(trees))))
			refuse(llast_oid(trees), loser_of(llast_oid(trees)));
	}
	foreach_record (Write, write, writes)
		set_back(scan, write, trees);
}
