/*
 * write_plan.c
 *	  Packs a write's plan into a plan node, and routes its rows.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "nodes/value.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "deparse/version.h"
#include "exchange/column.h"
#include "write/write_plan.h"

const Reason *
write_plan_note_value(WritePlan *plan, Node *value)
{
	Oid type = exprType(value);

	if (get_typtype(type) == TYPTYPE_PSEUDO)
		return reason_make(REASON_UNFIT_EXPRESSION, "values of type %s cannot be moved",
						   format_type_be(type));
	plan->needs.library = true;
	plan->needs.same_encoding |= !column_ignores_encoding(type_on_worker(type));
	version_note_type(type_on_worker(type), &plan->needs);
	version_note_arrival(value, &plan->needs);
	return NULL;
}

static void
action_wire(Wire *wire, void *object)
{
	WriteAction *action = object;

	wire_enum(wire, &action->command, CMD_NOTHING);
	wire_id(wire, &action->number);
	wire_int_list(wire, &action->attributes, 1, PG_INT16_MAX);
	wire_bool(wire, &action->moves_rows);
}

static void
returned_wire(Wire *wire, void *object)
{
	Returned *returned = object;

	wire_enum(wire, &returned->kind, RETURNED_COMMAND);
	wire_int(wire, &returned->number, FirstLowInvalidHeapAttributeNumber, PG_INT16_MAX);
}

static void
value_wire(Wire *wire, void *object)
{
	wire_string(wire, &((String *) object)->sval);
}

static void
conflict_wire(Wire *wire, Conflict *conflict)
{
	wire_enum(wire, &conflict->action, ONCONFLICT_UPDATE);
	wire_optional_string(wire, &conflict->arbiter);
	wire_int_list(wire, &conflict->inputs, PG_INT16_MIN, PG_INT16_MAX);
	wire_int_list(wire, &conflict->attributes, 1, PG_INT16_MAX);
	wire_list(wire, &conflict->values, sizeof(String), value_wire);
	wire_optional_string(wire, &conflict->condition);
	wire_int_list(wire, &conflict->carried, 1, PG_INT16_MAX);
}

static void
draw_wire(Wire *wire, void *object)
{
	Draw *draw = object;

	wire_oid(wire, &draw->sequence);
	wire_bool(wire, &draw->checks_privileges);
}

static void
shard_wire(Wire *wire, void *object)
{
	WriteShard *shard = object;

	wire_oid(wire, &shard->table);
	wire_id(wire, &shard->worker);
}

static void
needs_wire(Wire *wire, Needs *needs)
{
	int count = list_length(needs->extensions);

	wire_bool(wire, &needs->same_encoding);
	wire_bool(wire, &needs->same_collation);
	wire_bool(wire, &needs->library);
	wire_id(wire, &needs->alike_since);
	wire_oid(wire, &needs->newest.classId);
	wire_oid(wire, &needs->newest.objectId);
	wire_id(wire, &count);
	for (int i = 0; i < count; i++)
	{
		if (wire->reading)
			needs->extensions = lappend_oid(needs->extensions, InvalidOid);
		wire_oid(wire, &lfirst_oid(list_nth_cell(needs->extensions, i)));
	}
}

static void
plan_wire(Wire *wire, void *object)
{
	WritePlan *plan = object;

	wire_enum(wire, &plan->command, CMD_NOTHING);
	wire_oid(wire, &plan->table);
	wire_bool(wire, &plan->sets_tag);
	wire_bool(wire, &plan->pins_reads);
	needs_wire(wire, &plan->needs);
	wire_list(wire, &plan->shards, sizeof(WriteShard), shard_wire);
	wire_int_list(wire, &plan->column_types, 0, PG_INT32_MAX);
	wire_id(wire, &plan->action_column);
	wire_id(wire, &plan->ctid_column);
	wire_id(wire, &plan->position_column);
	wire_id(wire, &plan->destination_column);
	wire_int_list(wire, &plan->value_columns, 0, PG_INT16_MAX);
	wire_list(wire, &plan->draws, sizeof(Draw), draw_wire);
	wire_list(wire, &plan->drawn_values, sizeof(String), value_wire);
	wire_list(wire, &plan->actions, sizeof(WriteAction), action_wire);
	conflict_wire(wire, &plan->conflict);
	wire_bool(wire, &plan->returns_rows);
	wire_list(wire, &plan->returned, sizeof(Returned), returned_wire);
	wire_bool(wire, &plan->keeps_order);
}

Const *
write_plan_pack(WritePlan *plan)
{
	return wire_pack_const(plan_wire, plan);
}

WritePlan *
write_plan_unpack(const Const *packed)
{
	WritePlan *plan = palloc0(sizeof(WritePlan));

	wire_unpack_const(packed, plan_wire, plan);
	return plan;
}

Routing
write_plan_routing(const WritePlan *plan, int column)
{
	RoutingKey *key = palloc(sizeof(RoutingKey));
	Routing routing = {ROUTING_LIST, list_make1(key), NIL, write_idle_bucket(plan) + 1};
	Oid previous PG_USED_FOR_ASSERTS_ONLY = InvalidOid;
	ListCell *cell;

	*key = (RoutingKey){column - 1, "oid", true};
	foreach (cell, plan->shards)
	{
		Oid shard = ((const WriteShard *) lfirst(cell))->table;
		RoutingBound *bound = palloc(sizeof(RoutingBound));

		Assert(previous < shard);
		previous = shard;
		*bound = (RoutingBound){PARTITION_RANGE_DATUM_VALUE, psprintf("%u", shard)};
		routing.bounds = lappend(routing.bounds, bound);
	}

	/* The last two slots of a list are those for other values and for NULL. */
	for (int bucket = 0; bucket < routing.nbuckets; bucket++)
		routing.slot_buckets = lappend_int(routing.slot_buckets, bucket);
	return routing;
}

const char *
write_command_name(CmdType command)
{
	static const char *const names[] = {[CMD_INSERT] = "Insert",
										[CMD_UPDATE] = "Update",
										[CMD_DELETE] = "Delete",
										[CMD_MERGE] = "Merge"};

	return names[command];
}
