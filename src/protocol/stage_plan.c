/*
 * stage_plan.c
 *	  Packs a stage plan into a plan node, which PostgreSQL can copy and cache.
 */
#include "postgres.h"

#include "nodes/value.h"

#include "protocol/stage_plan.h"

static void
text_wire(Wire *wire, void *object)
{
	NodeSetTag(object, T_String);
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
shards_wire(Wire *wire, ShardsPart *shards)
{
	wire_list(wire, &shards->selects, sizeof(ShardSelect), shard_wire);
	wire_id(wire, &shards->pruned_by);
	wire_oid(wire, &shards->master);
}

static void
join_wire(Wire *wire, JoinPart *join)
{
	wire_enum(wire, &join->type, JOIN_ANTI);
	wire_enum(wire, &join->strategy, STRATEGY_COLOCATED);
	wire_enum(wire, &join->method, METHOD_NESTED_LOOP);
	wire_id(wire, &join->first_side);
	wire_bool(wire, &join->is_paired);
	wire_bool(wire, &join->keeps_placement);
	wire_bool(wire, &join->may_switch);
}

static void
exchange_wire(Wire *wire, ExchangePart *exchange)
{
	wire_enum(wire, &exchange->role, EXCHANGE_ROLE_RESTORING);

	/* A CTE's rows are written by its own plan. */
	wire_id(wire, &exchange->cte_plan);
	if (exchange->cte_plan != 0)
		wire_id(wire, &exchange->output.ncolumns);
	else
		output_spec_wire(wire, &exchange->output);
	wire_int_list(wire, &exchange->column_types, 0, PG_INT32_MAX);
	wire_int_list(wire, &exchange->bucket_workers, BUCKET_IN_PLACE, PG_INT32_MAX);
	wire_id(wire, &exchange->reuse_id);
	wire_id(wire, &exchange->range_parameter);
	wire_id(wire, &exchange->key_parameter);
	wire_estimate(wire, &exchange->scanned_rows);
	wire_bool(wire, &exchange->may_fail);
	wire_bool(wire, &exchange->may_stop);
}

static void
description_wire(Wire *wire, StepDescription *description)
{
	wire_optional_string(wire, &description->label);
	wire_optional_string(wire, &description->detail);
	wire_optional_string(wire, &description->tables);
	wire_optional_string(wire, &description->reason);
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
	wire_int_list(wire, &step->gates, 1, PG_INT32_MAX);
	wire_estimate(wire, &step->rows);
	wire_estimate(wire, &step->bytes);
	wire_list(wire, &step->estimates, sizeof(ColumnEstimate), column_estimate_wire);
	if (step->kind == STEP_SHARDS)
		shards_wire(wire, &step->as.shards);
	else if (step->kind == STEP_SELECT)
	{
		wire_bool(wire, &step->as.select.always_has_row);
		wire_bool(wire, &step->as.select.is_partial);
	}
	else if (step->kind == STEP_JOIN)
		join_wire(wire, &step->as.join);
	else if (step_is_exchange(step))
		exchange_wire(wire, &step->as.exchange);
	description_wire(wire, &step->description);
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
merge_key_wire(Wire *wire, void *object)
{
	MergeKey *key = object;

	wire_id(wire, &key->column);
	wire_oid(wire, &key->operator);
	wire_oid(wire, &key->collation);
	wire_bool(wire, &key->nulls_first);
}

static void
first_rows_wire(Wire *wire, FirstRows *first)
{
	wire_raw(wire, &first->needed, sizeof(first->needed));
	wire_id(wire, &first->prefix_parameter);
	wire_id(wire, &first->prefix_exchange);
	wire_bool(wire, &first->is_repeatable);
}

static void
plan_wire(Wire *wire, void *object)
{
	StagePlan *plan = object;

	wire_list(wire, &plan->workers, sizeof(Worker), worker_wire);
	wire_id(wire, &plan->nreaders);
	wire_id(wire, &plan->nsteps);
	wire_id(wire, &plan->nparameters);
	wire_list(wire, &plan->traits, sizeof(String), text_wire);
	wire_int_list(wire, &plan->masters, PG_INT32_MIN, PG_INT32_MAX);
	wire_bool(wire, &plan->is_shared);
	wire_bool(wire, &plan->is_pruned_later);
	wire_list(wire, &plan->merge_keys, sizeof(MergeKey), merge_key_wire);
	first_rows_wire(wire, &plan->first_rows);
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

TupleDesc
step_columns(const Step *exchange, int ncolumns)
{
	TupleDesc columns = CreateTemplateTupleDesc(ncolumns);

	for (int i = 0; i < ncolumns; i++)
		TupleDescInitEntry(columns, (AttrNumber) (i + 1), NULL,
						   list_nth_int(step_exchange(exchange)->column_types, i), -1, 0);
	return columns;
}
