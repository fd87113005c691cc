/*
 * reach.c
 *	  Knows, for each kind of command, where it names its tables.
 *
 * Each lock is the command's own, or one that also keeps a second such command out.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "managed/reach.h"
#include "managed/unpartitioned.h"

/* A managed table may be a partition of the one that the command names. */
static List *
managed_within(Oid table, List *managed)
{
	List *members = NIL;
	ListCell *cell;

	if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE)
		return list_member_oid(managed, table) ? list_make1_oid(table) : NIL;
	foreach (cell, find_all_inheritors(table, NoLock, NULL))
		if (list_member_oid(managed, lfirst_oid(cell)))
			members = lappend_oid(members, lfirst_oid(cell));
	return members;
}

static Oid
table_named(const RangeVar *name)
{
	Oid relation = name != NULL ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
	char kind = get_rel_relkind(relation);

	return kind == RELKIND_INDEX || kind == RELKIND_PARTITIONED_INDEX
			   ? IndexGetRelation(relation, true)
			   : relation;
}

/* Returns the managed tables within, once they are locked. */
static List *
follow(Reach *reach, Oid table, LOCKMODE mode, List *managed)
{
	List *members = managed_within(table, managed);
	ListCell *cell;

	if (members == NIL)
		return NIL;
	LockRelationOid(table, mode);
	members = managed_within(table, managed);
	foreach (cell, members)
		LockRelationOid(lfirst_oid(cell), mode);
	reach->followed = list_concat_unique_oid(reach->followed, members);
	return members;
}

static void
note(Reach *reach, Oid table, LOCKMODE mode, List *managed)
{
	reach->noted =
		list_concat_unique_oid(reach->noted, follow(reach, table, mode, managed));
}

/*
 * Anybody else could hold others up with the lock.  Returns InvalidOid if none is
 * needed.
 */
static Oid
owned_table(const RangeVar *name, List *managed)
{
	Oid table = table_named(name);

	if (managed_within(table, managed) == NIL)
		return InvalidOid;
	RangeVarCallbackOwnsRelation(name, table, InvalidOid, NULL);
	return table;
}

static void
note_named(Reach *reach, const RangeVar *name, LOCKMODE mode, List *managed)
{
	reach->named = owned_table(name, managed);
	note(reach, reach->named, mode, managed);
}

/* A default partition has the bounds that its siblings leave. */
static void
note_default_partition(Reach *reach, Oid parent, List *managed)
{
	Oid partition = get_default_partition_oid(parent);

	if (managed_within(partition, managed) == NIL)
		return;
	LockRelationOid(parent, ShareUpdateExclusiveLock);
	note(reach, partition, AccessExclusiveLock, managed);
}

static bool
is_key_or_identity(const Node *node)
{
	const Constraint *constraint = (const Constraint *) node;

	return IsA(node, Constraint) && (constraint->contype == CONSTR_PRIMARY ||
									 constraint->contype == CONSTR_UNIQUE ||
									 constraint->contype == CONSTR_IDENTITY);
}

/*
 * A new type rebuilds the column's keys.  A dropped column is gone from the partitions
 * before the command's earlier actions come to them.
 */
static bool
needs_no_shards(const AlterTableCmd *command, bool is_alone)
{
	ListCell *cell;

	foreach (cell, command->subtype == AT_AddColumn
					   ? castNode(ColumnDef, command->def)->constraints
					   : NIL)
		if (is_key_or_identity(lfirst(cell)))
			return true;
	return command->subtype == AT_AlterColumnType ||
		   command->subtype == AT_AttachPartition ||
		   (command->subtype == AT_DropColumn && !is_alone) ||
		   (command->subtype == AT_AddConstraint && is_key_or_identity(command->def));
}

static void
reach_alter_table(Reach *reach, const AlterTableStmt *statement, List *managed)
{
	const AlterTableCmd *first = linitial(statement->cmds);
	LOCKMODE mode = AlterTableGetLockLevel(statement->cmds);
	ListCell *cell;

	foreach (cell, statement->cmds)
		reach->lifts |= needs_no_shards(lfirst(cell), list_length(statement->cmds) == 1);
	if (first->def != NULL && IsA(first->def, PartitionCmd) &&
		statement->objtype == OBJECT_TABLE)
	{
		Oid parent = owned_table(statement->relation, managed);

		(void) follow(reach, parent, mode, managed);
		note_default_partition(reach, parent, managed);
		note(reach, owned_table(((PartitionCmd *) first->def)->name, managed),
			 first->subtype == AT_AttachPartition ? AccessExclusiveLock : mode, managed);
	}
	else
		note_named(reach, statement->relation, mode, managed);
}

static void
reach_drop(Reach *reach, const DropStmt *statement, List *managed)
{
	ListCell *cell;

	foreach (cell, statement->objects)
	{
		RangeVar *name = makeRangeVarFromNameList(lfirst(cell));
		Oid table = owned_table(name, managed);

		if (statement->removeType == OBJECT_INDEX)
			note(reach, table, AccessExclusiveLock, managed);
		else if (get_rel_relispartition(table))
			note_default_partition(reach, get_partition_parent(table, true), managed);
	}
}

static bool
is_in_schemas(Oid table, List *names)
{
	return list_member(names, makeString(get_namespace_name(get_rel_namespace(table))));
}

/* A grant takes no lock of its own, and may come from a role that is not the owner. */
static void
reach_grant(Reach *reach, const GrantStmt *statement, List *managed)
{
	ListCell *cell;

	if (statement->objtype != OBJECT_TABLE)
		return;
	foreach (cell, statement->targtype == ACL_TARGET_OBJECT ? statement->objects : NIL)
		note(reach, table_named(lfirst(cell)), AccessShareLock, managed);
	foreach (cell, statement->targtype == ACL_TARGET_ALL_IN_SCHEMA ? managed : NIL)
		if (is_in_schemas(lfirst_oid(cell), statement->objects))
			note(reach, lfirst_oid(cell), AccessShareLock, managed);
}

/* These decide which users of the workers need which privileges, on any table. */
static void
reach_roles(Reach *reach, List *managed)
{
	ListCell *cell;

	foreach (cell, managed)
		note(reach, lfirst_oid(cell), AccessShareLock, managed);
}

/* A superuser lends a mapped user no privileges, and may be setting up. */
static void
reach_mapping(Reach *reach, const RoleSpec *role, List *managed)
{
	if (role->roletype == ROLESPEC_PUBLIC || !superuser_arg(get_rolespec_oid(role, true)))
		reach_roles(reach, managed);
}

static void
reach_index(Reach *reach, IndexStmt *statement, List *managed)
{
	note_named(reach, statement->relation, ShareRowExclusiveLock, managed);
	unpartitioned_ignore_only(statement->relation);

	/*
	 * PostgreSQL allows a key over foreign partitions under ONLY, which keeps no reader
	 * out.
	 */
	if (statement->unique && list_length(reach->noted) == 1 &&
		linitial_oid(reach->noted) == reach->named)
		statement->relation->inh = false;
	else
		reach->lifts = statement->unique;
}

static void
reach_trigger(Reach *reach, const CreateTrigStmt *statement, List *managed)
{
	Oid table = table_named(statement->relation);

	if (managed_within(table, managed) != NIL &&
		pg_class_aclcheck(table, GetUserId(), ACL_TRIGGER) == ACLCHECK_OK)
		note(reach, table, ShareRowExclusiveLock, managed);
}

Reach
reach_of(Node *command, List *managed)
{
	Reach reach = {0};

	switch (nodeTag(command))
	{
		case T_AlterTableStmt:
			reach_alter_table(&reach, (AlterTableStmt *) command, managed);
			reach.may_change_objects = true;
			break;
		case T_RenameStmt:
			unpartitioned_ignore_only(((RenameStmt *) command)->relation);
			note_named(&reach, ((RenameStmt *) command)->relation, AccessExclusiveLock,
					   managed);
			reach.may_change_objects = true;
			break;
		case T_AlterObjectSchemaStmt:
			note_named(&reach, ((AlterObjectSchemaStmt *) command)->relation,
					   AccessExclusiveLock, managed);
			reach.may_change_objects = true;
			break;
		case T_IndexStmt:
			reach_index(&reach, (IndexStmt *) command, managed);
			break;
		case T_DropStmt:
			reach_drop(&reach, (DropStmt *) command, managed);
			break;
		case T_GrantStmt:
			reach_grant(&reach, (GrantStmt *) command, managed);
			break;
		case T_CreateUserMappingStmt:
			reach_mapping(&reach, ((CreateUserMappingStmt *) command)->user, managed);
			break;
		case T_AlterUserMappingStmt:
			reach_mapping(&reach, ((AlterUserMappingStmt *) command)->user, managed);
			break;
		case T_DropUserMappingStmt:
			reach_mapping(&reach, ((DropUserMappingStmt *) command)->user, managed);
			break;
		case T_GrantRoleStmt:
		case T_DropOwnedStmt:
			reach_roles(&reach, managed);
			break;
		case T_ReassignOwnedStmt:
			reach_roles(&reach, managed);
			reach.may_change_objects = true;
			break;
		case T_CreateTrigStmt:
			reach_trigger(&reach, (CreateTrigStmt *) command, managed);
			break;
		case T_RuleStmt:
			note_named(&reach, ((RuleStmt *) command)->relation, AccessExclusiveLock,
					   managed);
			break;
		case T_CreateStmt:
			if (((CreateStmt *) command)->partbound != NULL)
				note_default_partition(
					&reach,
					owned_table(linitial(((CreateStmt *) command)->inhRelations),
								managed),
					managed);
			reach.lifts = true;
			break;
		case T_CreateFunctionStmt:
			reach.may_change_objects = ((CreateFunctionStmt *) command)->replace;
			break;
		case T_AlterEnumStmt:
		case T_AlterDomainStmt:
		case T_AlterFunctionStmt:
		case T_AlterOwnerStmt:
			reach.may_change_objects = true;
			break;
		default:
			break;
	}
	return reach;
}
