/*
 * stock_new_rows.c
 *	  Applies to a written row what PostgreSQL applies only if it stores the row itself.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "foreign/foreign.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "base/settings.h"
#include "catalog/checks.h"
#include "catalog/workers.h"
#include "executor/stock/stock_new_rows.h"
#include "executor/stock/stock_repeats.h"
#include "executor/stock/stock_rows.h"
#include "write/key_timing.h"
#include "write/onlookers.h"

static FdwRoutine stock;

static bool
is_on_worker(Relation shard)
{
	return catalog_is_worker(GetForeignTable(RelationGetRelid(shard))->serverid);
}

static void
check_policies(WCOKind kind, EState *estate, ResultRelInfo *target, TupleTableSlot *row)
{
	if (target->ri_WithCheckOptions != NIL && is_on_worker(target->ri_RelationDesc))
		ExecWithCheckOptions(kind, target, row, estate);
}

/* Constraints are left to the worker, whose clock and session are not ours. */
static void
check_constraints(EState *estate, ResultRelInfo *target, TupleTableSlot **rows, int count)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	bool is_needed = catalog_unsteady_check(target->ri_RelationDesc) != NULL;

	MemoryContextSwitchTo(caller);
	for (int i = 0; is_needed && i < count; i++)
		ExecConstraints(target, rows[i], estate);
}

/* The new rows of an UPDATE that is sent whole would never come here to be checked. */
static bool
plan_direct_modify(PlannerInfo *root, ModifyTable *plan, Index relation, int subplan)
{
	Relation shard = table_open(planner_rt_fetch(relation, root)->relid, NoLock);
	bool needs_rows =
		plan->operation == CMD_UPDATE && catalog_unsteady_check(shard) != NULL;

	table_close(shard, NoLock);
	return !needs_rows && stock.PlanDirectModify(root, plan, relation, subplan);
}

static TupleTableSlot **
insert_rows(EState *estate, ResultRelInfo *target, TupleTableSlot **rows,
			TupleTableSlot **sources, int *count)
{
	check_constraints(estate, target, rows, *count);
	return stock.ExecForeignBatchInsert(estate, target, rows, sources, count);
}

static bool
reads_ctid(Node *node, void *unused)
{
	return node != NULL && ((IsA(node, Var) && ((Var *) node)->varattno ==
												   SelfItemPointerAttributeNumber) ||
							expression_tree_walker(node, reads_ctid, NULL));
}

/* The row may also be one that an UPDATE has moved out of a local partition. */
static TupleTableSlot *
insert_row(EState *estate, ResultRelInfo *target, TupleTableSlot *row,
		   TupleTableSlot *source)
{
	check_policies(WCO_RLS_INSERT_CHECK, estate, target, row);
	check_policies(WCO_RLS_UPDATE_CHECK, estate, target, row);
	check_constraints(estate, target, &row, 1);

	/* The returned row replaces this one, and only a heap tuple's slot keeps its ctid. */
	if (!TTS_IS_HEAPTUPLE(row) && reads_ctid((Node *) target->ri_returningList, NULL))
		row = ExecCopySlot(ExecGetReturningSlot(estate, target), row);
	return stock.ExecForeignInsert(estate, target, row, source);
}

/* No move could take a row out of the partition that the UPDATE names. */
static void
check_named_partition(EState *estate, ResultRelInfo *target, TupleTableSlot *row)
{
	ResultRelInfo *named = target->ri_RootResultRelInfo;
	TupleConversionMap *map;

	if (named == NULL || !named->ri_RelationDesc->rd_rel->relispartition)
		return;
	map = ExecGetChildToRootMap(target);
	if (map != NULL)
		row = execute_attr_map_slot(map->attrMap, row,
									MakeTupleTableSlot(map->outdesc, &TTSOpsVirtual));
	(void) ExecPartitionCheck(named, row, estate, true);
}

/* Only a trigger or a volatile function could see a foreign key act. */
static void
before_change(EState *estate, ResultRelInfo *target, TupleTableSlot *new_row)
{
	MemoryContext caller;
	Worker worker;

	if (!join_opt_settings.enabled ||
		(target->ri_TrigDesc == NULL &&
		 !volatile_function_may_look(estate->es_plannedstmt)))
		return;
	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	worker = stock_rows_writer(target, estate);
	key_timing_note_row(estate, target, &worker, new_row);
	MemoryContextSwitchTo(caller);
}

static TupleTableSlot *
delete_row(EState *estate, ResultRelInfo *target, TupleTableSlot *row,
		   TupleTableSlot *source)
{
	before_change(estate, target, NULL);
	row = stock.ExecForeignDelete(estate, target, row, source);
	stock_repeats_note_outcome(target, source, row != NULL);
	return row;
}

/* postgres_fdw would leave a row with a new key in a shard where no query finds it. */
static TupleTableSlot *
update_row(EState *estate, ResultRelInfo *target, TupleTableSlot *row,
		   TupleTableSlot *source)
{
	Relation shard = target->ri_RelationDesc;

	check_policies(WCO_RLS_UPDATE_CHECK, estate, target, row);
	if (join_opt_settings.enabled && shard->rd_rel->relispartition &&
		!ExecPartitionCheck(target, row, estate, false) && is_on_worker(shard))
	{
		check_named_partition(estate, target, row);
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot move a row out of shard \"%s\"",
				   RelationGetRelationName(shard)),
			errdetail("This UPDATE runs through postgres_fdw, which cannot move rows."),
			errhint(
				"join_opt.advise() tells why. Or insert the new row and delete the old one."));
	}
	check_constraints(estate, target, &row, 1);
	before_change(estate, target, row);
	row = stock.ExecForeignUpdate(estate, target, row, source);
	stock_repeats_note_outcome(target, source, row != NULL);
	return row;
}

void
stock_new_rows_wrap(FdwRoutine *routine)
{
	stock = *routine;
	routine->PlanDirectModify = plan_direct_modify;
	routine->ExecForeignInsert = insert_row;
	routine->ExecForeignBatchInsert = insert_rows;
	routine->ExecForeignUpdate = update_row;
	routine->ExecForeignDelete = delete_row;
}
