/*
 * stage_planner.c
 *	  Plans a stage with PostgreSQL's planner, and tells it what only we know: the
 *	  size of each exchange, and the distinct values of columns without statistics.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "base/names.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_statistic.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"

#include "base/compat.h"
#include "base/text_modes.h"
#include "batch/group/group.h"
#include "batch/group/regroup_path.h"
#include "batch/rewrite.h"
#include "stage/declared.h"
#include "stage/session_modes.h"
#include "stage/exchange_scan.h"
#include "stage/parallel_sink.h"
#include "stage/report.h"
#include "stage/session_call.h"
#include "stage/stage_joins.h"
#include "stage/stage_parameters.h"
#include "stage/stage_planner.h"

/* This is set only while a stage is planned; at any other time the hooks do nothing. */
static const StageRequest *planned_stage = NULL;

static set_rel_pathlist_hook_type next_rel_pathlist_hook;
static create_upper_paths_hook_type next_upper_paths_hook;
static get_relation_stats_hook_type next_relation_stats_hook;

int
stage_alias_step(const char *alias, char letter)
{
	size_t digits = strspn(alias + 1, "0123456789");

	if (alias[0] != letter || digits == 0 || digits > 6 || alias[1 + digits] != '\0')
		return -1;
	return (int) strtol(alias + 1, NULL, 10);
}

static const StageInput *
exchange_input(const RangeTblEntry *rte)
{
	RangeTblFunction *function;
	int step;
	ListCell *cell;

	if (rte->rtekind != RTE_FUNCTION || list_length(rte->functions) != 1)
		return NULL;
	function = linitial(rte->functions);
	if (!IsA(function->funcexpr, FuncExpr) || function->funccolnames == NIL ||
		strcmp(get_func_name(((FuncExpr *) function->funcexpr)->funcid), "exchange") != 0)
		return NULL;

	step = stage_alias_step(rte->eref->aliasname, ALIAS_EXCHANGE);
	foreach (cell, planned_stage->inputs)
		if (((StageInput *) lfirst(cell))->step == step)
			return lfirst(cell);
	return NULL;
}

static void
set_stage_rel_paths(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	const StageInput *input = planned_stage ? exchange_input(rte) : NULL;

	if (next_rel_pathlist_hook)
		next_rel_pathlist_hook(root, rel, rti, rte);
	if (planned_stage != NULL)
		stage_joins_sort_late(root);
	if (planned_stage != NULL && planned_stage->batch_execution &&
		!planned_stage->is_change && !IS_DUMMY_REL(rel))
		batch_price_scans(root, rel, rte, planned_stage->column_cache);
	if (input != NULL && !IS_DUMMY_REL(rel))
		exchange_scan_set_paths(root, rel, input);
}

void
stage_planner_on_join(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer,
					  RelOptInfo *inner, JoinType type, JoinPathExtraData *extra)
{
	if (planned_stage != NULL && !planned_stage->is_change)
		stage_joins_prefer_hashing(root, rel, (RelOptInfo *[]){outer, inner}, type,
								   extra);
}

static void
add_stage_upper_paths(PlannerInfo *root, UpperRelationKind kind, RelOptInfo *input,
					  RelOptInfo *output, void *extra)
{
	if (next_upper_paths_hook)
		next_upper_paths_hook(root, kind, input, output, extra);
	if (planned_stage != NULL && kind == UPPERREL_GROUP_AGG &&
		planned_stage->batch_execution)
		batch_regroup_add_paths(root, input, output, extra);
	if (planned_stage != NULL && kind == UPPERREL_FINAL && root->parent_root == NULL)
		parallel_sink_add_path(root, input, output, extra);
}

static HeapTuple
make_statistics(double distinct)
{
	Relation catalog = table_open(StatisticRelationId, AccessShareLock);
	Datum values[Natts_pg_statistic] = {0};
	bool nulls[Natts_pg_statistic] = {0};
	HeapTuple tuple;

	for (int i = Anum_pg_statistic_stanumbers1 - 1; i < Natts_pg_statistic; i++)
		nulls[i] = true;
	values[Anum_pg_statistic_stadistinct - 1] = Float4GetDatum((float4) distinct);
	tuple = heap_form_tuple(RelationGetDescr(catalog), values, nulls);
	table_close(catalog, AccessShareLock);
	return tuple;
}

/* Neither a function nor the UNION ALL of several shards has statistics of its own. */
static bool
get_stage_statistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber column,
					 VariableStatData *data)
{
	if (planned_stage != NULL && rte->rtekind != RTE_RELATION)
	{
		int step =
			stage_alias_step(rte->eref->aliasname,
							 rte->rtekind == RTE_FUNCTION ? ALIAS_EXCHANGE : ALIAS_STEP);
		ListCell *cell;

		foreach (cell, planned_stage->estimates)
		{
			ColumnEstimate *estimate = lfirst(cell);

			if (estimate->step != step || estimate->column != column)
				continue;
			data->statsTuple = make_statistics(estimate->distinct);
			data->freefunc = heap_freetuple;
			data->acl_ok = true;
			return true;
		}
	}
	return next_relation_stats_hook && next_relation_stats_hook(root, rte, column, data);
}

void
stage_planner_init(void)
{
	session_modes_init();
	parallel_sink_init();
	next_upper_paths_hook = create_upper_paths_hook;
	create_upper_paths_hook = add_stage_upper_paths;
	next_rel_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = set_stage_rel_paths;
	next_relation_stats_hook = get_relation_stats_hook;
	get_relation_stats_hook = get_stage_statistics;
}

static void
set_option(const char *name, bool on)
{
	(void) set_config_option(name, on ? "1" : "0", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
}

static void
set_planner_options(const StageRequest *stage)
{
	JoinMethod method = stage->join_method;

	/* The coordinator chose the join order, knowing all of the tables. */
	if (!stage->may_reorder)
	{
		set_option("join_collapse_limit", true);
		set_option("from_collapse_limit", true);
	}

	/* The planner adds so much cost to a disabled join method that JIT would set in. */
	set_option("jit", false);

	/* A change finds each of its rows by its ctid, however many they are. */
	if (stage->is_change)
		set_option("enable_seqscan", false);

	/* A shard that is itself sharded is read the stock way. */
	set_option("join_opt.enabled", false);

	if (method != METHOD_AUTO)
	{
		set_option("enable_hashjoin", method == METHOD_HASH);
		set_option("enable_mergejoin", method == METHOD_MERGE);
		set_option("enable_nestloop", method == METHOD_NESTED_LOOP);
	}
	else if (stage->batch_execution)
	{
		/*
		 * The planner prices its own hash join, which is several times slower than ours.
		 */
		set_option("enable_mergejoin", false);
	}
	if (stage->batch_execution)
		set_option("enable_parallel_hash", false);
}

/*
 * SQL has no words for a security barrier outside a view, so OFFSET NULL stands for one.
 */
static bool
mark_barriers(Node *node, void *unused)
{
	RangeTblEntry *rte = (RangeTblEntry *) node;

	if (node == NULL || !IsA(node, RangeTblEntry))
		return node != NULL && IsA(node, Query)
				   ? query_tree_walker((Query *) node, mark_barriers, NULL,
									   QTW_EXAMINE_RTES_BEFORE)
				   : expression_tree_walker(node, mark_barriers, NULL);
	if (rte->rtekind == RTE_SUBQUERY && rte->subquery->limitCount == NULL &&
		rte->subquery->limitOffset != NULL && IsA(rte->subquery->limitOffset, Const) &&
		((Const *) rte->subquery->limitOffset)->constisnull)
	{
		rte->subquery->limitOffset = NULL;
		rte->security_barrier = true;
	}
	return false;
}

Query *
stage_parse(const StageRequest *stage, ParamListInfo parameters)
{
	int modes = text_modes_set(MODES_ALL);
	List *statements = pg_parse_query(stage->sql);
	Oid *types = palloc(parameters->numParams * sizeof(Oid));
	Node *statement;
	Query *query;

	wire_require(list_length(statements) == 1);
	statement = linitial_node(RawStmt, statements)->stmt;
	wire_require(stage->is_change
					 ? IsA(statement, InsertStmt) || IsA(statement, UpdateStmt) ||
						   IsA(statement, DeleteStmt)
					 : IsA(statement, SelectStmt));
	for (int i = 0; i < parameters->numParams; i++)
		types[i] = parameters->params[i].ptype;
	query = parse_analyze_fixedparams(linitial(statements), stage->sql, types,
									  parameters->numParams, NULL);
	AtEOXact_GUC(true, modes);

	/* Rewriting will bring in views and policies, which are not ours to change. */
	mark_barriers((Node *) query, NULL);
	if (stage->traits != NIL)
		query = session_call_prepare(query, parameters);
	return declared_protect_conversions(query);
}

static Query *
analyze_stage(const StageRequest *stage, ParamListInfo parameters)
{
	List *queries = pg_rewrite_query(stage_parse(stage, parameters));

	wire_require(list_length(queries) == 1 &&
				 linitial_node(Query, queries)->commandType == CMD_SELECT);
	return linitial(queries);
}

static bool
set_reader(Node *node, void *user)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, set_reader, user);
	compat_check_as_user((Query *) node, *(Oid *) user);
	return query_tree_walker((Query *) node, set_reader, user, 0);
}

/*
 * On the coordinator the SQL is our own, and names partitions.  The user's right to read
 * them was checked on their parent, and need not extend to them or to their schema.
 */
static Query *
analyze_own_stage(const StageRequest *stage, ParamListInfo parameters)
{
	Query *query;
	Oid user;
	int context;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
	query = analyze_stage(stage, parameters);
	SetUserIdAndSecContext(user, context);
	set_reader((Node *) query, unconstify(Oid *, &stage->reader));
	return query;
}

bool
stage_planner_is_at_work(void)
{
	return planned_stage != NULL;
}

bool
stage_planner_stands_in(void)
{
	return planned_stage != NULL && OidIsValid(planned_stage->reader);
}

PlannedStmt *
stage_plan_query(const StageRequest *stage, Query *query, ParamListInfo parameters)
{
	int settings = NewGUCNestLevel();

	/*
	 * A stage with a pending parameter gets no parallel plan, since starting the
	 * processes would read every parameter in order to pass it on.
	 */
	int options = stage_has_pending_parameter(stage) ? 0 : CURSOR_OPT_PARALLEL_OK;
	PlannedStmt *plan;

	if (stage->report_joins)
		report_label_views(query);
	set_planner_options(stage);
	planned_stage = stage;
	PG_TRY();
	{
		plan = pg_plan_query(query, stage->sql, options, parameters);
	}
	PG_FINALLY();
	{
		planned_stage = NULL;
	}
	PG_END_TRY();

	wire_require(!plan->hasModifyingCTE);
	if (OidIsValid(stage->reader))
		compat_waive_privileges(plan);
	if (stage->batch_execution)
		batch_rewrite_plan(plan, stage->column_cache);
	if (stage->groups_may_repeat)
		batch_group_allow_repeats(plan->planTree);
	AtEOXact_GUC(true, settings);
	return plan;
}

PlannedStmt *
stage_plan(const StageRequest *stage, ParamListInfo parameters)
{
	Query *query = (OidIsValid(stage->reader) ? analyze_own_stage
											  : analyze_stage)(stage, parameters);

	return stage_plan_query(stage, query, parameters);
}
