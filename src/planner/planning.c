/*
 * planning.c
 *	  Plans a statement, and if it has subqueries that can become joins, plans that form
 *	  too and keeps the cheaper.
 *
 * Neither form always wins: a subquery that runs for three rows reads less than a join
 * that aggregates all of its table.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "optimizer/planner.h"

#include "compat.h"
#include "planner/planner.h"

/* What came of planning one form. */
typedef struct Attempt
{
	PlannedStmt *plan;
	bool reads_remote;
	bool is_distributed;
	List *notices;
} Attempt;

typedef struct PlanningArguments
{
	const char *text;
	int options;
	ParamListInfo parameters;
} PlanningArguments;

static planner_hook_type next_planner_hook;

/* Planning can nest, when it evaluates a function that runs a query. */
static Attempt *current = NULL;

void
planning_note_remote(void)
{
	if (current != NULL)
		current->reads_remote = true;
}

void
planning_note_distributed(void)
{
	if (current != NULL)
		current->is_distributed = true;
}

void
planning_note(char *message)
{
	if (current != NULL)
		current->notices = list_append_unique(current->notices, makeString(message));
}

static void
attempt(Attempt *result, Query *query, const PlanningArguments *arguments)
{
	planner_hook_type plan = next_planner_hook ? next_planner_hook : standard_planner;
	Attempt *outer = current;

	current = result;
	PG_TRY();
	{
		result->plan =
			plan(query, arguments->text, arguments->options, arguments->parameters);
	}
	PG_FINALLY();
	{
		current = outer;
	}
	PG_END_TRY();
}

static bool
may_read_shards(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, may_read_shards, NULL,
								 QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->relkind == RELKIND_FOREIGN_TABLE ||
			   ((RangeTblEntry *) node)->relkind == RELKIND_PARTITIONED_TABLE;
	return expression_tree_walker(node, may_read_shards, NULL);
}

static PlannedStmt *
plan_statement(Query *query, const char *text, int options, ParamListInfo parameters)
{
	PlanningArguments arguments = {text, options, parameters};
	Query *as_joins = NULL;
	Attempt written = {0};
	Attempt rewritten = {0};
	Attempt *kept = &written;
	ListCell *cell;

	/* Now, since the planner changes the query that it is given. */
	if (join_opt_settings.enabled && may_read_shards((Node *) query, NULL))
		as_joins = decorrelate(query);

	attempt(&written, query, &arguments);
	if (as_joins != NULL && written.reads_remote)
		attempt(&rewritten, as_joins, &arguments);
	if (rewritten.is_distributed &&
		(join_opt_settings.strategy != STRATEGY_AUTO ||
		 rewritten.plan->planTree->total_cost < written.plan->planTree->total_cost))
		kept = &rewritten;

	foreach (cell, kept->notices)
		ereport(NOTICE, errmsg_internal("%s", strVal(lfirst(cell))));
	return kept->plan;
}

void
planning_init(void)
{
	next_planner_hook = planner_hook;
	planner_hook = plan_statement;
}
