/*
 * stock_values.c
 *	  The hooks that guard the values which postgres_fdw moves for a worker's table.
 *
 * Reads are put right; see stock_reads.c.  Writes cannot be, since postgres_fdw sets up a
 * partition only when a row is routed there.  So a write is refused if a setting of the
 * session would change a value that it stores or returns.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "foreign/foreign.h"
#include "parser/parsetree.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/text_modes.h"
#include "catalog/workers.h"
#include "executor/stock/copy_rows.h"
#include "executor/stock/stock_order.h"
#include "executor/stock/stock_pruning.h"
#include "executor/stock/stock_values.h"
#include "write/as_of.h"
#include "write/onlookers.h"

static ExecutorStart_hook_type next_start_hook;
static ProcessUtility_hook_type next_utility_hook;

/* A worker's session prints and reads money as the coordinator's do before any SET. */
static bool
has_own_money_format(void)
{
	char *usual_locale = pstrdup(GetConfigOptionResetString("lc_monetary"));
	char *own;
	int level;
	bool differs;

	if (strcmp(usual_locale, locale_monetary) == 0)
		return false;
	own = text_modes_money_sample();
	level = NewGUCNestLevel();
	text_modes_use_money_of(usual_locale);
	differs = strcmp(own, text_modes_money_sample()) != 0;
	AtEOXact_GUC(true, level);
	return differs;
}

static bool
has_shard_on_worker(Oid table)
{
	List *members = find_all_inheritors(table, NoLock, NULL);
	ListCell *cell;

	foreach (cell, members)
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE &&
			catalog_is_worker(GetForeignTable(lfirst_oid(cell))->serverid))
			return true;
	return false;
}

static bool
may_hold_array(Oid type)
{
	return type_is_array_domain(type) || type_is_rowtype(type);
}

static void
refuse_for_columns(Oid table, bool (*is_affected)(Oid type), const char *setting)
{
	Relation relation = table_open(table, AccessShareLock);
	TupleDesc columns = RelationGetDescr(relation);

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (!column->attisdropped && is_affected(column->atttypid) &&
			has_shard_on_worker(table))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot write to \"%s\" under this session's %s",
					   RelationGetRelationName(relation), setting),
				errdetail(
					"The setting would change the values of column \"%s\" on their way to or from a worker.",
					NameStr(column->attname)),
				errhint("Run the statement under the default value of %s.", setting));
	}
	table_close(relation, NoLock);
}

static void
check_write(const Plan *plan, List *range_table)
{
	const ModifyTable *write = (const ModifyTable *) plan;
	bool returns;
	Oid table;

	if (plan == NULL || !IsA(plan, ModifyTable))
		return;
	table = rt_fetch(write->nominalRelation, range_table)->relid;
	returns = write->returningLists != NIL;
	if ((returns || write->operation != CMD_DELETE) && has_own_money_format())
		refuse_for_columns(table, text_modes_type_has_money, "lc_monetary");
	if (returns && !Array_nulls)
		refuse_for_columns(table, may_hold_array, "array_nulls");
}

static bool
has_foreign_table(const PlannedStmt *statement)
{
	ListCell *cell;

	foreach (cell, statement->rtable)
		if (lfirst_node(RangeTblEntry, cell)->relkind == RELKIND_FOREIGN_TABLE)
			return true;
	return false;
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	const PlannedStmt *statement = query->plannedstmt;
	bool is_remote = join_opt_settings.enabled && has_foreign_table(statement);
	ListCell *cell;

	if (is_remote)
		stock_pruning_avoid_failures(query);
	(next_start_hook ? next_start_hook : standard_ExecutorStart)(query, flags);
	if ((flags & EXEC_FLAG_EXPLAIN_ONLY) || !join_opt_settings.enabled)
		return;
	check_write(statement->planTree, statement->rtable);
	foreach (cell, statement->subplans)
		check_write(lfirst(cell), statement->rtable);
	if (stable_function_may_look(statement))
		as_of_expect_stable_function(query->estate);
	if (is_remote)
		stock_values_protect_reads(query);
	if (is_remote || stable_function_may_look(statement))
		stock_order_reads_first(query);
}

static void
on_utility(PlannedStmt *statement, const char *text, bool is_read_only,
		   ProcessUtilityContext context, ParamListInfo parameters,
		   QueryEnvironment *environment, DestReceiver *receiver,
		   QueryCompletion *completion)
{
	const CopyStmt *copy = (const CopyStmt *) statement->utilityStmt;
	bool is_copy = IsA(copy, CopyStmt) && copy->is_from;
	uint64 dropped;

	if (is_copy && join_opt_settings.enabled && has_own_money_format())
		refuse_for_columns(RangeVarGetRelid(copy->relation, RowExclusiveLock, false),
						   text_modes_type_has_money, "lc_monetary");
	(next_utility_hook ? next_utility_hook : standard_ProcessUtility)(
		statement, text, is_read_only, context, parameters, environment, receiver,
		completion);

	/* COPY has counted each row that we took. */
	dropped = is_copy ? copy_rows_take_dropped() : 0;
	if (completion != NULL)
		completion->nprocessed -= Min(dropped, completion->nprocessed);
}

void
stock_values_init(void)
{
	next_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = on_executor_start;
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
}
