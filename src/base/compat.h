/*
 * compat.h
 *	  Every difference between the PostgreSQL versions that we build on, 15 to 18.
 *	  Each shim offers the newest version's form.
 */
#ifndef JOIN_OPT_COMPAT_H
#define JOIN_OPT_COMPAT_H

#include "catalog/pg_type.h"
#include "commands/explain.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "optimizer/paths.h"
#include "storage/latch.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

/* remote/borrow.c relies on postgres_fdw's private plan layout. */
#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "join_opt supports PostgreSQL 15 to 18"
#endif

/* Headers that were split off. */
#if PG_VERSION_NUM >= 160000
#include "parser/parse_relation.h"
#include "varatt.h"
#endif
#if PG_VERSION_NUM >= 170000
#include "storage/dsm_registry.h"
#endif
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#include "utils/datetime.h"
#endif

/* 18 dropped the execute_once argument. */
#if PG_VERSION_NUM < 180000
#define ExecutorRun(query, direction, count) ExecutorRun(query, direction, count, true)
#endif

/* 16 added permissions to the range table, and 18 the unpruned relations. */
#if PG_VERSION_NUM < 160000
#define ExecInitRangeTable(estate, rtable, perms, unpruned)                              \
	ExecInitRangeTable(estate, rtable)
#elif PG_VERSION_NUM < 180000
#define ExecInitRangeTable(estate, rtable, perms, unpruned)                              \
	ExecInitRangeTable(estate, rtable, perms)
#endif

/* Since 17 a resource owner, not a memory context, holds a wait event set. */
#if PG_VERSION_NUM < 170000
#define CreateWaitEventSet(owner, nevents)                                               \
	CreateWaitEventSet(CurrentMemoryContext, nevents)
#endif

/* The columns of pg_database that name an ICU or builtin locale, and its rules. */
#if PG_VERSION_NUM < 160000
#define COMPAT_DATABASE_LOCALE_COLUMNS Anum_pg_database_daticulocale
#elif PG_VERSION_NUM < 170000
#define COMPAT_DATABASE_LOCALE_COLUMNS                                                   \
	Anum_pg_database_daticulocale, Anum_pg_database_daticurules
#else
#define COMPAT_DATABASE_LOCALE_COLUMNS                                                   \
	Anum_pg_database_datlocale, Anum_pg_database_daticurules
#endif

/* The default of postgres_fdw's fdw_tuple_cost rose in 17. */
#define COMPAT_FDW_TUPLE_COST (PG_VERSION_NUM < 170000 ? 0.01 : 0.2)

/*
 * Before 17, PostgreSQL hides a join that has a gate from the join hook and from
 * wrappers.
 */
#define COMPAT_HOOK_SEES_GATED_JOINS (PG_VERSION_NUM >= 170000)

/* 16 moved the role that a foreign scan connects as from the range table to the plan. */
static inline void
compat_set_foreign_relation(ForeignScan *scan, RangeTblEntry *rte, Oid userid)
{
#if PG_VERSION_NUM >= 160000
	scan->fs_base_relids = scan->fs_relids;
	scan->checkAsUser = userid;
#else
	rte->checkAsUser = userid;
#endif
}

static inline Oid
compat_foreign_scan_user(const ForeignScan *scan, const RangeTblEntry *rte)
{
#if PG_VERSION_NUM >= 160000
	return scan->checkAsUser;
#else
	return rte->checkAsUser;
#endif
}

/* 16 moved the privileges that a query needs out of its range table. */
static inline void
compat_check_as_user(Query *query, Oid user)
{
	ListCell *cell;

#if PG_VERSION_NUM >= 160000
	foreach (cell, query->rteperminfos)
		lfirst_node(RTEPermissionInfo, cell)->checkAsUser = user;
#else
	foreach (cell, query->rtable)
		lfirst_node(RangeTblEntry, cell)->checkAsUser = user;
#endif
}

#if PG_VERSION_NUM >= 160000
#define compat_check_permissions(plan)                                                   \
	ExecCheckPermissions((plan)->rtable, (plan)->permInfos, true)
#else
#define compat_check_permissions(plan) ExecCheckRTPerms((plan)->rtable, true)
#endif

/* Does the statement check privileges on this entry?  If so, sets as whom. */
static inline bool
compat_is_checked(const PlannedStmt *plan, RangeTblEntry *rte, Oid *user)
{
#if PG_VERSION_NUM >= 160000
	if (rte->perminfoindex == 0)
		return false;
	*user = getRTEPermissionInfo(plan->permInfos, rte)->checkAsUser;
	return true;
#else
	*user = rte->checkAsUser;
	return rte->requiredPerms != 0;
#endif
}

static inline void
compat_waive_privileges(PlannedStmt *plan)
{
	ListCell *cell;

#if PG_VERSION_NUM >= 160000
	plan->permInfos = NIL;
	foreach (cell, plan->rtable)
		lfirst_node(RangeTblEntry, cell)->perminfoindex = 0;
#else
	foreach (cell, plan->rtable)
		lfirst_node(RangeTblEntry, cell)->requiredPerms = 0;
#endif
}

/* Indexes a row that has been inserted.  16 added an argument that is for updates. */
#if PG_VERSION_NUM >= 160000
#define compat_insert_index_entries(target, row, estate)                                 \
	ExecInsertIndexTuples(target, row, estate, false, false, NULL, NIL, false)
#else
#define compat_insert_index_entries(target, row, estate)                                 \
	ExecInsertIndexTuples(target, row, estate, false, false, NULL, NIL)
#endif

/* 18 counts disabled plan nodes apart from the cost. */
static inline int
compat_disabled_nodes(const Path *path)
{
#if PG_VERSION_NUM >= 180000
	return path->disabled_nodes;
#else
	return 0;
#endif
}

static inline void
compat_set_disabled_nodes(Path *path, int count)
{
#if PG_VERSION_NUM >= 180000
	path->disabled_nodes = count;
#endif
}

/* Since 16 a Var or PlaceHolderVar names the outer joins that may have nulled it. */
#define COMPAT_VARS_NAME_NULLING_JOINS (PG_VERSION_NUM >= 160000)

static inline Bitmapset **
compat_nulling_joins(Node *node)
{
#if PG_VERSION_NUM >= 160000
	if (IsA(node, Var))
		return &((Var *) node)->varnullingrels;
	if (IsA(node, PlaceHolderVar))
		return &((PlaceHolderVar *) node)->phnullingrels;
#endif
	return NULL;
}

/*
 * Returns the conditions that the planner moved from above a subquery into one of its
 * windows.  17 moved them from the clause to the functions.
 */
static inline List *
compat_run_conditions(WindowClause *window, List *functions)
{
#if PG_VERSION_NUM < 170000
	return window->runCondition;
#else
	List *conditions = NIL;

	foreach_node (WindowFunc, function, functions)
		foreach_node (WindowFuncRunCondition, run, function->runCondition)
			conditions = lappend(
				conditions, make_opclause(run->opno, BOOLOID, false,
										  run->wfunc_left ? (Expr *) function : run->arg,
										  run->wfunc_left ? run->arg : (Expr *) function,
										  InvalidOid, run->inputcollid));
	return conditions;
#endif
}

static inline Node *
compat_without_run_condition(WindowFunc *function)
{
#if PG_VERSION_NUM >= 170000
	function = copyObject(function);
	function->runCondition = NIL;
#endif
	return (Node *) function;
}

/* Since 18 a grouping's keys are the columns of a range table entry of their own. */
#if PG_VERSION_NUM >= 180000
#define compat_group_expressions(rte) ((rte)->groupexprs)
#else
#define compat_group_expressions(rte) NIL
#endif

/* Since 18 an equivalence class keeps the members that belong to partitions apart. */
static inline List *
compat_eclass_members(EquivalenceClass *class, Relids partitions)
{
#if PG_VERSION_NUM >= 180000
	EquivalenceMemberIterator iterator;
	List *members = NIL;

	setup_eclass_member_iterator(&iterator, class, partitions);
	for (EquivalenceMember *member; (member = eclass_member_iterator_next(&iterator));)
		members = lappend(members, member);
	return members;
#else
	return class->ec_members;
#endif
}

/* Since 18 a backend keeps the SCRAM keys that its client logged in with; else NULL. */
#if PG_VERSION_NUM >= 180000
#define compat_scram_key(which)                                                          \
	(MyProcPort != NULL && MyProcPort->has_scram_keys ? MyProcPort->scram_##which : NULL)
#else
#define compat_scram_key(which) NULL
#endif

/* 17 added the MAINTAIN privilege. */
#if PG_VERSION_NUM >= 170000
#define compat_may_maintain(table)                                                       \
	(pg_class_aclcheck(table, GetUserId(), ACL_MAINTAIN) == ACLCHECK_OK)
#else
#define compat_may_maintain(table) false
#endif

/* Since 17 an extension can name its waits, and get shared memory without a restart. */
#if PG_VERSION_NUM >= 170000
#define compat_wait_event(name) WaitEventExtensionNew(name)
#define compat_named_shared_memory(name, size, initialize)                               \
	GetNamedDSMSegment(name, size, initialize, &(bool){false})
#else
#define compat_wait_event(name) PG_WAIT_EXTENSION
#define compat_named_shared_memory(name, size, initialize) NULL
#endif

/* Returns the PartitionPruneInfos of these Appends.  18 moved them into the statement. */
static inline List *
compat_prune_infos(const PlannedStmt *statement, List *appends)
{
#if PG_VERSION_NUM >= 180000
	return statement->partPruneInfos;
#else
	List *infos = NIL;
	ListCell *cell;

	foreach (cell, appends)
	{
		PartitionPruneInfo *info = IsA(lfirst(cell), Append)
									   ? ((Append *) lfirst(cell))->part_prune_info
									   : lfirst_node(MergeAppend, cell)->part_prune_info;

		if (info != NULL)
			infos = lappend(infos, info);
	}
	return infos;
#endif
}

/*
 * Whose privileges and user mapping a table is used with; InvalidOid for the current
 * user.
 */
static inline Oid
compat_entry_user(const Query *query, RangeTblEntry *table)
{
#if PG_VERSION_NUM >= 160000
	return getRTEPermissionInfo(query->rteperminfos, table)->checkAsUser;
#else
	return table->checkAsUser;
#endif
}

/* Whose user mapping postgres_fdw writes through; InvalidOid for the current user. */
static inline Oid
compat_writing_user(ResultRelInfo *target, EState *estate)
{
#if PG_VERSION_NUM >= 160000
	return ExecGetResultRelCheckAsUser(target, estate);
#else
	if (target->ri_RangeTableIndex == 0)
		target = target->ri_RootResultRelInfo;
	return exec_rt_fetch(target->ri_RangeTableIndex, estate)->checkAsUser;
#endif
}

#if PG_VERSION_NUM >= 170000
#define compat_local_transaction_id() (MyProc->vxid.lxid)
#else
#define compat_local_transaction_id() (MyProc->lxid)
#endif

/* 18 dropped the last parameter of ExecutorRun(). */
#if PG_VERSION_NUM >= 180000
#define COMPAT_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define COMPAT_RUN_ARGUMENTS query, direction, count
#else
#define COMPAT_RUN_PARAMETERS                                                            \
	QueryDesc *query, ScanDirection direction, uint64 count, bool is_once
#define COMPAT_RUN_ARGUMENTS query, direction, count, is_once
#endif

/* Since 18 the session's own zone has abbreviations too, and lookups are cached. */
#if PG_VERSION_NUM >= 180000
#define compat_forget_zone_abbreviations() ClearTimeZoneAbbrevCache()
#else
#define compat_forget_zone_abbreviations() ((void) 0)
#endif

/* The arguments of expandRTE() that we leave at their defaults.  18 added the first. */
#if PG_VERSION_NUM >= 180000
#define COMPAT_EXPAND_ARGUMENTS VAR_RETURNING_DEFAULT, -1, false
#else
#define COMPAT_EXPAND_ARGUMENTS -1, false
#endif

#define foreach_member(member, set)                                                      \
	for (int member = -1; (member = bms_next_member(set, member)) >= 0;)

#endif
