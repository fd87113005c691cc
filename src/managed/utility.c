/*
 * utility.c
 *	  Carries VACUUM, ANALYZE, REINDEX, SET CONSTRAINTS and changes of roles to the
 *	  shards, and has TRUNCATE heed our foreign keys.
 *
 * Each command is adjusted, run by PostgreSQL, and followed by a query of ours.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "catalog/tables.h"
#include "deparse/builtin.h"
#include "managed/changes.h"
#include "managed/foreign_keys.h"
#include "managed/guard.h"
#include "managed/unpartitioned.h"
#include "managed/utility.h"

/* These concern the coordinator's own run. */
static const char *const local_options =
	" verbose skip_database_stats buffer_usage_limit ";

static ProcessUtility_hook_type next_utility_hook;
static bool is_truncating = false;

static bool
may_maintain(Oid table)
{
	HeapTuple class = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table));

	return class != NULL &&
		   (has_privs_of_role(GetUserId(),
							  ((Form_pg_class) GETSTRUCT(class))->relowner) ||
			has_privs_of_role(GetUserId(), ROLE_PG_DATABASE_OWNER) ||
			compat_may_maintain(table));
}

static List *
maintained_tables(VacuumStmt *statement, List *managed)
{
	List *sharded = list_concat_copy(managed, catalog_sharded_parents());
	List *named = statement->rels == NIL ? managed : NIL;
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, statement->rels)
	{
		VacuumRelation *target = lfirst(cell);
		Oid table = RangeVarGetRelid(target->relation, NoLock, true);

		if (!OidIsValid(table))
			continue;
		named = list_concat(named, find_all_inheritors(table, NoLock, NULL));

		/* Given an OID, VACUUM does not come to the foreign tables, and warn of each. */
		if (statement->is_vacuumcmd && list_member_oid(sharded, table) &&
			may_maintain(table))
			target->oid = table;
	}
	foreach (cell, named)
		if (list_member_oid(managed, lfirst_oid(cell)) && may_maintain(lfirst_oid(cell)))
			tables = lappend_oid(tables, lfirst_oid(cell));
	return tables;
}

static char *
prepare_vacuum(VacuumStmt *statement, List *managed)
{
	List *tables = maintained_tables(statement, managed);
	StringInfo options = makeStringInfo();
	bool analyzes = false;
	ListCell *cell;

	foreach (cell, statement->options)
	{
		DefElem *option = lfirst(cell);

		if (strcmp(option->defname, "only_database_stats") == 0 && defGetBoolean(option))
			return NULL;
		analyzes |= strcmp(option->defname, "analyze") == 0 && defGetBoolean(option);
		if (builtin_is_listed(option->defname, local_options))
			continue;
		appendStringInfo(options, ", %s", quote_identifier(option->defname));
		if (option->arg != NULL)
			appendStringInfo(options, " %s",
							 IsA(option->arg, Integer)
								 ? defGetString(option)
								 : quote_literal_cstr(defGetString(option)));
	}
	if (tables == NIL)
		return NULL;
	return psprintf("SELECT join_opt._maintain(%s, %s, %s, %u)", sql_of_oids(tables),
					quote_literal_cstr(psprintf(
						"%s (VERBOSE false%s)",
						statement->is_vacuumcmd ? "VACUUM" : "ANALYZE", options->data)),
					sql_of_bool(analyzes), GetUserId());
}

static char *
prepare_reindex(const ReindexStmt *statement, List *managed, bool is_top_level)
{
	Oid named = statement->relation != NULL
					? RangeVarGetRelid(statement->relation, NoLock, false)
					: InvalidOid;
	Oid index = statement->kind == REINDEX_OBJECT_INDEX ? named : InvalidOid;
	Oid table = OidIsValid(index) ? IndexGetRelation(index, true) : named;
	List *reached = OidIsValid(table) ? find_all_inheritors(table, NoLock, NULL) : NIL;
	List *tables = NIL;
	bool is_concurrent = false;
	ListCell *cell;

	foreach (cell, managed)
	{
		Oid candidate = lfirst_oid(cell);
		bool is_reached = statement->kind == REINDEX_OBJECT_SCHEMA
							  ? get_rel_namespace(candidate) ==
									get_namespace_oid(statement->name, false)
							  : statement->kind == REINDEX_OBJECT_DATABASE ||
									list_member_oid(reached, candidate);

		if (is_reached && may_maintain(candidate))
			tables = lappend_oid(tables, candidate);
	}
	if (tables == NIL)
		return NULL;

	/* The workers' rebuilds would wait for the locks that our transaction has there. */
	PreventInTransactionBlock(is_top_level, "REINDEX of a managed table");
	foreach (cell, statement->params)
		if (strcmp(lfirst_node(DefElem, cell)->defname, "concurrently") == 0)
			is_concurrent = defGetBoolean(lfirst(cell));
	return psprintf("SELECT join_opt._reindex(%s, %u, %s, %u)", sql_of_oids(tables),
					index, sql_of_bool(is_concurrent), GetUserId());
}

/* PostgreSQL would pass over the shards without a word. */
static void
check_cluster_command(const ClusterStmt *statement)
{
	Oid table = statement->relation != NULL
					? RangeVarGetRelid(statement->relation, NoLock, false)
					: InvalidOid;

	if (catalog_is_sharded(table) || list_member_oid(catalog_sharded_parents(), table))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot cluster sharded table \"%s\"", get_rel_name(table)),
				errhint("Run the command on each worker, for its shards."));
}

static char *
prepare_truncate(TruncateStmt *statement)
{
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, statement->relations)
	{
		unpartitioned_ignore_only(lfirst(cell));
		tables = lappend_oid(tables, RangeVarGetRelid(lfirst(cell), NoLock, false));
	}
	foreach (cell, guard_query_all(psprintf(
					   "SELECT join_opt._also_truncated(%s, %s)", sql_of_oids(tables),
					   sql_of_bool(statement->behavior == DROP_CASCADE))))
	{
		Oid table = atooid(lfirst(cell));

		if (statement->behavior != DROP_CASCADE)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot truncate a table referenced in a foreign key constraint"),
				errdetail("Table \"%s\" references it.", get_rel_name(table)),
				errhint(
					"Truncate table \"%s\" at the same time, or use TRUNCATE ... CASCADE.",
					get_rel_name(table)));
		ereport(NOTICE, errmsg("truncate cascades to table \"%s\"", get_rel_name(table)));
		statement->relations =
			lappend(statement->relations,
					makeRangeVar(get_namespace_name(get_rel_namespace(table)),
								 get_rel_name(table), -1));
		tables = lappend_oid(tables, table);
	}
	return psprintf("SELECT join_opt._after_truncate(%s, %u)", sql_of_oids(tables),
					GetUserId());
}

/*
 * PostgreSQL does not know our foreign keys.  *is_needed is cleared if only those are
 * named.
 */
static char *
prepare_constraints(ConstraintsSetStmt *statement, bool *is_needed)
{
	List *names = NIL;
	ListCell *cell;

	foreach (cell, statement->constraints)
	{
		char *name = lfirst_node(RangeVar, cell)->relname;

		names = lappend(names, makeString(name));
		if (foreign_keys_have(name, InvalidOid))
			statement->constraints = foreach_delete_current(statement->constraints, cell);
	}
	*is_needed = names == NIL || statement->constraints != NIL;
	return psprintf("SELECT join_opt._set_constraints(%s, '%s', %u)",
					names != NIL ? sql_of_names(names) : "NULL",
					statement->deferred ? "DEFERRED" : "IMMEDIATE", GetUserId());
}

bool
utility_is_truncating(void)
{
	return is_truncating;
}

/*
 * A transaction may set its constraints before it has a snapshot, and VACUUM ends with
 * none.
 */
static void
with_snapshot(const char *sql)
{
	PushActiveSnapshot(GetTransactionSnapshot());
	(void) guard_query_all(sql);
	PopActiveSnapshot();
}

/* Roles belong to no database, so their commands fire no event trigger. */
static bool
changes_roles(const Node *command)
{
	return IsA(command, GrantRoleStmt) || IsA(command, ReassignOwnedStmt);
}

static bool
may_concern_shards(const Node *command)
{
	return IsA(command, VacuumStmt) || IsA(command, ReindexStmt) ||
		   IsA(command, ClusterStmt) || IsA(command, TruncateStmt) ||
		   IsA(command, ConstraintsSetStmt) || changes_roles(command);
}

/* Adjusts the command, and returns the query that is to follow it, or NULL. */
static char *
prepare(Node *command, List *managed, bool is_top_level, bool *is_needed)
{
	switch (nodeTag(command))
	{
		case T_VacuumStmt:
			return prepare_vacuum((VacuumStmt *) command, managed);
		case T_ReindexStmt:
			return prepare_reindex((ReindexStmt *) command, managed, is_top_level);
		case T_ClusterStmt:
			check_cluster_command((ClusterStmt *) command);
			return NULL;
		case T_TruncateStmt:
			return prepare_truncate((TruncateStmt *) command);
		case T_ConstraintsSetStmt:
			return prepare_constraints((ConstraintsSetStmt *) command, is_needed);
		default:
			Assert(changes_roles(command));
			changes_begin(command, managed);
			return NULL;
	}
}

static void
on_utility(PlannedStmt *statement, const char *text, bool is_read_only,
		   ProcessUtilityContext context, ParamListInfo parameters,
		   QueryEnvironment *environment, DestReceiver *receiver,
		   QueryCompletion *completion)
{
	Node *command = statement->utilityStmt;
	bool is_ours =
		may_concern_shards(command) && !guard_is_off() && !RecoveryInProgress();
	List *managed = is_ours ? catalog_managed_tables() : NIL;
	bool was_truncating = is_truncating;
	bool is_needed = true;
	char *afterwards = NULL;

	if (managed != NIL)
	{
		statement = copyObject(statement);
		command = statement->utilityStmt;
		afterwards =
			prepare(command, managed, context == PROCESS_UTILITY_TOPLEVEL, &is_needed);
	}
	else if (unpartitioned_is_copied(command))
	{
		statement = copyObject(statement);
		unpartitioned_copy_query((CopyStmt *) statement->utilityStmt);
	}
	is_truncating = managed != NIL && IsA(command, TruncateStmt);
	PG_TRY();
	{
		if (is_needed)
			(next_utility_hook ? next_utility_hook : standard_ProcessUtility)(
				statement, text, is_read_only, context, parameters, environment, receiver,
				completion);
	}
	PG_FINALLY();
	{
		is_truncating = was_truncating;
	}
	PG_END_TRY();
	if (afterwards != NULL)
		with_snapshot(afterwards);
	else if (managed != NIL && changes_roles(command))
	{
		CommandCounterIncrement();
		changes_finish(command);
	}
}

void
utility_init(void)
{
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
}
