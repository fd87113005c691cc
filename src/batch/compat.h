/*
 * compat.h
 *	  The differences between PostgreSQL versions that batch nodes meet.
 */
#ifndef JOIN_OPT_BATCH_COMPAT_H
#define JOIN_OPT_BATCH_COMPAT_H

#include "access/heapam.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/acl.h"
#include "utils/pg_locale.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

/* 16 moved the varlena macros out of postgres.h. */
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* 16 merged the privilege checks for all kinds of object. */
static inline AclResult
batch_function_aclcheck(Oid function, Oid role, AclMode mode)
{
#if PG_VERSION_NUM >= 160000
	return object_aclcheck(ProcedureRelationId, function, role, mode);
#else
	return pg_proc_aclcheck(function, role, mode);
#endif
}

/* 16 leaves redundant keys out of the grouping, and may reorder the others. */
#if PG_VERSION_NUM >= 160000
#define BATCH_GROUP_CLAUSES(root) ((root)->processed_groupClause)
#else
#define BATCH_GROUP_CLAUSES(root) ((root)->parse->groupClause)
#endif

/* 18 counts a path's disabled nodes apart from its cost. */
#if PG_VERSION_NUM >= 180000
#define BATCH_COPY_DISABLED(to, from) ((to)->disabled_nodes = (from)->disabled_nodes)
#else
#define BATCH_COPY_DISABLED(to, from) ((void) 0)
#endif

/* Whether a collation orders strings by their bytes.  18 dropped lc_collate_is_c(). */
static inline bool
batch_collation_is_c(Oid collation)
{
#if PG_VERSION_NUM >= 180000
	return pg_newlocale_from_collation(collation)->collate_is_c;
#else
	return lc_collate_is_c(collation);
#endif
}

/* 16 renamed the counters of a table's statistics, and its file's identity. */
#if PG_VERSION_NUM >= 160000
#define BATCH_TUPLES_RETURNED(relation) ((relation)->pgstat_info->counts.tuples_returned)
#define BATCH_FIRST_FILE_SUBID(relation) ((relation)->rd_firstRelfilelocatorSubid)
#else
#define BATCH_TUPLES_RETURNED(relation)                                                  \
	((relation)->pgstat_info->t_counts.t_tuples_returned)
#define BATCH_FIRST_FILE_SUBID(relation) ((relation)->rd_firstRelfilenodeSubid)
#endif

/* 17 removed old_snapshot_threshold, under which a snapshot may outlive its rows. */
static inline bool
batch_snapshots_expire(void)
{
#if PG_VERSION_NUM >= 170000
	return false;
#else
	return OldSnapshotThresholdActive();
#endif
}

/* Makes a heap scan list the visible tuples of a page.  From 17 on, we must pin it. */
static inline void
batch_heap_read_page(TableScanDesc scan, BlockNumber page)
{
#if PG_VERSION_NUM >= 170000
	HeapScanDesc heap = (HeapScanDesc) scan;

	if (BufferIsValid(heap->rs_cbuf))
		ReleaseBuffer(heap->rs_cbuf);
	heap->rs_cbuf = InvalidBuffer;
	CHECK_FOR_INTERRUPTS();
	heap->rs_cbuf = ReadBufferExtended(scan->rs_rd, MAIN_FORKNUM, page, RBM_NORMAL,
									   heap->rs_strategy);
	heap->rs_cblock = page;
	heap_prepare_pagescan(scan);
#else
	heapgetpage(scan, page);
#endif
}

/* Join types that older planners never choose */
#if PG_VERSION_NUM >= 160000
#define BATCH_IS_RIGHT_ANTI(type) ((type) == JOIN_RIGHT_ANTI)
#else
#define BATCH_IS_RIGHT_ANTI(type) false
#endif
#if PG_VERSION_NUM >= 180000
#define BATCH_IS_RIGHT_SEMI(type) ((type) == JOIN_RIGHT_SEMI)
#else
#define BATCH_IS_RIGHT_SEMI(type) false
#endif

#endif
