/*
 * writes.c
 *	  Decides which of a statement's writes run on the workers, and rewrites those.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "catalog/tables.h"
#include "planner/write/actions.h"
#include "planner/write/as_select.h"
#include "planner/write/clauses.h"
#include "planner/write/compat.h"
#include "planner/write/conflict.h"
#include "planner/write/writes.h"
#include "write/onlookers.h"

/* postgres_fdw takes a round trip for each row.  For fewer rows, that is fast enough. */
#define FEW_ROWS 10

typedef struct References
{
	List *trees; /* the roots of the tables that a write changes */
	int count;
} References;

static bool
yields_few_rows(const Query *query)
{
	List *from = query->jointree->fromlist;
	RangeTblEntry *source;

	if (query->hasTargetSRFs || query->setOperations != NULL || list_length(from) > 1)
		return false;
	if (from == NIL || !IsA(linitial(from), RangeTblRef))
		return from == NIL;
	source = rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable);
	return (source->rtekind == RTE_VALUES &&
			list_length(source->values_lists) < FEW_ROWS) ||
		   (source->rtekind == RTE_SUBQUERY && yields_few_rows(source->subquery));
}

static bool
moves_rows(const Query *query, const Target *target)
{
	ListCell *cell;

	foreach (cell, clauses_of(query))
		if (clause_moves_rows(query, lfirst(cell), target))
			return true;
	return false;
}

static bool
stock_refuses(const Query *query)
{
	return query->commandType == CMD_MERGE || conflict_needs_workers(query->onConflict);
}

/* postgres_fdw can give a row a new key, but only one that belongs in the same shard. */
static bool
is_beyond_stock(const Query *query, const Target *target)
{
	return stock_refuses(query) || moves_rows(query, target);
}

/* The roots of the entry's tables.  Under inheritance each child is a tree of its own. */
static List *
trees_under(const RangeTblEntry *entry)
{
	if (entry->inh && entry->relkind != RELKIND_PARTITIONED_TABLE &&
		has_subclass(entry->relid))
		return find_all_inheritors(entry->relid, entry->rellockmode, NULL);
	return list_make1_oid(catalog_tree_of(entry->relid));
}

static bool
count_references(Node *node, void *context)
{
	References *references = context;
	RangeTblEntry *entry = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, count_references, context,
								 QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, count_references, context);
	if (entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_COMPOSITE_TYPE &&
		list_length(list_difference_oid(references->trees, trees_under(entry))) <
			list_length(references->trees))
		references->count++;

	/* Its query may be inlined, and then is a part of the statement like any other. */
	if (entry->rtekind == RTE_FUNCTION &&
		calls_stable_function((Node *) entry->functions))
		references->count++;
	return false;
}

static Oid
tree_of(const Query *write)
{
	return catalog_tree_of(rt_fetch(write->resultRelation, write->rtable)->relid);
}

static List *
changed_trees(const Query *write)
{
	return list_concat(trees_under(rt_fetch(write->resultRelation, write->rtable)),
					   actions_reach_at_most(write));
}

/* A write's own source is complete before any row changes.  Other parts may run later. */
static bool
may_be_read_afterwards(Query *statement, const Query *write)
{
	References references;

	if (write->resultRelation == 0 ||
		(!statement->hasModifyingCTE &&
		 !checkExprHasSubLink((Node *) write->returningList)))
		return false;
	references = (References){changed_trees(write)};
	(void) count_references((Node *) statement, &references);
	return references.count > 1;
}

/*
 * For a write that we would never take.  Its table may have foreign children all the
 * same, or foreign partitions beneath local ones.
 */
static bool
needs_reads_held(Query *statement, const Query *part)
{
	const RangeTblEntry *entry =
		part->resultRelation != 0 ? rt_fetch(part->resultRelation, part->rtable) : NULL;
	ListCell *cell;

	if (entry == NULL || !has_subclass(entry->relid) ||
		!may_be_read_afterwards(statement, part))
		return false;
	foreach (cell, find_all_inheritors(entry->relid, AccessShareLock, NULL))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			return true;
	return false;
}

/* Returns NULL unless the part is a write that we might take. */
static Target *
open_target(Query *statement, const Query *part)
{
	char kind;

	if (part->resultRelation == 0)
		return NULL;
	kind = rt_fetch(part->resultRelation, part->rtable)->relkind;
	if (kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_FOREIGN_TABLE)
		return NULL;
	if (part->commandType == CMD_INSERT && !stock_refuses(part) &&
		yields_few_rows(part) && !may_be_read_afterwards(statement, part) &&
		(part->jointree->fromlist == NIL || !function_may_look((Node *) part)))
		return NULL;
	return target_open(part);
}

static WritesOutlook
outlook_of(Query *statement, const Query *part)
{
	Target *target = open_target(statement, part);
	bool is_simple;

	if (target == NULL)
		return needs_reads_held(statement, part) ? WRITES_OTHER : WRITES_NONE;
	is_simple = part->commandType != CMD_INSERT && !part->hasSubLinks &&
				list_length(part->jointree->fromlist) == 1 &&
				!is_beyond_stock(part, target) &&
				!may_be_read_afterwards(statement, part) &&
				!list_member_oid(actions_reach(part), tree_of(part));
	target_close(target);
	return is_simple ? WRITES_SIMPLE : WRITES_OTHER;
}

static List *
parts_of(Query *statement)
{
	List *parts = NIL;
	ListCell *cell;

	foreach (cell, statement->cteList)
		parts = lappend(parts, lfirst_node(CommonTableExpr, cell)->ctequery);
	return lappend(parts, statement);
}

WritesOutlook
writes_outlook(Query *statement)
{
	WritesOutlook outlook = WRITES_NONE;
	ListCell *cell;

	actions_require_unnoticed(statement, parts_of(statement));
	foreach (cell, parts_of(statement))
	{
		WritesOutlook own = outlook_of(statement, lfirst(cell));

		outlook = Max(outlook, own);
	}
	return outlook;
}

static bool
writes_many_rows_singly(const Plan *plan)
{
	const ModifyTable *write = (const ModifyTable *) plan;
	ListCell *cell;

	if (plan == NULL || !IsA(plan, ModifyTable) || outerPlan(plan)->plan_rows < FEW_ROWS)
		return false;
	foreach (cell, write->fdwPrivLists)
		if (lfirst(cell) != NIL)
			return true;
	return false;
}

bool
writes_suit_stock(const PlannedStmt *plan)
{
	ListCell *cell;

	foreach (cell, lcons(plan->planTree, list_copy(plan->subplans)))
		if (writes_many_rows_singly(lfirst(cell)))
			return false;
	return true;
}

static bool
reads_cursor(Node *node, void *unused)
{
	return (node != NULL && IsA(node, CurrentOfExpr)) ||
		   expression_tree_walker(node, reads_cursor, NULL);
}

/* Returns what only PostgreSQL's executor would see to, or NULL. */
static const Reason *
check_statement(const Query *query, const Target *target)
{
	RangeTblEntry *entry = rt_fetch(query->resultRelation, query->rtable);
	Bitmapset *commands = NULL;
	ListCell *cell;

	if (target->problem != NULL)
		return target->problem;
	if (check_enable_rls(entry->relid, target->user, true) == RLS_ENABLED)
		return reason_make(REASON_STATEMENT, "it has row security");
	if (query->withCheckOptions != NIL)
		return reason_make(REASON_STATEMENT, "a view has a check option");
	if (entry->securityQuals != NIL)
		return reason_make(REASON_STATEMENT, "a view is a security barrier");
	if (reads_cursor(query->jointree->quals, NULL))
		return reason_make(REASON_STATEMENT, "it has WHERE CURRENT OF");

	foreach (cell, clauses_of(query))
		commands = bms_add_member(commands, lfirst_node(MergeAction, cell)->commandType);
	if (query->onConflict != NULL && query->onConflict->action == ONCONFLICT_UPDATE)
		commands = bms_add_member(commands, CMD_UPDATE);
	if (moves_rows(query, target))
		commands = bms_add_member(bms_add_member(commands, CMD_INSERT), CMD_DELETE);
	return target_check_tables(target, commands);
}

static List *
targets_of(Query *statement)
{
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, parts_of(statement))
	{
		const Query *part = lfirst(cell);

		if (part->resultRelation != 0)
			tables =
				lappend_oid(tables, rt_fetch(part->resultRelation, part->rtable)->relid);
	}
	return tables;
}

bool
writes_have_trigger(Query *statement)
{
	ListCell *cell;

	foreach (cell, targets_of(statement))
		if (trigger_may_look(lfirst_oid(cell)))
			return true;
	return false;
}

bool
writes_call_stable_function(Query *statement)
{
	ListCell *cell;

	foreach (cell, targets_of(statement))
		if (table_calls_stable_function(lfirst_oid(cell), false))
			return true;
	return false;
}

static const Reason *
try_rewrite(Query *statement, Query *query, Write *write, int number)
{
	const Reason *problem = check_statement(query, write->target);
	bool has_alternative = !stock_refuses(query);

	/* An onlooker would have to see the changes that the rest must not. */
	write->plan.pins_reads = may_be_read_afterwards(statement, query);
	if (problem == NULL && write->plan.pins_reads &&
		(writes_have_trigger(statement) || function_may_look((Node *) statement)))
		problem = reason_make(
			REASON_STATEMENT,
			"the statement reads the table in another part, and has a volatile function or a trigger");
	if (problem == NULL && has_alternative &&
		function_may_look((Node *) list_make2(query, statement->cteList)))
		problem = reason_make(
			REASON_STATEMENT,
			"it calls a volatile function, which might look for the rows written so far");
	if (problem == NULL)
		problem = write_as_select(query, write, number);

	/*
	 * With no alternative, it is enough to check the workers that turn out to get rows.
	 */
	if (problem == NULL && has_alternative)
		problem = target_check_workers(write->target, &write->plan.needs);
	return problem;
}

/*
 * postgres_fdw sends each row by itself if there is any check option.  One of this kind
 * is evaluated only by DO UPDATE.
 */
static void
forbid_batches(Query *insert)
{
	WithCheckOption *unused = makeNode(WithCheckOption);

	unused->kind = WCO_RLS_CONFLICT_CHECK;
	unused->qual = makeBoolConst(false, false);
	insert->withCheckOptions = lappend(insert->withCheckOptions, unused);
}

/* Returns the query that takes this one's place, which may be itself. */
static Query *
rewrite_part(Writes *result, Query *statement, Query *part, bool sets_tag)
{
	Write *write = palloc0(sizeof(Write));
	const Reason *problem;
	Query *select;

	write->target = open_target(statement, part);
	if (write->target == NULL && needs_reads_held(statement, part))
		result->held_trees = list_concat(result->held_trees, changed_trees(part));
	if (write->target == NULL)
		return part;
	write->plan.sets_tag = sets_tag;
	select = copyObject(part);
	problem = try_rewrite(statement, select, write, list_length(result->writes));
	if (problem == NULL)
		result->writes = lappend(result->writes, write);
	else
	{
		Fallback *fallback = palloc(sizeof(Fallback));

		*fallback = (Fallback){pstrdup(RelationGetRelationName(write->target->relation)),
							   problem, FALLBACK_WRITE};
		result->fallbacks = lappend(result->fallbacks, fallback);
		if (is_beyond_stock(part, write->target))
			result->beyond_stock = fallback;
		if (may_be_read_afterwards(statement, part))
			result->held_trees = list_concat(result->held_trees, changed_trees(part));
		if (part->commandType == CMD_INSERT && function_may_look((Node *) part))
			forbid_batches(part);
	}
	target_close(write->target);
	return problem == NULL ? select : part;
}

Writes
writes_rewrite(Query *statement)
{
	Writes result = {copyObject(statement)};
	ListCell *cell;

	foreach (cell, result.query->cteList)
	{
		CommonTableExpr *cte = lfirst(cell);
		Query *select = rewrite_part(&result, statement, (Query *) cte->ctequery, false);

		if ((Node *) select == cte->ctequery)
			continue;

		/* It must get a plan of its own, even if nothing reads it. */
		cte->ctequery = (Node *) select;
		cte->ctematerialized = CTEMaterializeAlways;
		cte->cterefcount = Max(cte->cterefcount, 1);
	}
	result.query = rewrite_part(&result, statement, result.query, true);
	return result;
}
