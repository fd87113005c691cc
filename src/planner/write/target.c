/*
 * target.c
 *	  The table that a statement writes to, and whether the workers can do the writing.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "partitioning/partdesc.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "base/subtransaction.h"
#include "catalog/checks.h"
#include "catalog/tables.h"
#include "catalog/workers.h"
#include "deparse/sql_text.h"
#include "planner/core/workers.h"
#include "planner/write/compat.h"
#include "planner/write/target.h"
#include "remote/handshake.h"
#include "remote/question.h"

List *
target_partition_key(const Target *target, Relation parent)
{
	PartitionKey key = RelationGetPartitionKey(parent);
	List *values = NIL;
	int nexpressions = 0;

	for (int i = 0; i < key->partnatts; i++)
		values =
			lappend(values, key->partattrs[i] == InvalidAttrNumber
								? copyObjectImpl(list_nth(key->partexprs, nexpressions++))
								: makeVar(1, key->partattrs[i], key->parttypid[i],
										  key->parttypmod[i], key->parttypcoll[i], 0));
	return map_partition_varattnos(values, 1, target->relation, parent);
}

static void
add_leaf(Target *target, Oid leaf)
{
	if (get_rel_relkind(leaf) == RELKIND_FOREIGN_TABLE &&
		catalog_is_worker(GetForeignTable(leaf)->serverid))
		target->shards = lappend_oid(target->shards, leaf);
	else if (target->problem == NULL)
		target->problem = reason_make(
			REASON_STATEMENT, "partition \"%s\" is on no worker", get_rel_name(leaf));
}

/*
 * Stops below the first table with a partition that is no shard, so that a large local
 * table does not have all of its partitions locked for nothing.
 */
static void
add_parent(Target *target, Relation parent)
{
	PartitionDesc partitions = RelationGetPartitionDesc(parent, true);
	List *children = NIL;
	ListCell *cell;

	check_stack_depth();
	for (int i = 0; i < partitions->nparts; i++)
		children = lappend_oid(children, partitions->oids[i]);
	target->parents = lappend_oid(target->parents, RelationGetRelid(parent));
	foreach (cell, pull_var_clause((Node *) target_partition_key(target, parent), 0))
		target->key_attributes =
			bms_add_member(target->key_attributes, lfirst_node(Var, cell)->varattno);

	foreach (cell, children)
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE)
		{
			add_leaf(target, lfirst_oid(cell));
			children = foreach_delete_current(children, cell);
		}
	foreach (cell, children)
		if (target->problem == NULL)
		{
			Relation child = table_open(lfirst_oid(cell), RowExclusiveLock);

			add_parent(target, child);
			table_close(child, NoLock);
		}
}

Target *
target_open(const Query *write)
{
	RangeTblEntry *entry = rt_fetch(write->resultRelation, write->rtable);
	Oid user = compat_entry_user(write, rt_fetch(write->resultRelation, write->rtable));
	Target *target = palloc0(sizeof(Target));

	target->relation = table_open(entry->relid, NoLock);
	target->user = user == GetUserId() ? InvalidOid : user;
	if (entry->relkind == RELKIND_PARTITIONED_TABLE)
		add_parent(target, target->relation);
	else
		add_leaf(target, entry->relid);
	if (target->shards == NIL)
	{
		target_close(target);
		return NULL;
	}

	list_sort(target->shards, list_oid_cmp);
	if (list_length(target->shards) > WRITE_MAX_SHARDS)
		target->problem =
			reason_make(REASON_STATEMENT, "it has more than %d shards", WRITE_MAX_SHARDS);
	else if (bms_is_member(InvalidAttrNumber, target->key_attributes))
		target->problem = reason_make(REASON_STATEMENT, "its key is made of whole rows");
	else if (entry->inh && target->parents == NIL &&
			 find_inheritance_children(entry->relid, NoLock) != NIL)
		target->problem = reason_make(REASON_STATEMENT, "other tables inherit from it");
	return target;
}

void
target_close(Target *target)
{
	table_close(target->relation, NoLock);
	target->relation = NULL;
}

static bool
fires_for(const Trigger *trigger, int command)
{
	return trigger->tgenabled != TRIGGER_DISABLED &&
		   (command == CMD_INSERT	? TRIGGER_FOR_INSERT(trigger->tgtype)
			: command == CMD_UPDATE ? TRIGGER_FOR_UPDATE(trigger->tgtype)
									: TRIGGER_FOR_DELETE(trigger->tgtype));
}

static const Reason *
check_table(Relation table, int command)
{
	const TriggerDesc *triggers = table->trigdesc;
	const char *check = command != CMD_DELETE ? catalog_unsteady_check(table) : NULL;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
		if (fires_for(&triggers->triggers[i], command) &&
			!catalog_is_idle_trigger(&triggers->triggers[i]))
			return reason_make(REASON_STATEMENT,
							   "trigger \"%s\" must run on the coordinator",
							   triggers->triggers[i].tgname);
	if (check != NULL)
		return reason_make(REASON_STATEMENT, "check \"%s\" must run on the coordinator",
						   check);
	if (table->rd_rel->relkind == RELKIND_FOREIGN_TABLE &&
		!(GetFdwRoutineForRelation(table, false)->IsForeignRelUpdatable(table) &
		  (1 << command)))
		return reason_make(REASON_STATEMENT, "shard \"%s\" is not updatable",
						   RelationGetRelationName(table));
	return NULL;
}

const Reason *
target_check_tables(const Target *target, const Bitmapset *commands)
{
	const Reason *problem = NULL;
	ListCell *cell;

	foreach (cell, list_concat_copy(target->parents, target->shards))
	{
		Relation table = table_open(lfirst_oid(cell), RowExclusiveLock);

		foreach_member (command, commands)
			if (problem == NULL)
				problem = check_table(table, command);
		table_close(table, NoLock);
	}
	return problem;
}

static bool
may_write(const Target *target)
{
	Oid table = RelationGetRelid(target->relation);
	Oid user = OidIsValid(target->user) ? target->user : GetUserId();

	return pg_class_aclcheck(table, user, ACL_INSERT | ACL_UPDATE | ACL_DELETE) ==
			   ACLCHECK_OK ||
		   pg_attribute_aclcheck_all(table, user, ACL_INSERT | ACL_UPDATE, ACLMASK_ANY) ==
			   ACLCHECK_OK;
}

bool
target_equates_nulls(const Target *target, const Bitmapset *attributes)
{
	Oid shard = linitial_oid(target->shards);
	Statement question = {
		&(Worker){GetForeignTable(shard)->serverid, target->user, shard}};
	StringInfoData names;

	if (!may_write(target))
		return false;
	initStringInfo(&names);
	foreach_member (attribute, attributes)
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
						 quote_literal_cstr(sql_shard_column(
							 shard, get_attname(RelationGetRelid(target->relation),
												(AttrNumber) attribute, false))));
	question.sql = psprintf(
		"SELECT true FROM pg_index, LATERAL (SELECT array_agg(attname) FROM pg_attribute"
		" WHERE attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])) k(names)"
		" WHERE indrelid = to_regclass(%s) AND (to_jsonb(pg_index) -> 'indnullsnotdistinct')::bool"
		" AND names @> ARRAY[%s]::name[] AND cardinality(names) = %d",
		quote_literal_cstr(sql_shard_name(shard)), names.data,
		bms_num_members(attributes));
	question_ask(list_make1(&question));
	return question.result != NULL;
}

static void
meet(void *workers)
{
	handshake_confirm(workers);
}

const Reason *
target_check_workers(const Target *target, const Needs *needs)
{
	List *servers = NIL;
	List *workers = NIL;
	const Reason *problem = NULL;
	ErrorData *error;
	ListCell *cell;

	/* The executor will raise the error.  Until then we connect nowhere for this user. */
	if (!may_write(target))
		return reason_make(REASON_STATEMENT, "the user may not write to it");

	foreach (cell, target->shards)
	{
		Worker *worker = palloc(sizeof(Worker));

		*worker = (Worker){GetForeignTable(lfirst_oid(cell))->serverid, target->user,
						   lfirst_oid(cell)};
		if (list_member_oid(servers, worker->server))
			continue;
		servers = lappend_oid(servers, worker->server);
		workers = lappend(workers, worker);
	}

	/* A worker that is down must not fail a statement that may have no rows for it. */
	error = subtransaction_try(meet, workers);
	if (error != NULL)
		return reason_make(REASON_UNFIT_WORKER, "a worker is out of reach (%s)",
						   error->message);
	foreach (cell, workers)
		if (problem == NULL)
			problem = workers_check_writer(lfirst(cell), needs);
	return problem;
}

/* Most ask no more than the rows do, and then no worker need be met for the answer. */
bool
target_can_compute(const Target *target, Needs needs)
{
	needs.same_encoding = false;
	needs.library = false;
	return needs_is_empty(&needs) || target_check_workers(target, &needs) == NULL;
}
