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

#include "compat.h"
#include "exchange/column.h"
#include "planner/builder.h"
#include "planner/columns.h"
#include "planner/workers.h"
#include "worker/worker.h"

List *
steps_local_paths(const Candidate *candidate)
{
	List *paths = candidate->path ? list_make1(candidate->path) : NIL;
	ListCell *cell;

	foreach (cell, candidate->inputs)
		paths = list_concat(paths, steps_local_paths(lfirst(cell)));
	return paths;
}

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
	foreach_member (number, candidate->placement.workers)
		step->workers = lappend_int(step->workers, builder_worker(builder, number));
	return step;
}

List *
builder_translate(Builder *builder, Translator *translator, List *exprs)
{
	List *result = NIL;
	ListCell *cell;

	translator->parameters = builder->parameters;
	foreach (cell, exprs)
		result = lappend(result, translate_value(translator, lfirst(cell)));
	builder->parameters = translator->parameters;
	if (translator->problem != NULL)
		elog(ERROR, "join_opt planned what it cannot ship: %s", translator->problem);
	return result;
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

		if (IsA(lfirst(cell), Var))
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

static Step *
build_local(Builder *builder, const Candidate *candidate, List *exprs)
{
	Step *step = builder_new_step(builder, STEP_LOCAL, candidate);
	List *outputs = candidate->columns;
	ListCell *plan;

	while (list_nth(builder->local_paths, step->local_plan) != candidate->path)
		step->local_plan++;
	plan = list_nth_cell(builder->local_plans, step->local_plan);
	lfirst(plan) = change_plan_targetlist(lfirst(plan),
										  columns_to_target_list((List *) columns_replace(
											  (Node *) exprs, outputs, outputs)),
										  false);
	step->label = "Coordinator Input";
	step->detail = candidate_name(candidate);
	return step;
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
	Routing *routing = &step->output.routing;
	List *owners = partitioning_to_routing(shuffle->placement.partitioning, routing);
	ListCell *cell;

	foreach (cell, owners)
		step->bucket_workers =
			lappend_int(step->bucket_workers, builder_worker(builder, lfirst_int(cell)));
	foreach (cell, shuffle->keys)
	{
		RoutingKey *key = list_nth(routing->keys, foreach_current_index(cell));
		Node *expr = lfirst(cell);

		key->column = columns_add(produced, expr_as_routing_key(expr));
	}
}

static Step *
build_exchange(Builder *builder, StepKind kind, const Candidate *candidate, List *columns)
{
	const Candidate *input =
		kind == STEP_GATHER ? candidate : linitial(candidate->inputs);
	Step *step = builder_new_step(builder, kind, candidate);
	List *produced;

	/* A row must have a column. */
	if (columns == NIL)
		columns = list_make1(makeBoolConst(true, false));
	produced = list_copy(columns);
	step->output.ncolumns = list_length(columns);
	if (kind == STEP_SHUFFLE)
		set_shuffle(builder, step, candidate, &produced);
	else
		step->output.routing =
			(Routing){.nbuckets = 1, .slot_buckets = list_make1_int(0)};

	step->label = kind == STEP_GATHER	 ? "Gather"
				  : kind == STEP_SHUFFLE ? "Shuffle"
										 : "Broadcast";
	step->sql = list_make1(makeString(exchange_sql(step, columns)));
	if (kind != STEP_GATHER)
		builder_estimate(builder, step, candidate, columns);
	step->inputs = list_make1(builder_build(builder, input, produced));
	return step;
}

static bool
are_all_columns(const Candidate *candidate, List *exprs)
{
	ListCell *cell;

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
		return build_local(builder, candidate, exprs);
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
			return build_exchange(builder, STEP_BROADCAST, candidate, exprs);
		case CANDIDATE_SHUFFLE:
			return build_exchange(builder, STEP_SHUFFLE, candidate, exprs);
		case CANDIDATE_APPEND:
			return builder_append(builder, candidate, exprs);
		default:
			break;
	}
	if (candidate->kind == CANDIDATE_SELECT && candidate->filters == NIL &&
		candidate->definitions == NIL)
		return builder_build(builder, linitial(candidate->inputs), exprs);
	return builder_select(builder, candidate, exprs);
}

StepsResult
steps_build(Candidate *candidate, List *local_plans)
{
	StepsResult result = {0};
	Builder builder = {.plan = &result.plan,
					   .local_paths = steps_local_paths(candidate),
					   .local_plans = local_plans};
	int modes = column_set_text_modes();

	result.plan.root =
		*build_exchange(&builder, STEP_GATHER, candidate, candidate->columns);
	result.plan.root.workers = NIL;
	result.parameters = builder.parameters;
	AtEOXact_GUC(true, modes);
	return result;
}
