/*
 * layout.c
 *	  join_opt.shard_of(layout, keys...): the OID of the shard in which a row belongs.
 *
 * The OID is that of the coordinator's foreign table.  To a worker it is only a name.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/text_modes.h"
#include "write/layout.h"

/* PostgreSQL shows so much of each key in the same error. */
#define MAX_SHOWN_BYTES 64

PG_FUNCTION_INFO_V1(join_opt_shard_of);

typedef struct Chooser
{
	List *levels;
	Router **routers; /* by level */
	TupleDesc types;
	Batch keys; /* one row, which points at the arguments */
} Chooser;

static void
branch_wire(Wire *wire, void *object)
{
	LayoutBranch *branch = object;

	wire_oid(wire, &branch->shard);
	wire_id(wire, &branch->level);
}

static void
level_wire(Wire *wire, void *object)
{
	LayoutLevel *level = object;

	wire_string(wire, &level->table);
	wire_optional_string(wire, &level->key);
	routing_wire(wire, &level->routing);
	wire_list(wire, &level->branches, sizeof(LayoutBranch), branch_wire);
	wire_require(list_length(level->branches) == level->routing.nbuckets);
}

static void
layout_wire(Wire *wire, void *levels)
{
	wire_list(wire, levels, sizeof(LayoutLevel), level_wire);
}

Const *
layout_pack(List *levels)
{
	return wire_pack_const(layout_wire, &levels);
}

static Chooser *
prepare_chooser(FunctionCallInfo fcinfo)
{
	MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Chooser *chooser = palloc0(sizeof(Chooser));
	int modes = text_modes_set(MODES_ALL);
	int nkeys = PG_NARGS() - 1;
	bytea *packed;
	ListCell *cell;

	wire_require(!PG_ARGISNULL(0) && get_fn_expr_arg_stable(fcinfo->flinfo, 0));
	packed = PG_GETARG_BYTEA_P(0);
	wire_unpack((Bytes){VARDATA(packed), (int) (VARSIZE(packed) - VARHDRSZ)}, layout_wire,
				&chooser->levels);

	chooser->keys = (Batch){1, nkeys, palloc0(nkeys * sizeof(BatchColumn))};
	chooser->types = CreateTemplateTupleDesc(nkeys);
	for (int i = 0; i < nkeys; i++)
		TupleDescInitEntry(chooser->types, (AttrNumber) (i + 1), NULL,
						   get_fn_expr_argtype(fcinfo->flinfo, i + 1), -1, 0);
	chooser->routers = palloc(list_length(chooser->levels) * sizeof(Router *));
	foreach (cell, chooser->levels)
		chooser->routers[foreach_current_index(cell)] =
			router_create(&((LayoutLevel *) lfirst(cell))->routing, chooser->types);
	AtEOXact_GUC(true, modes);
	MemoryContextSwitchTo(caller);
	return chooser;
}

static char *
describe_keys(const Chooser *chooser, const LayoutLevel *level)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach (cell, level->routing.keys)
	{
		int column = ((const RoutingKey *) lfirst(cell))->column;
		const BatchColumn *key = &chooser->keys.columns[column];
		const char *value = "null";
		Oid output;
		bool is_varlena;
		int shown;

		getTypeOutputInfo(TupleDescAttr(chooser->types, column)->atttypid, &output,
						  &is_varlena);
		if (!key->isnull[0])
			value = OidOutputFunctionCall(output, key->values[0]);
		shown = pg_mbcliplen(value, (int) strlen(value), MAX_SHOWN_BYTES);
		appendStringInfo(&text, "%s%.*s%s", foreach_current_index(cell) > 0 ? ", " : "",
						 shown, value, value[shown] != '\0' ? "..." : "");
	}
	return text.data;
}

/* shard_of(layout bytea, VARIADIC keys "any") returns oid */
Datum
join_opt_shard_of(PG_FUNCTION_ARGS)
{
	Chooser *chooser = fcinfo->flinfo->fn_extra;
	const LayoutLevel *level;
	int position = 0;

	if (chooser == NULL)
		chooser = fcinfo->flinfo->fn_extra = prepare_chooser(fcinfo);
	for (int i = 0; i < chooser->keys.ncolumns; i++)
	{
		NullableDatum *key = &fcinfo->args[i + 1];

		chooser->keys.columns[i] = (BatchColumn){&key->value, &key->isnull, key->isnull};
	}

	for (;;)
	{
		const LayoutBranch *branch;
		uint16 bucket;

		wire_require(position < list_length(chooser->levels));
		level = list_nth(chooser->levels, position);
		router_assign(chooser->routers[position], &chooser->keys, &bucket);
		branch = list_nth(level->branches, bucket);
		if (OidIsValid(branch->shard))
			PG_RETURN_OID(branch->shard);
		if (branch->level <= position)
			break;
		position = branch->level;
	}
	ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
			errmsg("no partition of relation \"%s\" found for row", level->table),
			level->key
				? errdetail("Partition key of the failing row contains (%s) = (%s).",
							level->key, describe_keys(chooser, level))
				: 0);
}
