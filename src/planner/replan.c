/*
 * replan.c
 *	  Plans a statement again, as it starts, if a worker has changed since it was planned.
 *
 * A plan relies on what its workers were: their version, their collation, whether they
 * had the extension, and knew the session's time zone.  A cached plan can outlive that,
 * and nothing on the coordinator says so.  We learn of it when we open the workers'
 * transactions, and by then PostgreSQL has chosen the plan.  It has no hook through
 * which a cached plan could be turned down.
 *
 * So a plan carries a copy of its query.  Before the executor starts, the workers are
 * confirmed, and a plan that is out of date is exchanged for a new one.  Nothing has run
 * at that point, so no row is sent twice and no function is called twice.  The copy is
 * valid and its tables are locked, or PostgreSQL would not be starting the old plan.
 *
 * The new plan serves one execution.  For later ones, the handshake has reset the plan
 * cache.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "base/plan_tree.h"
#include "catalog/replicas.h"
#include "commit/own_writes.h"
#include "planner/replan.h"
#include "protocol/stage_plan.h"
#include "remote/handshake.h"
#include "remote/likeness.h"
#include "write/key_timing.h"

/* In one scan of a plan the last private member lists these.  Elsewhere it is NIL. */
typedef enum SourceMember
{
	SOURCE_QUERY,
	SOURCE_CURSOR_OPTIONS,
	SOURCE_IS_GENERIC,
	SOURCE_REVISION /* of the handshake, when planning began */
} SourceMember;

static ExecutorStart_hook_type next_start_hook;

static List *
our_scans(const PlannedStmt *plan)
{
	List *scans = NIL;
	ListCell *cell;

	/* Any scan of ours sets this, so most other plans need not be searched. */
	if (!plan->dependsOnRole)
		return NIL;
	foreach (cell, plan_nodes(lcons(plan->planTree, list_copy(plan->subplans))))
		if (IsA(lfirst(cell), CustomScan) &&
			((CustomScan *) lfirst(cell))->methods == &join_opt_scan_methods)
			scans = lappend(scans, lfirst(cell));
	return scans;
}

List *
replan_save_source(const Query *query, int cursor_options, bool is_generic)
{
	return list_make4(copyObjectImpl(query), makeInteger(cursor_options),
					  makeBoolean(is_generic), makeInteger(handshake_revision()));
}

void
replan_attach_source(PlannedStmt *plan, List *source)
{
	ListCell *cell;

	foreach (cell, our_scans(plan))
	{
		CustomScan *scan = lfirst(cell);

		scan->custom_private = lappend(scan->custom_private,
									   foreach_current_index(cell) == 0 ? source : NIL);
	}
}

static List *
readers_of(const StagePlan *plan)
{
	List *readers = NIL;

	for (int i = 0; i < plan->nreaders; i++)
		if (!((Worker *) list_nth(plan->workers, i))->is_spared)
			readers = lappend(readers, list_nth(plan->workers, i));
	return readers;
}

static bool
share_traits(List *workers, List *traits)
{
	ListCell *cell;

	likeness_ask(workers, traits);
	foreach (cell, workers)
		if (likeness_difference(lfirst(cell), traits) != NULL)
			return false;
	return true;
}

static bool
has_settled_replicas(const StagePlan *plan)
{
	ListCell *cell;

	foreach (cell, plan->masters)
		if (!replicas_are_settled((Oid) lfirst_int(cell)))
			return false;
	return true;
}

/* Confirms the workers of these StagePlans. */
static bool
are_up_to_date(List *plans, List *source)
{
	List *workers = NIL;
	ListCell *cell;

	foreach (cell, plans)
		workers = list_concat(workers, readers_of(lfirst(cell)));
	handshake_confirm(workers);
	if (source == NIL)
		return true;
	if (intVal(list_nth(source, SOURCE_REVISION)) != handshake_revision())
		return false;
	foreach (cell, plans)
		if (!share_traits(readers_of(lfirst(cell)),
						  ((StagePlan *) lfirst(cell))->traits) ||
			!has_settled_replicas(lfirst(cell)))
			return false;
	return true;
}

/*
 * Only the planner can tell whether the other role's writes matter to these StagePlans.
 */
static bool
may_miss_own_writes(List *plans)
{
	ListCell *plan;
	ListCell *cell;

	foreach (plan, plans)
		foreach (cell, ((StagePlan *) lfirst(plan))->workers)
			if (own_writes_elsewhere(lfirst(cell)))
				return true;
	return false;
}

/* Only a scan of postgres_fdw can be set back by itself. */
static bool
may_see_keys_act(const PlannedStmt *statement)
{
	ListCell *cell;

	foreach (cell, plan_foreign_tables(statement->rtable))
		if (key_timing_is_off(lfirst_oid(cell)))
			return true;
	return false;
}

static bool
collect_started_plans(PlanState *node, void *plans)
{
	if (IsA(node, CustomScanState) &&
		((CustomScan *) node->plan)->methods == &join_opt_scan_methods)
		*(List **) plans = lappend(
			*(List **) plans, unconstify(StagePlan *, ((StagePlanState *) node)->plan));
	return planstate_tree_walker(node, collect_started_plans, plans);
}

/*
 * Starts the executor, unless the plan is out of date; then it returns the plan's source.
 * Which workers pruning leaves shows only once it has started.  A SELECT can be ended
 * again at that point, with nothing done.
 */
static List *
start_unless_outdated(QueryDesc *query, int flags, bool is_new)
{
	const PlannedStmt *statement = query->plannedstmt;
	List *scans = flags & EXEC_FLAG_EXPLAIN_ONLY ? NIL : our_scans(statement);
	List *source = scans ? llast(linitial_node(CustomScan, scans)->custom_private) : NIL;
	List *plans = NIL;
	bool starts_first = false;
	ListCell *cell;

	foreach (cell, scans)
	{
		plans = lappend(plans, stage_plan_unpack(
								   list_nth(lfirst_node(CustomScan, cell)->custom_private,
											SCAN_PRIVATE_PLAN)));
		starts_first |= ((StagePlan *) llast(plans))->is_pruned_later &&
						statement->commandType == CMD_SELECT &&
						!statement->hasModifyingCTE;
	}
	if ((!is_new && source != NIL &&
		 (may_miss_own_writes(plans) || may_see_keys_act(statement))) ||
		(!starts_first && !are_up_to_date(plans, source)))
		return source;
	(next_start_hook ? next_start_hook : standard_ExecutorStart)(query, flags);
	if (!starts_first)
		return NIL;

	plans = NIL;
	collect_started_plans(query->planstate, &plans);
	if (are_up_to_date(plans, source))
		return NIL;
	standard_ExecutorFinish(query);
	standard_ExecutorEnd(query);
	return source;
}

static PlannedStmt *
plan_again(const QueryDesc *query, List *source, int flags)
{
	int options = intVal(list_nth(source, SOURCE_CURSOR_OPTIONS));

	/*
	 * Given their values, the planner would compute what a generic plan may never reach.
	 */
	ParamListInfo parameters =
		boolVal(list_nth(source, SOURCE_IS_GENERIC)) ? NULL : query->params;

	/* A cursor scrolls unasked if its old plan could, so the new one has to as well. */
	if (flags & EXEC_FLAG_BACKWARD)
		options |= CURSOR_OPT_SCROLL;
	return pg_plan_query(copyObject(list_nth_node(Query, source, SOURCE_QUERY)),
						 query->sourceText, options, parameters);
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext memory = NULL;
	List *source;

	/* A new plan may use other workers, of which one may have changed too. */
	while ((source = start_unless_outdated(query, flags, memory != NULL)) != NIL)
	{
		if (memory == NULL)
			memory = AllocSetContextCreate(caller, "join_opt new plan",
										   ALLOCSET_DEFAULT_SIZES);
		MemoryContextSwitchTo(memory);
		query->plannedstmt = plan_again(query, source, flags);
		MemoryContextSwitchTo(caller);
	}

	/* An SQL function keeps its old plan, and may be called for any number of rows. */
	if (memory != NULL)
		MemoryContextSetParent(memory, query->estate->es_query_cxt);
}

void
replan_init(void)
{
	next_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = on_executor_start;
}
