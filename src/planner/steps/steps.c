/*
 * steps.c
 *	  Turns the chosen candidate into a stage plan: its frame, and its exchanges.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/planmain.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/selfuncs.h"

#include "base/compat.h"
#include "base/names.h"
#include "deparse/sql_text.h"
#include "exchange/column.h"
#include "planner/core/candidate.h"
#include "planner/core/columns.h"
#include "planner/core/placement.h"
#include "planner/core/workers.h"
#include "planner/steps/builder.h"
#include "planner/steps/demand.h"
#include "planner/steps/join_steps.h"
#include "planner/steps/levels.h"
#include "planner/steps/repeat.h"
#include "planner/steps/reuse.h"
#include "planner/steps/select_steps.h"
#include "planner/steps/shard_steps.h"
#include "planner/steps/steps.h"

int
builder_worker(Builder *builder, int number)
{
	Worker *worker;
	ListCell *cell;

	foreach (cell, builder->worker_numbers)
		if (lfirst_int(cell) == number)
			return foreach_current_index(cell);

	worker = palloc(sizeof(Worker));
	*worker = workers_get(number);
	builder->worker_numbers = lappend_int(builder->worker_numbers, number);
	builder->plan->workers = lappend(builder->plan->workers, worker);
	return list_length(builder->plan->workers) - 1;
}

Step *
builder_new_step(Builder *builder, StepKind kind, const Candidate *candidate)
{
	Step *step = palloc0(sizeof(Step));

	step->kind = kind;
	step->id = ++builder->plan->nsteps;
	step->rows = candidate->rows;
	step->bytes = candidate_bytes(candidate);
	foreach_member (number, candidate->placement.workers)
		step->workers = lappend_int(step->workers, builder_worker(builder, number));
	return step;
}

void
builder_estimate(Builder *builder, Step *step, const Candidate *candidate, List *columns)
{
	ListCell *cell;

	foreach (cell, columns)
	{
		ColumnEstimate *estimate;
		VariableStatData statistics;
		bool is_guess = true;
		double distinct = candidate->rows;

		if (IsA(lfirst(cell), Var) && ((Var *) lfirst(cell))->varno != 0)
		{
			examine_variable(candidate->root, lfirst(cell), 0, &statistics);
			distinct =
				Min(get_variable_numdistinct(&statistics, &is_guess), candidate->rows);
			ReleaseVariableStats(statistics);
		}

		/* The default of 200 values would make the worker fear a hash join. */
		if (is_guess && columns_find(builder->join_columns, lfirst(cell)) < 0)
			continue;
		if (is_guess)
			distinct = candidate->rows;

		estimate = palloc(sizeof(ColumnEstimate));
		estimate->step = step->id;
		estimate->column = foreach_current_index(cell) + 1;
		estimate->distinct = distinct > 0.1 * candidate->rows
								 ? -distinct / Max(candidate->rows, 1)
								 : distinct;
		step->estimates = lappend(step->estimates, estimate);
	}
}

static List *
types_on_workers(List *exprs)
{
	List *types = NIL;
	ListCell *cell;

	foreach (cell, exprs)
		types = lappend_int(types, (int) expr_type_on_worker(lfirst(cell)));
	return types;
}

static char *
exchange_sql(const Step *step, List *columns)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT * FROM join_opt.exchange() %c%d(", ALIAS_EXCHANGE,
					 step->id);
	foreach (cell, columns)
		appendStringInfo(
			&sql, "%sc%d %s", foreach_current_index(cell) > 0 ? ", " : "",
			foreach_current_index(cell) + 1,
			format_type_with_typemod(type_on_worker(exprType(lfirst(cell))), -1));
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

static void
set_shuffle(Builder *builder, Step *step, const Candidate *shuffle, List **produced)
{
	Routing *routing = &step->as.exchange.output.routing;
	List *owners = partitioning_to_routing(shuffle->placement.partitioning, routing);
	ListCell *cell;

	foreach (cell, owners)
		step->as.exchange.bucket_workers = lappend_int(
			step->as.exchange.bucket_workers, builder_worker(builder, lfirst_int(cell)));
	foreach (cell, shuffle->keys)
	{
		RoutingKey *key = list_nth(routing->keys, foreach_current_index(cell));
		Node *expr = lfirst(cell);

		key->column = columns_add(produced, expr_as_routing_key(expr));
	}
}

/* A gather has no candidate of its own, and is given that of its input. */
static void
fill_exchange(Builder *builder, Step *step, const Candidate *candidate, List *columns)
{
	const Candidate *input =
		step->kind == STEP_GATHER ? candidate : linitial(candidate->inputs);
	ExchangePart *exchange = &step->as.exchange;
	Demand above = builder->demand;
	double scanned_rows = builder->scanned_rows;
	int fallible_lists = builder->fallible_lists;
	List *produced;

	/* A row must have a column. */
	if (columns == NIL)
		columns = list_make1(makeBoolConst(true, false));
	produced = list_copy(columns);
	exchange->output.ncolumns = list_length(columns);

	/* A join builds on its first side, and a table's size is bound to be bearable. */
	exchange->may_stop =
		above.takes_part && (input->njoins > 0 || !above.is_first_side) &&
		(step->kind != STEP_GATHER || builder->gathering->needed_rows == 0);
	if (step->kind != STEP_GATHER && candidate->placement.partitioning != NULL)
		set_shuffle(builder, step, candidate, &produced);
	else
		exchange->output.routing =
			(Routing){.nbuckets = 1, .slot_buckets = list_make1_int(0)};
	if (exchange->role != EXCHANGE_ROLE_RESTORING)
		demand_filter_exchange(&above, step, &produced);

	exchange->column_types = types_on_workers(produced);
	step->description.tables = candidate_name(input);
	step->sql = list_make1(makeString(exchange_sql(step, columns)));
	if (step->kind != STEP_GATHER)
	{
		builder_estimate(builder, step, candidate, columns);
		builder->demand = demand_through(&above, candidate);
		if (exchange->role == EXCHANGE_ROLE_REQUIRED)
			demand_cross_exchange(&builder->demand);
		builder->demand.is_restored = exchange->role == EXCHANGE_ROLE_RESTORING;
	}
	if (step->kind == STEP_BROADCAST && builder->demand.filters == NIL)
		reuse_note(builder, step, input, produced);
	step->inputs = list_make1(builder_build(builder, input, produced));
	builder->demand = above;
	exchange->scanned_rows = builder->scanned_rows - scanned_rows;
	exchange->may_fail = builder->fallible_lists > fallible_lists;
}

Step *
builder_exchange(Builder *builder, const Candidate *candidate, List *columns,
				 ExchangeRole role)
{
	Step *step = builder_new_step(
		builder, candidate->kind == CANDIDATE_BROADCAST ? STEP_BROADCAST : STEP_SHUFFLE,
		candidate);

	step->as.exchange.role = role;
	fill_exchange(builder, step, candidate, columns);
	return step;
}

Step *
builder_leading_columns(Builder *builder, const Candidate *candidate, Step *input,
						int ncolumns, const char *where)
{
	Step *step = builder_new_step(builder, STEP_SELECT, candidate);
	Alias *relation = sql_step_relation(input->id, ncolumns);
	List *outputs = NIL;
	ListCell *cell;

	foreach (cell, relation->colnames)
		outputs = lappend(outputs, strVal(lfirst(cell)));
	step->inputs = list_make1(input);
	step->sql =
		list_make2(makeString(psprintf("SELECT %s FROM (", sql_select_list(outputs))),
				   makeString(psprintf(") %s%s", relation->aliasname, where)));
	return step;
}

static Step *
build_join(Builder *builder, Candidate *join, List *columns)
{
	Candidate *shuffle = builder->demand.placement && !builder->demand.is_restored
							 ? builder_restoring_shuffle(join)
							 : NULL;
	Step *step;

	if (shuffle == NULL)
		return builder_select(builder, join, columns);
	step = builder_new_step(builder, STEP_SHUFFLE, shuffle);
	step->as.exchange.role = EXCHANGE_ROLE_RESTORING;
	fill_exchange(builder, step, shuffle, columns ? columns : shuffle->keys);
	return builder_leading_columns(builder, join, step, list_length(columns), "");
}

/* A CTE's blocks hold all of its columns. */
static Step *
build_shared(Builder *builder, const Candidate *candidate)
{
	RangeTblEntry *rte = candidate->root->simple_rte_array[candidate->relation];
	Step *step = builder_new_step(builder, STEP_SHARED, candidate);

	step->as.exchange.cte_plan = candidate->cte_plan;
	step->as.exchange.column_types = types_on_workers(candidate->columns);
	step->as.exchange.output.ncolumns = list_length(candidate->columns);
	step->description.label = "CTE Scan";
	step->description.detail = candidate_name(candidate);
	step->sql = list_make1(makeString(exchange_sql(step, candidate->columns)));

	/* Columns that the CTE only sorts or groups by come last, and have no statistics. */
	builder_estimate(
		builder, step, candidate,
		list_truncate(list_copy(candidate->columns), list_length(rte->eref->colnames)));
	return step;
}

/* Can the candidate's own step yield just these? */
static bool
are_all_columns(const Candidate *candidate, List *exprs)
{
	ListCell *cell;

	if (candidate->kind == CANDIDATE_SHARED || candidate_compares_rows(candidate))
		return equal(exprs, candidate->columns);
	foreach (cell, exprs)
		if (columns_find(candidate->columns, lfirst(cell)) < 0)
			return false;
	return true;
}

Step *
builder_build(Builder *builder, const Candidate *candidate, List *exprs)
{
	check_stack_depth();
	if (candidate->kind == CANDIDATE_LOCAL)
		return builder_local(builder, candidate, exprs);
	if (!are_all_columns(candidate, exprs))
	{
		Candidate *projection = candidate_make(
			CANDIDATE_SELECT, list_make1(unconstify(Candidate *, candidate)));

		return builder_select(builder, projection, exprs);
	}

	switch (candidate->kind)
	{
		case CANDIDATE_SHARDS:
			return builder_shards(builder, candidate, exprs);
		case CANDIDATE_BROADCAST:
		case CANDIDATE_SHUFFLE:
			return builder_exchange(builder, candidate, exprs, EXCHANGE_ROLE_REQUIRED);
		case CANDIDATE_JOIN:
			return build_join(builder, unconstify(Candidate *, candidate), exprs);
		case CANDIDATE_APPEND:
			return builder_append(builder, candidate, exprs);
		case CANDIDATE_SHARED:
			return build_shared(builder, candidate);
		default:
			break;
	}
	if (candidate->subroot != NULL)
		return builder_subquery(builder, candidate, exprs);
	if (candidate->kind == CANDIDATE_SELECT && candidate->filters == NIL &&
		candidate->lookup == NULL)
		return builder_input(builder, candidate, linitial(candidate->inputs),
							 candidate_definitions(candidate, exprs));
	return builder_select(builder, candidate, exprs);
}

Step *
builder_input(Builder *builder, const Candidate *candidate, const Candidate *input,
			  List *exprs)
{
	Demand above = builder->demand;
	Step *step;

	builder->demand = demand_through(&above, candidate);

	/* If any rows will do, so will the first of any part. */
	if (candidate == builder->top_limit)
		builder->demand.takes_part = true;
	step = builder_build(builder, input, exprs);
	builder->demand = above;
	return step;
}

Builder
steps_build(CustomScan *scan, const Gathering *gathering, List *columns)
{
	Candidate *candidate = gathering->candidate;
	bool is_shared = gathering->is_shared;
	Builder builder = {
		.plan = palloc0(sizeof(StagePlan)),
		.level = builder_start_level(scan, candidate),
		.demand = {.placement = is_shared, .takes_part = gathering->prefix_rows == 0},
		.gathering = gathering};
	int modes = column_set_text_modes();
	Step *root = builder_new_step(&builder, STEP_GATHER, candidate);

	if (gathering->needed_rows > 0 && gathering->prefix_rows == 0)
		builder.top_limit = candidate;
	fill_exchange(&builder, root, candidate, columns);
	reuse_match(&builder);
	root->description.label = is_shared ? "Spool" : "Gather";
	root->workers = NIL;
	builder.plan->root = *root;
	builder.plan->traits = workers_traits(candidate);
	builder.plan->is_shared = is_shared;
	builder.plan->merge_keys = gathering->merge_keys;
	repeat_describe(builder.plan, gathering);
	builder.plan->nreaders = list_length(builder.plan->workers);
	AtEOXact_GUC(true, modes);
	stage_plan_check(builder.plan);
	return builder;
}
