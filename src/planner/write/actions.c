/*
 * actions.c
 *	  Refuses a statement whose answer depends on when a foreign key acts.
 *
 * PostgreSQL carries out a key's action when the whole statement has ended.  A worker
 * does so after each command that it is sent.  The statement's own reads are kept from
 * seeing that, as they are from seeing its writes.  That is not possible for another
 * write to the referring table, nor for a function that may see the rows written so far.
 * The table's own triggers are dealt with as they run; see write/key_timing.c.
 */
#include "postgres.h"

#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "catalog/keys.h"
#include "catalog/tables.h"
#include "planner/write/actions.h"
#include "planner/write/clauses.h"
#include "write/onlookers.h"

static Oid
table_of(const Query *write)
{
	return rt_fetch(write->resultRelation, write->rtable)->relid;
}

static Bitmapset *
add_assigned(Bitmapset *attributes, List *assignments)
{
	ListCell *cell;

	foreach (cell, assignments)
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			attributes =
				bms_add_member(attributes, lfirst_node(TargetEntry, cell)->resno);
	return attributes;
}

/* Returns whether the write can delete a stored row, and what it can set in one. */
static bool
changes_of(const Query *write, Bitmapset **assigned)
{
	bool deletes = false;
	ListCell *cell;

	*assigned =
		add_assigned(NULL, write->onConflict ? write->onConflict->onConflictSet : NIL);
	foreach (cell, clauses_of(write))
	{
		const MergeAction *clause = lfirst(cell);

		deletes |= clause->commandType == CMD_DELETE;
		if (clause->commandType == CMD_UPDATE)
			*assigned = add_assigned(*assigned, clause->targetList);
	}
	return deletes;
}

List *
actions_reach(const Query *write)
{
	Bitmapset *assigned;
	bool deletes;

	if (write->resultRelation == 0)
		return NIL;
	deletes = changes_of(write, &assigned);
	return keys_reach_of_write(table_of(write), deletes, assigned);
}

List *
actions_reach_at_most(const Query *write)
{
	Bitmapset *assigned;
	bool deletes = changes_of(write, &assigned);

	return keys_reach_at_most(table_of(write), deletes, assigned);
}

static bool
changes_rows_of(const Query *part, List *trees)
{
	Bitmapset *assigned;

	return part->resultRelation != 0 &&
		   list_member_oid(trees, catalog_tree_of(table_of(part))) &&
		   (changes_of(part, &assigned) || assigned != NULL);
}

/* Returns who could tell, or NULL.  A function in WHERE is dealt with as it runs. */
static const char *
witness_of(Query *statement, List *parts, const Query *write, List *reached)
{
	Node *returning = (Node *) write->returningList;
	ListCell *cell;

	foreach (cell, parts)
	{
		const Query *part = lfirst(cell);

		if (changes_rows_of(part, reached) &&
			(part != write || list_length(clauses_of(write)) > 1))
			return "Another part of the statement changes those rows too.";
		if (part != write && part->resultRelation != 0 &&
			trigger_may_look(table_of(part)))
			return "A trigger of another table that the statement writes to might look for them.";
	}
	if (function_may_look(statement->hasModifyingCTE || checkExprHasSubLink(returning)
							  ? (Node *) statement
							  : returning) ||
		(write->commandType == CMD_UPDATE &&
		 function_may_look((Node *) write->targetList)))
		return "A volatile function that the statement calls might look for them.";
	return NULL;
}

void
actions_require_unnoticed(Query *statement, List *parts)
{
	ListCell *cell;

	foreach (cell, parts)
	{
		const Query *write = lfirst(cell);
		List *reached = actions_reach(write);
		const char *witness =
			reached != NIL ? witness_of(statement, parts, write, reached) : NULL;

		if (witness != NULL)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"a foreign key to sharded table \"%s\" would change the referring rows before this statement has ended",
					get_rel_name(table_of(write))),
				errdetail("%s", witness),
				errhint(
					"Deal with the referring rows in an earlier statement, or declare the function STABLE if it is."));
	}
}
