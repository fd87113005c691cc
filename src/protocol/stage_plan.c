/*
 * stage_plan.c
 *	  Packs a stage plan into a plan node, and reads a stage's SQL off it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/value.h"

#include "protocol/stage_plan.h"

static void
text_wire(Wire *wire, void *object)
{
	wire_string(wire, &((String *) object)->sval);
}

static void
shard_wire(Wire *wire, void *object)
{
	ShardSelect *shard = object;

	wire_id(wire, &shard->worker);
	wire_string(wire, &shard->sql);
	wire_id(wire, &shard->hit_index);
	wire_optional_string(wire, &shard->type_checks);
	wire_optional_string(wire, &shard->stand_in_sql);
}

static void
step_wire(Wire *wire, void *object)
{
	Step *step = object;

	wire_enum(wire, &step->kind, STEP_GATHER);
	wire_id(wire, &step->id);
	wire_list(wire, &step->inputs, sizeof(Step), step_wire);
	wire_int_list(wire, &step->workers, 0, PG_INT32_MAX);
	wire_list(wire, &step->sql, sizeof(String), text_wire);
	wire_list(wire, &step->shards, sizeof(ShardSelect), shard_wire);
	wire_list(wire, &step->estimates, sizeof(ColumnEstimate), column_estimate_wire);
	wire_id(wire, &step->cte_plan);
	wire_id(wire, &step->twin);
	wire_id(wire, &step->range_parameter);
	wire_id(wire, &step->key_parameter);
	wire_int_list(wire, &step->column_types, 0, PG_INT32_MAX);
	if (step->kind == STEP_SHARED)
		wire_id(wire, &step->output.ncolumns);
	else if (step_is_exchange(step))
		output_spec_wire(wire, &step->output);
	wire_int_list(wire, &step->bucket_workers, BUCKET_EVERYWHERE, PG_INT32_MAX);
	wire_bool(wire, &step->is_dormant);
	wire_bool(wire, &step->stays);
	wire_bool(wire, &step->restores);
	wire_id(wire, &step->pruned_by);
	wire_bool(wire, &step->always_has_row);
	wire_int_list(wire, &step->gates, 1, PG_INT32_MAX);
	wire_enum(wire, &step->join_type, JOIN_ANTI);
	wire_enum(wire, &step->method, METHOD_NESTED_LOOP);
	wire_id(wire, &step->first_side);
	wire_bool(wire, &step->is_paired);
	wire_bool(wire, &step->keeps_placement);
	wire_bool(wire, &step->may_switch);
	wire_optional_string(wire, &step->name);
	wire_estimate(wire, &step->bytes);
	wire_optional_string(wire, &step->label);
	wire_optional_string(wire, &step->detail);
	wire_estimate(wire, &step->rows);
	wire_enum(wire, &step->strategy, STRATEGY_COLOCATED);
	wire_optional_string(wire, &step->reason);
}

static void
worker_wire(Wire *wire, void *object)
{
	Worker *worker = object;

	wire_oid(wire, &worker->server);
	wire_oid(wire, &worker->user);
	wire_oid(wire, &worker->table);
	wire_bool(wire, &worker->is_plain);
}

static void
plan_wire(Wire *wire, void *object)
{
	StagePlan *plan = object;

	wire_list(wire, &plan->workers, sizeof(Worker), worker_wire);
	wire_id(wire, &plan->nsteps);
	wire_id(wire, &plan->nparameters);
	wire_bool(wire, &plan->is_shared);
	step_wire(wire, &plan->root);
}

Const *
stage_plan_pack(StagePlan *plan)
{
	return wire_pack_const(plan_wire, plan);
}

StagePlan *
stage_plan_unpack(const Const *packed)
{
	StagePlan *plan = palloc0(sizeof(StagePlan));

	wire_unpack_const(packed, plan_wire, plan);
	return plan;
}

bool
scan_is_shared(const Plan *plan)
{
	const CustomScan *scan = (const CustomScan *) plan;

	return IsA(plan, CustomScan) && scan->methods == &join_opt_scan_methods &&
		   stage_plan_unpack(list_nth(scan->custom_private, SCAN_PRIVATE_PLAN))
			   ->is_shared;
}

static void
append_sql(StringInfo sql, const Step *step, const SqlVariant *variant)
{
	int worker = variant->worker;
	int start = sql->len;
	bool elsewhere = step->is_empty || (step->kind == STEP_SELECT &&
										!list_member_int(step->workers, worker));
	ListCell *cell;

	check_stack_depth();
	if (step->is_dormant)
	{
		append_sql(sql, linitial(step->inputs), variant);
		return;
	}
	if (step_is_read(step) && variant->read_exchange != NULL)
	{
		appendStringInfoString(sql, variant->read_exchange(step, variant->owner));
		return;
	}
	foreach (cell, step->shards)
	{
		ShardSelect *shard = lfirst(cell);

		if (shard->worker == worker)
			appendStringInfo(sql, "%s%s", sql->len > start ? " UNION ALL " : "",
							 variant->stands_in ? shard->stand_in_sql : shard->sql);
	}
	if (sql->len > start)
		return;

	/* Even with no input, an aggregate would yield a row here. */
	if (elsewhere)
		appendStringInfoString(sql, "SELECT * FROM (");
	foreach (cell, step->sql)
	{
		if (foreach_current_index(cell) > 0)
			append_sql(sql, list_nth(step->inputs, foreach_current_index(cell) - 1),
					   variant);
		appendStringInfoString(sql, ((String *) lfirst(cell))->sval);
	}
	if (elsewhere)
		appendStringInfoString(sql, ") no_rows WHERE false");
}

char *
step_sql_as(const Step *step, const SqlVariant *variant)
{
	StringInfoData sql;

	initStringInfo(&sql);
	append_sql(&sql, step, variant);
	return sql.data;
}

char *
step_sql(const Step *step, int worker)
{
	return step_sql_as(step, &(SqlVariant){worker});
}

TupleDesc
step_columns(const Step *exchange, int ncolumns)
{
	TupleDesc columns = CreateTemplateTupleDesc(ncolumns);

	for (int i = 0; i < ncolumns; i++)
		TupleDescInitEntry(columns, (AttrNumber) (i + 1), NULL,
						   list_nth_int(exchange->column_types, i), -1, 0);
	return columns;
}

bool
step_may_have_rows(const Step *step, int worker)
{
	bool any = step->always_has_row || step_is_read(step);
	ListCell *cell;

	if (step->is_empty || !list_member_int(step->workers, worker))
		return false;
	foreach (cell, step->shards)
		any |= ((ShardSelect *) lfirst(cell))->worker == worker;
	if (any)
		return true;

	foreach (cell, step->inputs)
	{
		if (step_may_have_rows(lfirst(cell), worker))
			any = true;
		else if (step->kind == STEP_JOIN &&
				 !join_preserves(step->join_type, 1 - foreach_current_index(cell)))
			return false;
	}
	return any;
}

List *
step_stage_members(Step *step)
{
	List *members = list_make1(step);
	ListCell *cell;

	if (!step_is_read(step))
		foreach (cell, step->inputs)
			members = list_concat(members, step_stage_members(lfirst(cell)));
	return members;
}
