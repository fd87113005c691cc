/*
 * planning.c
 *	  Plans a statement, in more than one way where that may pay, and keeps the best.
 *
 * Subqueries that can become joins are planned in both forms, and neither always wins:
 * a subquery that runs for three rows reads less than a join that aggregates all of its
 * table.  A long chain of joins is planned again with a free order, if it is dear.
 *
 * A write to shards is planned as a SELECT, unless the stock plan does it well.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "optimizer/planner.h"
#include "utils/guc.h"

#include "base/compat.h"
#include "planner/core/attempt.h"
#include "planner/core/scope.h"
#include "planner/hints/hint.h"
#include "planner/hints/hint_functions.h"
#include "planner/hints/hints.h"
#include "planner/planning.h"
#include "planner/replan.h"
#include "planner/rewrite/decorrelate.h"
#include "planner/rewrite/null_rows.h"
#include "planner/steps/scan_plan.h"
#include "planner/stock/stock_async.h"
#include "planner/write/write_path.h"
#include "planner/write/writes.h"
#include "write/onlookers.h"

/* A plan that costs less than this runs in less time than a wider search would take. */
#define WIDE_SEARCH_COST 100000

typedef struct PlanningArguments
{
	const char *text;
	int options;
	ParamListInfo parameters;
	const StatementHints *hints;
	Writes writes;
	bool may_run_twice;
	bool has_onlooker;
} PlanningArguments;

static planner_hook_type next_planner_hook;

static void
attempt(Attempt *result, Query *query, const PlanningArguments *arguments)
{
	planner_hook_type plan = next_planner_hook ? next_planner_hook : standard_planner;
	Attempt *outer;
	ListCell *cell;

	if (arguments->hints != NULL)
		result->hints = hints_start(arguments->hints);
	result->memory = CurrentMemoryContext;
	result->may_run_twice = arguments->may_run_twice;
	result->has_onlooker = arguments->has_onlooker;
	result->writes = arguments->writes.writes;
	result->held_trees = arguments->writes.held_trees;
	result->is_beyond_stock = arguments->writes.beyond_stock != NULL;
	outer = attempt_switch_to(result);
	PG_TRY();
	{
		result->plan =
			plan(query, arguments->text, arguments->options, arguments->parameters);
	}
	PG_FINALLY();
	{
		attempt_switch_to(outer);
	}
	PG_END_TRY();
	foreach (cell, result->scans)
	{
		scan_plan_finish(lfirst(cell));
		write_path_finish(lfirst(cell));
	}
	if (result->hints != NULL)
		hints_note_followed(result->hints, result->report.candidates);
}

static bool
count_relations(Node *node, void *count)
{
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, count_relations, count, 0);
	if (node != NULL && IsA(node, RangeTblRef))
		return ++*(int *) count > DEFAULT_COLLAPSE_LIMIT;
	return expression_tree_walker(node, count_relations, count);
}

/* The attempt that follows more hints is the better one; otherwise cost decides. */
static bool
is_better(const Attempt *a, const Attempt *b, bool whatever_cost)
{
	int64 lead = a->hints == NULL ? 0
								  : hints_weight(a->hints, a->hints->followed) -
										hints_weight(b->hints, b->hints->followed);

	if (lead != 0)
		return lead > 0;
	return whatever_cost || a->plan->planTree->total_cost < b->plan->planTree->total_cost;
}

static void
attempt_in_any_order(Attempt *result, Query *query, const PlanningArguments *arguments)
{
	const char *const limits[] = {"join_collapse_limit", "from_collapse_limit"};
	int level = NewGUCNestLevel();

	/* From geqo_threshold on the search is genetic, which bounds its time. */
	for (int i = 0; i < lengthof(limits); i++)
		(void) set_config_option(limits[i], "1000", PGC_USERSET, PGC_S_SESSION,
								 GUC_ACTION_SAVE, true, 0, false);
	attempt(result, query, arguments);
	AtEOXact_GUC(true, level);
}

/*
 * Returns a copy of the query that can be planned again with a free join order.  Returns
 * NULL if the query has too few tables for the collapse limits to matter, or if the user
 * has set those limits.
 */
static Query *
spare_copy(Query *query)
{
	int count = 0;

	if (query == NULL || join_collapse_limit != DEFAULT_COLLAPSE_LIMIT ||
		from_collapse_limit != DEFAULT_COLLAPSE_LIMIT ||
		!count_relations((Node *) query, &count))
		return NULL;
	return copyObject(query);
}

static Attempt
best_attempt(Query *query, const PlanningArguments *arguments)
{
	Query *as_joins = NULL;
	Query *spare = NULL;
	Query *spare_as_joins = NULL;
	Attempt written = {0};
	Attempt rewritten = {.is_rewritten = true};
	Attempt reordered = {0};
	Attempt *kept = &written;

	/* The copies are made first, as planning changes the query. */
	if (join_opt_settings.enabled && scope_may_read_shards((Node *) query))
	{
		as_joins = decorrelate(query);
		spare = spare_copy(query);
		spare_as_joins = spare_copy(as_joins);
	}

	attempt(&written, query, arguments);
	if (as_joins != NULL && written.reads_remote)
		attempt(&rewritten, as_joins, arguments);
	if (rewritten.scans != NIL &&
		is_better(&rewritten, &written, join_opt_settings.strategy != STRATEGY_AUTO))
	{
		kept = &rewritten;
		spare = spare_as_joins;
	}

	if (spare != NULL && kept->scans != NIL && kept->order_was_limited &&
		kept->plan->planTree->total_cost > WIDE_SEARCH_COST)
	{
		reordered.is_rewritten = kept->is_rewritten;
		attempt_in_any_order(&reordered, spare, arguments);
		if (is_better(&reordered, kept, false))
			kept = &reordered;
	}
	return *kept;
}

/* PostgreSQL's own error says only that a foreign table cannot do it. */
static void
explain_refusal(void *argument)
{
	const Fallback *fallback = argument;

	errcontext("join_opt cannot write to %s on the workers, as %s", fallback->relations,
			   fallback->reason->detail);
}

static Attempt
attempt_writes(Query *query, PlanningArguments arguments)
{
	ErrorContextCallback frame = {error_context_stack, explain_refusal};
	Attempt result;

	arguments.writes = writes_rewrite(query);
	if (arguments.writes.writes != NIL)
		arguments.options &= ~CURSOR_OPT_PARALLEL_OK;
	frame.arg = unconstify(Fallback *, arguments.writes.beyond_stock);
	if (frame.arg != NULL)
		error_context_stack = &frame;
	result = best_attempt(arguments.writes.query, &arguments);
	error_context_stack = frame.previous;

	/* To the executor and the client, it is still the statement that it was. */
	result.plan->commandType = query->commandType;
	result.plan->hasReturning = query->returningList != NIL;
	result.report.fallbacks =
		list_concat(arguments.writes.fallbacks, result.report.fallbacks);
	return result;
}

PlannedStmt *
planning_with_report(Query *query, const char *text, int options,
					 ParamListInfo parameters, PlanningReport *report)
{
	PlanningArguments arguments = {text, options, parameters};
	WritesOutlook writes = WRITES_NONE;
	bool calls_stable = false;
	bool calls_volatile = false;
	Attempt kept = {0};

	if (join_opt_settings.enabled)
	{
		bool reads_shards = scope_may_read_shards((Node *) query);

		if (reads_shards)
			query = null_rows_hide(query);
		arguments.hints = hints_read(query, text);
		arguments.may_run_twice = query->commandType == CMD_SELECT &&
								  !query->hasModifyingCTE && reads_shards &&
								  !contain_volatile_functions((Node *) query);
		writes = writes_outlook(query);

		/* Any statement may be running while a trigger or a function writes to shards. */
		calls_stable = calls_stable_function((Node *) query);
		if (reads_shards && (query->commandType != CMD_SELECT || query->hasModifyingCTE))
		{
			calls_stable |= writes_call_stable_function(query);
			calls_volatile = function_may_look((Node *) query);
			arguments.has_onlooker = calls_volatile || writes_have_trigger(query);
		}
	}
	if (writes != WRITES_OTHER)
		kept =
			best_attempt(writes == WRITES_NONE ? query : copyObject(query), &arguments);
	if (writes == WRITES_OTHER ||
		(writes == WRITES_SIMPLE && !writes_suit_stock(kept.plan)))
		kept = attempt_writes(query, arguments);

	note_functions(kept.plan, calls_stable, calls_volatile);
	if (kept.reads_remote)
		stock_restrict_async(kept.plan, kept.held_trees != NIL);
	if (kept.hints != NULL)
		hints_warn(kept.hints);
	*report = kept.report;
	return kept.plan;
}

static PlannedStmt *
plan_statement(Query *query, const char *text, int options, ParamListInfo parameters)
{
	PlanningReport report;
	List *source = join_opt_settings.enabled && scope_may_read_shards((Node *) query)
					   ? replan_save_source(query, options, parameters == NULL)
					   : NIL;
	PlannedStmt *plan = planning_with_report(query, text, options, parameters, &report);
	ListCell *cell;

	replan_attach_source(plan, source);
	foreach (cell, report.fallbacks)
		fallback_announce(lfirst(cell));
	return plan;
}

void
planning_init(void)
{
	next_planner_hook = planner_hook;
	planner_hook = plan_statement;
	hint_functions_init();
}
