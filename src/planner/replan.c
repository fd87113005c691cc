/*
 * replan.c
 *	  Plans a statement again, as it starts, if a worker has changed since it was planned.
 *
 * A plan relies on what its workers were: their version, their collation, whether they
 * had the extension, and knew the session's time zone.  A cached plan can outlive that,
 *and nothing on the coordinator says so.  We learn of it when we open the workers'
 *transactions, and by then PostgreSQL has chosen the plan.  It has no hook through which
 *a cached plan could be turned down.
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
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "base/plan_tree.h"
#include "planner/replan.h"
#include "protocol/stage_plan.h"
#include "remote/handshake.h"
#include "remote/likeness.h"

/* In one scan of a plan the last private member lists these.  Elsewhere it is NIL. */
typedef enum SourceMember
{
	SOURCE_QUERY,
	SOURCE_CURSOR_OPTIONS,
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
replan_save_source(const Query *query, int cursor_options)
{
	return list_make3(copyObjectImpl(query), makeInteger(cursor_options),
					  makeInteger(handshake_revision()));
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
readers_of(const CustomScan *scan, List **traits)
{
	StagePlan *plan =
		stage_plan_unpack(list_nth(scan->custom_private, SCAN_PRIVATE_PLAN));

	*traits = plan->traits;
	return list_truncate(plan->workers, plan->nreaders);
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

/* Confirms the plan's workers.  Returns its source if it is out of date, and else NIL. */
static List *
find_outdated_source(const PlannedStmt *plan)
{
	List *scans = our_scans(plan);
	List *source = scans ? llast(linitial_node(CustomScan, scans)->custom_private) : NIL;
	List *workers = NIL;
	List *traits;
	ListCell *cell;

	foreach (cell, scans)
		workers = list_concat(workers, readers_of(lfirst(cell), &traits));
	handshake_confirm(workers);
	if (source == NIL ||
		intVal(list_nth(source, SOURCE_REVISION)) != handshake_revision())
		return source;
	foreach (cell, scans)
	{
		workers = readers_of(lfirst(cell), &traits);
		if (!share_traits(workers, traits))
			return source;
	}
	return NIL;
}

static PlannedStmt *
plan_again(const QueryDesc *query, List *source, int flags)
{
	int options = intVal(list_nth(source, SOURCE_CURSOR_OPTIONS));

	/* A cursor scrolls unasked if its old plan could, so the new one has to as well. */
	if (flags & EXEC_FLAG_BACKWARD)
		options |= CURSOR_OPT_SCROLL;
	return pg_plan_query(copyObject(list_nth_node(Query, source, SOURCE_QUERY)),
						 query->sourceText, options, query->params);
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext memory = NULL;
	List *source;

	/* A new plan may use other workers, of which one may have changed too. */
	while (!(flags & EXEC_FLAG_EXPLAIN_ONLY) &&
		   (source = find_outdated_source(query->plannedstmt)) != NIL)
	{
		if (memory == NULL)
			memory = AllocSetContextCreate(caller, "join_opt new plan",
										   ALLOCSET_DEFAULT_SIZES);
		MemoryContextSwitchTo(memory);
		query->plannedstmt = plan_again(query, source, flags);
		MemoryContextSwitchTo(caller);
	}
	(next_start_hook ? next_start_hook : standard_ExecutorStart)(query, flags);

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
