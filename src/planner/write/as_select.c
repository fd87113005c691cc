/*
 * as_select.c
 *	  Rewrites one INSERT, UPDATE, DELETE or MERGE as the SELECT of its changes.
 *
 * From the inside out, the levels are:
 *
 *	  the statement's FROM and WHERE, which yield a MERGE's action
 *	  the new values, by that action
 *	  each row's position, if RETURNING or the join below must keep their order
 *	  for some upserts, the join to the stored rows (see conflict_join.c)
 *	  the write's own level (see write.h), which adds each change's shard
 *	  RETURNING
 *
 * Each value is thus computed once, even if it is volatile and decides the shard.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "deparse/translate.h"
#include "planner/core/attempt.h"
#include "planner/core/scope.h"
#include "planner/write/as_select.h"
#include "planner/write/clauses.h"
#include "planner/write/compat.h"
#include "planner/write/conflict.h"
#include "planner/write/conflict_join.h"
#include "planner/write/draws.h"
#include "planner/write/merge.h"
#include "planner/write/nest.h"
#include "planner/write/returning.h"
#include "planner/write/shard_choice.h"

typedef struct Draft
{
	Query *query;
	WritePlan *plan;
	TupleDesc attributes;
	Returning returning;
	Node *choice; /* from shard_choice(), if some row needs one */

	/* These are expressions of the level that is outermost so far. */
	List *values;  /* for each action, its TargetEntries */
	Node *action;  /* NULL unless it is a MERGE */
	List *old_row; /* its ctid and its shard; NIL for an INSERT */
	List *columns; /* of the changes */
} Draft;

static Var *
attribute_of(const Draft *draft, int number)
{
	Form_pg_attribute attribute = TupleDescAttr(draft->attributes, number - 1);

	return makeVar(draft->query->resultRelation, attribute->attnum, attribute->atttypid,
				   attribute->atttypmod, attribute->attcollation, 0);
}

/* The shard of an updated row also depends on the keys that keep their values. */
static List *
add_unchanged_keys(const Draft *draft, List *values)
{
	ListCell *cell;

	foreach (cell, pull_var_clause(draft->choice, 0))
	{
		AttrNumber key = lfirst_node(Var, cell)->varattno;

		if (get_tle_by_resno(values, key) == NULL)
			values = lappend(values, makeTargetEntry((Expr *) attribute_of(draft, key),
													 key, NULL, false));
	}
	return values;
}

static const Reason *
add_action(Draft *draft, const MergeAction *clause, const Target *target)
{
	WriteAction *action = palloc(sizeof(WriteAction));
	List *values;
	const Reason *problem = clause_values(clause, draft->attributes, &values);
	ListCell *cell;

	*action = (WriteAction){clause->commandType, list_length(draft->plan->actions) + 1,
							NIL, clause_moves_rows(draft->query, clause, target)};
	foreach (cell, values)
		action->attributes =
			lappend_int(action->attributes, lfirst_node(TargetEntry, cell)->resno);
	if (draft->choice == NULL && (action->command == CMD_INSERT || action->moves_rows))
		draft->choice = shard_choice(target);
	draft->values = lappend(
		draft->values, action->moves_rows ? add_unchanged_keys(draft, values) : values);
	draft->plan->actions = lappend(draft->plan->actions, action);
	return problem;
}

static bool
has_value_subquery(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_value_subquery, NULL, 0);
	if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType != EXISTS_SUBLINK &&
		((SubLink *) node)->subLinkType != ANY_SUBLINK)
		return true;
	return expression_tree_walker(node, has_value_subquery, NULL);
}

/*
 * Programs expect serial numbers, and the rows that RETURNING yields, to follow the order
 * in which they listed or sorted the rows.
 */
static bool
source_has_order(const Query *insert)
{
	RangeTblEntry *source;

	if (insert->commandType != CMD_INSERT ||
		list_length(insert->jointree->fromlist) != 1 ||
		!IsA(linitial(insert->jointree->fromlist), RangeTblRef))
		return insert->commandType == CMD_INSERT;
	source = rt_fetch(linitial_node(RangeTblRef, insert->jointree->fromlist)->rtindex,
					  insert->rtable);
	return source->rtekind != RTE_SUBQUERY || source->subquery->sortClause != NIL ||
		   !scope_may_read_shards((Node *) source->subquery);
}

static void
strip_to_select(Query *query)
{
	query->commandType = CMD_SELECT;
	query->resultRelation = 0;
	query->targetList = query->returningList = query->mergeActionList = NIL;
}

static void
add_action_level(Draft *draft)
{
	Query *query = draft->query;
	List *exprs = list_make3(draft->values, draft->old_row, draft->returning.carried);
	Node *action = merge_as_join(query, &exprs);

	strip_to_select(query);
	nest(query, checkExprHasSubLink(action));
	draft->action = (Node *) nest_expose(query, action);
	exprs = (List *) nest_lift(query, (Node *) exprs);
	draft->values = linitial(exprs);
	draft->old_row = lsecond(exprs);
	draft->returning.carried = lthird(exprs);
}

/* Returns NULL if no action has a result. */
static Node *
by_action(const Draft *draft, List *results, Oid type, Oid collation)
{
	ListCell *cell;

	foreach (cell, results)
		if (lfirst(cell) != NULL)
			return draft->action ? merge_choose(draft->action, results, type, collation)
								 : lfirst(cell);
	return NULL;
}

static Node *
new_value(const Draft *draft, Form_pg_attribute attribute)
{
	List *results = NIL;
	ListCell *cell;

	foreach (cell, draft->values)
	{
		TargetEntry *value = get_tle_by_resno(lfirst(cell), attribute->attnum);

		results = lappend(results, value ? value->expr : NULL);
	}
	return by_action(draft, results, attribute->atttypid, attribute->attcollation);
}

/* Returns the number of the column, or 0 if there is no expression for it. */
static int
add_column(Draft *draft, Node *expr)
{
	if (expr == NULL)
		return 0;
	draft->columns = lappend(draft->columns, expr);
	return list_length(draft->columns);
}

static List *
expose_all(Query *outer, List *exprs)
{
	List *columns = NIL;
	ListCell *cell;

	foreach (cell, exprs)
		columns = lappend(columns, nest_expose(outer, lfirst(cell)));
	return columns;
}

static void
add_value_level(Draft *draft, bool is_fenced)
{
	WritePlan *plan = draft->plan;

	draft->columns = list_copy(draft->returning.carried);
	plan->action_column = add_column(draft, draft->action);
	plan->ctid_column =
		add_column(draft, draft->old_row ? linitial(draft->old_row) : NULL);
	for (int i = 0; i < draft->attributes->natts; i++)
		plan->value_columns = lappend_int(
			plan->value_columns,
			add_column(draft, new_value(draft, TupleDescAttr(draft->attributes, i))));

	nest(draft->query, is_fenced);
	draft->columns = expose_all(draft->query, draft->columns);
	draft->old_row = expose_all(draft->query, draft->old_row);
	if (draft->action != NULL)
		draft->action = list_nth(draft->columns, plan->action_column - 1);
}

static void
add_position_level(Draft *draft)
{
	WindowClause *all_rows = makeNode(WindowClause);
	WindowFunc *position = makeNode(WindowFunc);
	Query *query = draft->query;

	all_rows->frameOptions = FRAMEOPTION_DEFAULTS;
	all_rows->winref = position->winref = 1;
	position->winfnoid = F_ROW_NUMBER;
	position->wintype = INT8OID;
	position->location = -1;
	query->windowClause = list_make1(all_rows);
	query->hasWindowFuncs = true;

	nest(query, false);
	draft->columns = expose_all(query, lappend(draft->columns, position));
	draft->plan->position_column = list_length(draft->columns);
	if (draft->plan->keeps_order)
		returning_add_column(&draft->returning, draft->plan->position_column,
							 (Node *) position);
}

static Node *
key_as_column(Node *key, void *context)
{
	const Draft *draft = context;

	return copyObjectImpl(list_nth(
		draft->columns, write_value_column(draft->plan, ((Var *) key)->varattno) - 1));
}

/* Returns the shard to which each change goes. */
static Node *
add_shards(Draft *draft)
{
	Node *chosen = replace_own_values(draft->choice, key_as_column, draft);
	List *shards = NIL;
	List *destinations = NIL;
	Node *shard;
	ListCell *cell;

	foreach (cell, draft->plan->actions)
	{
		const WriteAction *action = lfirst(cell);

		shards = lappend(shards, action->command == CMD_INSERT ? chosen
															   : lsecond(draft->old_row));
		destinations = lappend(destinations, action->moves_rows ? chosen : NULL);
	}
	draft->plan->destination_column =
		add_column(draft, by_action(draft, destinations, OIDOID, InvalidOid));
	shard = by_action(draft, shards, OIDOID, InvalidOid);
	return shard ? shard : (Node *) makeNullConst(OIDOID, -1, InvalidOid);
}

/*
 * No stage takes an xml value, say.  But its text is what postgres_fdw would store too.
 */
static Node *
as_movable(Node *value)
{
	return type_class(exprType(value)) == TYPE_IMMOBILE ? expr_as_text(value) : value;
}

static void
fill_write_level(Draft *draft, int number)
{
	Node *shard = add_shards(draft);
	Query *query = draft->query;
	ListCell *cell;

	/* A row must have a column. */
	if (draft->columns == NIL)
		draft->columns = list_make1(makeBoolConst(true, false));
	foreach (cell, draft->returning.placeholders)
		append_output(query, lfirst(cell), "returned", false);
	query->targetList =
		lappend(query->targetList,
				attempt_write_marker(number, list_length(query->targetList) + 1));
	foreach (cell, lappend(list_copy(draft->columns), shard))
		append_output(query, as_movable(lfirst(cell)), NULL, true);
}

/* Checks the values that travel to the shards, between them, and back. */
static const Reason *
check_types(const Draft *draft)
{
	List *values = list_concat_copy(draft->columns, draft->returning.placeholders);
	const Reason *problem = NULL;
	ListCell *cell;

	for (int i = 0; draft->plan->destination_column != 0 && i < draft->attributes->natts;
		 i++)
		if (!TupleDescAttr(draft->attributes, i)->attisdropped)
			values = lappend(values, attribute_of(draft, i + 1));
	foreach (cell, values)
		if (problem == NULL)
			problem = write_plan_note_value(draft->plan, lfirst(cell));
	return problem;
}

const Reason *
write_as_select(Query *query, Write *write, int number)
{
	WritePlan *plan = &write->plan;
	Draft draft = {query, plan, RelationGetDescr(write->target->relation)};
	const Reason *problem = returning_split(query, draft.attributes, &draft.returning);
	bool has_order = source_has_order(query);
	bool joins_conflicts;
	bool has_subquery;
	ListCell *cell;

	if (problem == NULL)
		problem = conflict_detach(query, write);
	joins_conflicts = write->upsert != NULL && write->upsert->stored != NULL;
	has_subquery = has_value_subquery((Node *) query, NULL);
	plan->command = query->commandType;
	plan->table = RelationGetRelid(write->target->relation);
	plan->returns_rows = query->returningList != NIL;
	plan->keeps_order = plan->returns_rows && has_order;
	foreach (cell, clauses_of(query))
		if (problem == NULL)
			problem = add_action(&draft, lfirst(cell), write->target);
	if (problem != NULL)
		return problem;
	if (plan->command == CMD_INSERT && !has_order && !joins_conflicts)
		draws_defer(query, linitial(draft.values), draft.choice, write->target, plan);
	if (plan->draws != NIL)
		draft.choice = (Node *) makeNullConst(OIDOID, -1, InvalidOid);
	if (plan->command != CMD_INSERT)
		draft.old_row =
			list_make2(makeVar(query->resultRelation, SelfItemPointerAttributeNumber,
							   TIDOID, -1, InvalidOid, 0),
					   makeVar(query->resultRelation, TableOidAttributeNumber, OIDOID, -1,
							   InvalidOid, 0));

	if (plan->command == CMD_MERGE)
		add_action_level(&draft);
	else
		strip_to_select(query);

	/*
	 * A subquery that gives a key must not be planned twice, and find two other rows. Nor
	 * may a new row's constant be folded into a DO UPDATE that no row comes to.
	 */
	add_value_level(&draft, (has_subquery && draft.choice != NULL) || joins_conflicts);
	if (plan->keeps_order || (joins_conflicts && has_order))
		add_position_level(&draft);
	if (joins_conflicts)
		draft.columns = conflict_join(query, write, draft.columns);
	fill_write_level(&draft, number);
	plan->returned = draft.returning.returned;

	/* Behind a barrier, the planner leaves the write's level whole. */
	if (plan->returns_rows)
	{
		nest(query, false);
		linitial_node(RangeTblEntry, query->rtable)->security_barrier = true;
		query->targetList = draft.returning.outputs;
	}
	return check_types(&draft);
}
