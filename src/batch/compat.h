/*
 * compat.h
 *	  The differences between PostgreSQL versions that batch nodes meet.
 */
#ifndef JOIN_OPT_BATCH_COMPAT_H
#define JOIN_OPT_BATCH_COMPAT_H

#include "catalog/pg_proc.h"
#include "utils/acl.h"
#include "utils/pg_locale.h"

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
