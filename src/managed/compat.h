/*
 * compat.h
 *	  The differences between PostgreSQL's versions that concern only this folder.
 */
#ifndef JOIN_OPT_MANAGED_COMPAT_H
#define JOIN_OPT_MANAGED_COMPAT_H

#include "catalog/catalog.h"
#include "catalog/storage.h"
#include "miscadmin.h"

#include "base/compat.h"

/* Makes an empty file in the database's tablespace.  16 renamed all that is involved. */
static inline Oid
compat_create_storage(void)
{
#if PG_VERSION_NUM >= 160000
	RelFileLocator file = {
		MyDatabaseTableSpace, MyDatabaseId,
		GetNewRelFileNumber(InvalidOid, NULL, RELPERSISTENCE_PERMANENT)};
	Oid number = file.relNumber;
#else
	RelFileNode file = {MyDatabaseTableSpace, MyDatabaseId,
						GetNewRelFileNode(InvalidOid, NULL, RELPERSISTENCE_PERMANENT)};
	Oid number = file.relNode;
#endif

	smgrclose(RelationCreateStorage(file, RELPERSISTENCE_PERMANENT, true));
	return number;
}

/* 18 lets a constraint be declared only, and a foreign key span a period. */
#if PG_VERSION_NUM >= 180000
#define compat_is_unusual_key(key) (!(key)->is_enforced || (key)->fk_with_period)
#define compat_altered_constraint(command)                                               \
	(castNode(ATAlterConstraint, (command)->def)->conname)
#else
#define compat_is_unusual_key(key) false
#define compat_altered_constraint(command) (castNode(Constraint, (command)->def)->conname)
#endif

/* Before 16, the privileges that a statement asks for are in its range table. */
#if PG_VERSION_NUM >= 160000
#define CompatPrivileges RTEPermissionInfo
#define COMPAT_CHECK_PARAMETERS List *range_table, List *privileges, bool raises
#define COMPAT_CHECK_ARGUMENTS range_table, privileges, raises
#else
#define CompatPrivileges RangeTblEntry
#define COMPAT_CHECK_PARAMETERS List *privileges, bool raises
#define COMPAT_CHECK_ARGUMENTS privileges, raises
#endif

#endif
