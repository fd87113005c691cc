/*
 * hint_names.c
 *	  Finds what a hint's names stand for, in the query and then among the planner's
 *	  relations.
 *
 * Names are resolved before planning, while views, CTEs and subqueries still have theirs.
 * The planner then copies, flattens and renumbers range tables, so each entry is given a
 * number that travels with it.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "planner/hints/hint.h"
#include "planner/hints/hint_names.h"

/* From the best to the worst. */
typedef enum Match
{
	MATCH_ALIAS,
	MATCH_TABLE,
	MATCH_ALIAS_IN_OTHER_CASE,
	MATCH_TABLE_IN_OTHER_CASE,
	MATCH_NONE
} Match;

/* A walk that knows the queries around the node. */
typedef struct Walk
{
	List *levels; /* innermost first */

	const HintComment *comment;
	Query *select;

	const HintName *name;
	int best_rank;
	List *found; /* a set of entry numbers for each match */

	Bitmapset *entries;
} Walk;

/*
 * Returns the number that number_entries() gave the entry, or 0.  A RangeTblEntry has no
 * field for an extension, so the number is kept in one that its kind of entry does not
 * use.
 */
static int
entry_number(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_NAMEDTUPLESTORE ? (int) rte->ctelevelsup
											   : (int) rte->enrtuples;
}

static bool
number_entries(Node *node, void *last)
{
	RangeTblEntry *rte = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, number_entries, last,
								 QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, number_entries, last);
	if (rte->rtekind == RTE_NAMEDTUPLESTORE)
		rte->ctelevelsup = ++*(int *) last;
	else
		rte->enrtuples = ++*(int *) last;
	return false;
}

/* Finds the first position in the text of an expression, but not within a subquery. */
static bool
find_offset(Node *node, void *offset)
{
	if (node == NULL || IsA(node, Query))
		return false;
	*(int *) offset = exprLocation(node);
	return *(int *) offset >= 0 || expression_tree_walker(node, find_offset, offset);
}

/* A query has no place in the text, but its expressions do, unless they are a view's. */
static int
query_offset(Query *query)
{
	int offset = -1;

	if (!find_offset((Node *) query->targetList, &offset))
		find_offset((Node *) query->jointree, &offset);
	return offset;
}

static bool
find_any_offset(Node *node, void *offset)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, find_any_offset, offset);
	*(int *) offset = query_offset((Query *) node);
	return *(int *) offset >= 0 ||
		   query_tree_walker((Query *) node, find_any_offset, offset, 0);
}

int
hint_statement_offset(Query *query)
{
	int offset = -1;

	/*
	 * The query within EXPLAIN, DECLARE or CREATE TABLE AS has no location and no
	 * length.
	 */
	if (query->stmt_location > 0 || query->stmt_len > 0)
		return query->stmt_location;
	find_any_offset((Node *) query, &offset);
	return offset;
}

static bool
walk_query(Query *query, bool (*walker)(Node *, void *), Walk *walk, int flags)
{
	bool stop;

	walk->levels = lcons(query, walk->levels);
	stop = query_tree_walker(query, walker, walk, flags);
	walk->levels = list_delete_first(walk->levels);
	return stop;
}

/* Finds the outermost query in the comment's SELECT, and those around it. */
static bool
find_select(Node *node, void *context)
{
	Walk *walk = context;
	Query *query = (Query *) node;
	int offset;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, find_select, context);

	/*
	 * An INSERT or a set operation has the text positions of its first SELECT's columns,
	 * and must not be taken for that SELECT.
	 */
	offset = query->commandType == CMD_SELECT && query->setOperations == NULL
				 ? query_offset(query)
				 : -1;
	if (offset >= walk->comment->select_start && offset < walk->comment->select_end)
	{
		walk->select = query;
		return true;
	}
	walk->levels = lcons(query, walk->levels);
	if (query_tree_walker(query, find_select, context, 0))
		return true;
	walk->levels = list_delete_first(walk->levels);
	return false;
}

static bool collect_entries(Node *node, void *context);

/* The planner may put the CTE's query in the place of the reference. */
static void
collect_cte(const RangeTblEntry *rte, Walk *walk)
{
	List *levels = walk->levels;
	ListCell *cell;

	walk->levels = list_copy_tail(levels, (int) rte->ctelevelsup);
	foreach (cell, linitial_node(Query, walk->levels)->cteList)
	{
		CommonTableExpr *cte = lfirst(cell);

		if (!cte->cterecursive && strcmp(cte->ctename, rte->ctename) == 0)
			collect_entries(cte->ctequery, walk);
	}
	walk->levels = levels;
}

static bool
collect_entries(Node *node, void *context)
{
	Walk *walk = context;
	RangeTblEntry *rte = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return walk_query((Query *) node, collect_entries, walk, QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, collect_entries, context);
	if (bms_is_member(entry_number(rte), walk->entries))
		return false;
	walk->entries = bms_add_member(walk->entries, entry_number(rte));
	if (rte->rtekind == RTE_CTE)
		collect_cte(rte, walk);
	return false;
}

/* Returns the table or view that an entry reads, or InvalidOid. */
static Oid
entry_relation(const RangeTblEntry *rte)
{
	/* PostgreSQL 15 keeps a view's identity only in the first entry of its query. */
	if (!OidIsValid(rte->relid) && rte->rtekind == RTE_SUBQUERY &&
		rte->subquery->rtable != NIL)
	{
		const RangeTblEntry *first = linitial(rte->subquery->rtable);

		if (first->rtekind == RTE_RELATION && first->relkind == RELKIND_VIEW)
			return first->relid;
	}
	return rte->relid;
}

static Match
match_entry(const HintName *name, const RangeTblEntry *rte)
{
	Oid relation = entry_relation(rte);
	const char *alias = name->schema ? "" : rte->eref->aliasname;
	const char *table = OidIsValid(relation) ? get_rel_name(relation) : rte->ctename;

	if (name->schema != NULL &&
		(!OidIsValid(relation) ||
		 pg_strcasecmp(name->schema, get_namespace_name(get_rel_namespace(relation))) !=
			 0))
		return MATCH_NONE;
	if (strcmp(name->name, alias) == 0)
		return MATCH_ALIAS;
	if (table != NULL && strcmp(name->name, table) == 0)
		return MATCH_TABLE;
	if (pg_strcasecmp(name->name, alias) == 0)
		return MATCH_ALIAS_IN_OTHER_CASE;
	if (table != NULL && pg_strcasecmp(name->name, table) == 0)
		return MATCH_TABLE_IN_OTHER_CASE;
	return MATCH_NONE;
}

/* As in SQL, a nearer name hides those of the queries within. */
static bool
find_name(Node *node, void *context)
{
	Walk *walk = context;
	RangeTblEntry *rte;
	Match match;
	int rank;

	if (node != NULL && IsA(node, Query))
		return walk_query((Query *) node, find_name, walk, 0);
	if (node == NULL || !IsA(node, RangeTblRef))
		return expression_tree_walker(node, find_name, context);

	rte = rt_fetch(((RangeTblRef *) node)->rtindex,
				   linitial_node(Query, walk->levels)->rtable);
	match = match_entry(walk->name, rte);
	rank = list_length(walk->levels) * MATCH_NONE + (int) match;
	if (match == MATCH_NONE || rank > walk->best_rank)
		return false;
	walk->entries = NULL;
	range_table_entry_walker(rte, collect_entries, walk, QTW_EXAMINE_RTES_BEFORE);
	walk->found = lappend(rank < walk->best_rank ? NIL : walk->found, walk->entries);
	walk->best_rank = rank;
	return false;
}

static List *
add_targets(List *targets, Query *query, const Hint *hint, HintName *name)
{
	Walk walk = {.comment = hint->comment,
				 .select = query,
				 .name = name,
				 .best_rank = PG_INT32_MAX};
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	find_select((Node *) query, &walk);
	find_name((Node *) walk.select, &walk);
	foreach (cell, walk.found)
	{
		HintTarget *target = palloc(sizeof(HintTarget));

		*target = (HintTarget){
			hint->kind, psprintf("%s(%s)", hint->keyword, name->written), lfirst(cell)};
		name->targets = bms_add_member(name->targets, list_length(targets));
		targets = lappend(targets, target);
	}
	return targets;
}

List *
hint_resolve(Query *query, List *hints)
{
	List *targets = NIL;
	int last = 0;
	ListCell *hint;
	ListCell *name;

	number_entries((Node *) query, &last);
	foreach (hint, hints)
		foreach (name, ((Hint *) lfirst(hint))->names)
			targets = add_targets(targets, query, lfirst(hint), lfirst(name));
	return targets;
}

/* A subquery that reads nothing but the target stands for it. */
static bool
is_within(const HintTarget *target, PlannerInfo *root, int relation)
{
	PlannerInfo *subroot = root->simple_rel_array[relation]->subroot;

	if (bms_is_member(entry_number(root->simple_rte_array[relation]), target->entries))
		return true;
	return subroot != NULL && !bms_is_empty(subroot->all_baserels) &&
		   hint_target_is(target, subroot, subroot->all_baserels);
}

bool
hint_target_is(const HintTarget *target, PlannerInfo *root, Relids relids)
{
	foreach_member (relation, root->all_baserels)
		if (is_within(target, root, relation) != bms_is_member(relation, relids))
			return false;
	return true;
}
