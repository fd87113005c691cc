/*
 * inspect.c
 *	  Plans and runs a user's query for join_opt.advise() and join_opt.calibrate().
 *
 * Both take exactly one statement, which sees the caller's rights and search_path.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "admin/normalized.h"
#include "base/compat.h"
#include "base/subtransaction.h"
#include "planner/core/attempt.h"
#include "planner/planning.h"
#include "planner/search/outline.h"
#include "remote/likeness.h"

#define MAX_RUNS 100

PG_FUNCTION_INFO_V1(join_opt_outline);
PG_FUNCTION_INFO_V1(join_opt_measure);

static char *
query_argument(FunctionCallInfo fcinfo)
{
	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the query cannot be NULL"));
	return text_to_cstring(PG_GETARG_TEXT_PP(0));
}

/*
 * Makes an error's position refer to the query.  The client would otherwise look for it
 * in the calling statement.
 */
static void
point_into_query(void *sql)
{
	int position = geterrposition();

	if (position <= 0)
		return;
	errposition(0);
	internalerrposition(position);
	internalerrquery(sql);
}

static Query *
parse_one_query(char *sql)
{
	ErrorContextCallback context = {error_context_stack, point_into_query, sql};
	List *statements;
	List *queries = NIL;

	error_context_stack = &context;
	statements = pg_parse_query(sql);
	if (list_length(statements) == 1)
		queries = normalized_analyze(linitial(statements), sql);
	error_context_stack = context.previous;
	if (list_length(queries) != 1 ||
		linitial_node(Query, queries)->commandType == CMD_UTILITY)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the text must hold exactly one query"),
				errhint("Pass a statement such as SELECT, without EXPLAIN."));
	return linitial(queries);
}

static void
set_until_return(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
							 true, 0, false);
}

/* _outline(query text, any_broadcast boolean) returns jsonb */
Datum
join_opt_outline(PG_FUNCTION_ARGS)
{
	char *sql = query_argument(fcinfo);
	Query *query = parse_one_query(sql);
	int settings = NewGUCNestLevel();
	PlanningReport report = {0};
	PlannedStmt *plan;

	if (PG_GETARG_BOOL(1))
		set_until_return("join_opt.broadcast_threshold",
						 psprintf("%d", join_opt_settings.max_broadcast_size / 2));

	/* The user may just have followed the advice about a worker. */
	likeness_forget();
	plan = planning_with_report(query, sql, CURSOR_OPT_PARALLEL_OK, NULL, &report);

	/* The outline shows sizes, so it takes the privileges that EXPLAIN takes. */
	(void) compat_check_permissions(plan);
	AtEOXact_GUC(true, settings);
	return DirectFunctionCall1(jsonb_in, CStringGetDatum(outline_of_plan(plan, &report)));
}

typedef struct Trial
{
	char *sql;
	char *strategy;
	StringInfo plans;
} Trial;

static void
run_trial(void *argument)
{
	Trial *trial = argument;
	int settings = NewGUCNestLevel();

	/* The end of the subtransaction takes this back. */
	XactReadOnly = true;
	set_until_return("join_opt.enabled", "on");
	set_until_return("join_opt.strategy", trial->strategy);
	SPI_connect();
	if (SPI_execute(psprintf("EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) %s", trial->sql),
					false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", trial->sql);
	appendStringInfo(trial->plans, "%s{\"strategy\":\"%s\",\"plan\":%s}",
					 trial->plans->len > 0 ? "," : "", trial->strategy,
					 SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1));
	SPI_finish();
	AtEOXact_GUC(true, settings);
}

/* Returns false if the strategy ran into one of the limits on broadcasts. */
static bool
try_trial(Trial *trial)
{
	ErrorData *error = subtransaction_try(run_trial, trial);

	if (error != NULL && error->sqlerrcode != ERRCODE_CONFIGURATION_LIMIT_EXCEEDED)
		ReThrowError(error);
	return error == NULL;
}

/* _measure(query text, runs integer) returns jsonb: each run's strategy and plan */
Datum
join_opt_measure(PG_FUNCTION_ARGS)
{
	StringInfo plans = makeStringInfo();
	Trial broadcast = {query_argument(fcinfo), "broadcast", plans};
	Trial shuffle = {broadcast.sql, "shuffle", plans};
	int runs = PG_ARGISNULL(1) ? 0 : PG_GETARG_INT32(1);
	bool may_broadcast = true;

	if (runs < 1 || runs > MAX_RUNS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("runs must be between 1 and %d", MAX_RUNS));
	(void) parse_one_query(broadcast.sql);

	/* The strategies take turns, so that neither has all the cold caches. */
	for (int run = 0; run < runs; run++)
	{
		may_broadcast = may_broadcast && try_trial(&broadcast);
		(void) try_trial(&shuffle);
	}
	return DirectFunctionCall1(jsonb_in, CStringGetDatum(psprintf("[%s]", plans->data)));
}
