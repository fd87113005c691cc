/*
 * unpartitioned.c
 *	  Hides what PostgreSQL does differently for a table just because it has partitions.
 *
 * To its user a sharded table has none.  So ONLY must not leave out the shards, which
 * would make the table seem empty, and COPY TO must not refuse it.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "catalog/tables.h"
#include "catalog/workers.h"
#include "managed/system_columns.h"
#include "managed/unpartitioned.h"
#include "planner/core/inlining.h"

/* This may find too much, which costs only the inlining. */
#define PHYSICAL_WORDS "\\m(ctid|[xc]m(in|ax)|(?<!\\mrows?\\s+)only)\\M"

static planner_hook_type next_planner_hook;
static needs_fmgr_hook_type next_needs_fmgr_hook;

static bool
names_sharded_table(const RangeVar *name)
{
	return name != NULL && catalog_is_sharded(RangeVarGetRelid(name, NoLock, true));
}

void
unpartitioned_ignore_only(RangeVar *name)
{
	if (names_sharded_table(name))
		name->inh = true;
}

bool
unpartitioned_is_copied(const Node *command)
{
	const CopyStmt *statement = (const CopyStmt *) command;

	return IsA(command, CopyStmt) && !statement->is_from &&
		   names_sharded_table(statement->relation);
}

/* COPY leaves out the generated columns. */
static List *
stored_columns(const RangeVar *name)
{
	Relation table = table_openrv(name, AccessShareLock);
	List *names = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (!column->attisdropped && !column->attgenerated)
			names = lappend(names, makeString(pstrdup(NameStr(column->attname))));
	}
	table_close(table, NoLock);
	return names;
}

void
unpartitioned_copy_query(CopyStmt *statement)
{
	SelectStmt *query = makeNode(SelectStmt);
	List *names = statement->attlist != NIL ? statement->attlist
											: stored_columns(statement->relation);
	ListCell *cell;

	foreach (cell, names)
	{
		ColumnRef *column = makeNode(ColumnRef);
		ResTarget *target = makeNode(ResTarget);

		column->fields = list_make1(lfirst(cell));
		column->location = -1;
		target->val = (Node *) column;
		target->location = -1;
		query->targetList = lappend(query->targetList, target);
	}
	query->fromClause = list_make1(statement->relation);
	statement->query = (Node *) query;
	statement->relation = NULL;
	statement->attlist = NIL;
}

/* The target of an INSERT is never marked as having children; its rows are routed. */
static bool
include_shards(Node *node, void *has_changed)
{
	Query *query = (Query *) node;
	ListCell *cell;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, include_shards, has_changed);
	foreach (cell, query->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);
		bool is_inserted_into = query->commandType == CMD_INSERT &&
								query->resultRelation == foreach_current_index(cell) + 1;

		if (entry->rtekind == RTE_RELATION && !entry->inh && !is_inserted_into &&
			entry->relkind == RELKIND_PARTITIONED_TABLE)
		{
			entry->inh = catalog_is_sharded(entry->relid);
			*(bool *) has_changed |= entry->inh;
		}
	}
	return query_tree_walker(query, include_shards, has_changed, 0);
}

static PlannedStmt *
on_planning(Query *query, const char *text, int options, ParamListInfo parameters)
{
	(void) include_shards((Node *) query, &(bool){false});
	query = system_columns_replace(query);
	return (next_planner_hook ? next_planner_hook
							  : standard_planner)(query, text, options, parameters);
}

/*
 * The query of an inlined function would get past on_planning().  PostgreSQL inlines none
 * for which this returns true, and plans its body as a statement instead.
 */
static bool
needs_own_planning(Oid function)
{
	bool has_only = false;
	Node *body = NULL;
	char *source;

	if (next_needs_fmgr_hook && next_needs_fmgr_hook(function))
		return true;
	source = inlining_source(function, &body);
	if (source == NULL || catalog_count_workers() == 0)
		return false;
	(void) include_shards(body, &has_only);
	return has_only || system_columns_occur(body) ||
		   DatumGetBool(DirectFunctionCall2Coll(texticregexeq, C_COLLATION_OID,
												CStringGetTextDatum(source),
												CStringGetTextDatum(PHYSICAL_WORDS)));
}

void
unpartitioned_init(void)
{
	next_planner_hook = planner_hook;
	planner_hook = on_planning;
	next_needs_fmgr_hook = needs_fmgr_hook;
	needs_fmgr_hook = needs_own_planning;
}
