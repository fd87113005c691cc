/*
 * compat.h
 *	  Has postgres_fdw connect as another user, once the privileges have been checked.
 *
 * Where it looks for the user depends on the version.  A plan is shared, so what these
 * functions change is a copy.
 */
#ifndef JOIN_OPT_EXECUTOR_STOCK_COMPAT_H
#define JOIN_OPT_EXECUTOR_STOCK_COMPAT_H

#include "base/compat.h"

#if PG_VERSION_NUM >= 160000
static inline void
compat_scan_as(ForeignScanState *scan, Oid user)
{
	ForeignScan *plan =
		memcpy(palloc(sizeof(ForeignScan)), scan->ss.ps.plan, sizeof(ForeignScan));

	plan->checkAsUser = user;
	scan->ss.ps.plan = &plan->scan.plan;
}

/* This holds for the target's sibling partitions too, until it is called again. */
static inline void
compat_write_as(const ResultRelInfo *target, EState *estate, Oid user)
{
	const ResultRelInfo *named =
		target->ri_RootResultRelInfo ? target->ri_RootResultRelInfo : target;

	estate->es_rteperminfos = copyObjectImpl(estate->es_rteperminfos);
	getRTEPermissionInfo(estate->es_rteperminfos,
						 exec_rt_fetch(named->ri_RangeTableIndex, estate))
		->checkAsUser = user;
}
#else
static inline void
compat_entry_as(EState *estate, Index entry, Oid user)
{
	RangeTblEntry *copy = copyObjectImpl(exec_rt_fetch(entry, estate));

	copy->checkAsUser = user;
	if (estate->es_range_table == estate->es_plannedstmt->rtable)
		estate->es_range_table = list_copy(estate->es_range_table);
	lfirst(list_nth_cell(estate->es_range_table, (int) entry - 1)) = copy;
}

static inline void
compat_scan_as(ForeignScanState *scan, Oid user)
{
	foreach_member (entry, ((ForeignScan *) scan->ss.ps.plan)->fs_relids)
		compat_entry_as(scan->ss.ps.state, entry, user);
}

static inline void
compat_write_as(const ResultRelInfo *target, EState *estate, Oid user)
{
	compat_entry_as(estate, target->ri_RangeTableIndex, user);
}
#endif

#endif
