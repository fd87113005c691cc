/*
 * routing.c
 *	  Routes rows with the functions that PostgreSQL's partitioning uses.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/partition.h"
#include "catalog/pg_collation.h"
#include "common/hashfn.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/typcache.h"

#include "batch/decimal.h"
#include "batch/vector.h"
#include "exchange/key_range.h"
#include "exchange/routing.h"

struct Router
{
	RoutingKind kind;
	int nkeys;
	int columns[PARTITION_MAX_KEYS];
	FmgrInfo functions[PARTITION_MAX_KEYS];
	Oid collations[PARTITION_MAX_KEYS];
	int word_lengths[PARTITION_MAX_KEYS]; /* 0 unless the key is hashed as an integer */
	PartitionBoundInfoData bounds;
	int nslots;
	uint16 *slot_buckets;
	int turn;
};

static void
key_wire(Wire *wire, void *object)
{
	RoutingKey *key = object;

	wire_id(wire, &key->column);
	wire_optional_string(wire, &key->bound_type);
	wire_bool(wire, &key->c_collation);
}

static void
bound_wire(Wire *wire, void *object)
{
	RoutingBound *bound = object;

	wire_int(wire, &bound->kind, PARTITION_RANGE_DATUM_MINVALUE,
			 PARTITION_RANGE_DATUM_MAXVALUE);
	if (bound->kind == PARTITION_RANGE_DATUM_VALUE)
		wire_string(wire, &bound->value);
}

void
routing_wire(Wire *wire, Routing *routing)
{
	wire_enum(wire, &routing->kind, ROUTING_LIST);
	wire_list(wire, &routing->keys, sizeof(RoutingKey), key_wire);
	wire_list(wire, &routing->bounds, sizeof(RoutingBound), bound_wire);
	wire_int(wire, &routing->nbuckets, 1, ROUTING_MAX_BUCKETS);
	wire_int_list(wire, &routing->slot_buckets, 0, routing->nbuckets - 1);
}

Oid
routing_comparison(Oid bound_type, Oid key_type)
{
	TypeCacheEntry *bound = lookup_type_cache(bound_type, TYPECACHE_CMP_PROC);
	TypeCacheEntry *key = lookup_type_cache(key_type, TYPECACHE_CMP_PROC);

	if (!OidIsValid(bound->cmp_proc) || bound->btree_opf != key->btree_opf)
		return InvalidOid;
	if (bound_type != key_type && IsPolymorphicType(bound->btree_opintype))
		return InvalidOid;
	return get_opfamily_proc(bound->btree_opf, bound->btree_opintype, key->btree_opintype,
							 BTORDER_PROC);
}

static void
parse_bounds(Router *router, const Routing *routing, int key, Oid type)
{
	Oid input;
	Oid parameter;

	getTypeInputInfo(type, &input, &parameter);
	for (int i = 0; i < router->bounds.ndatums; i++)
	{
		RoutingBound *bound = list_nth(routing->bounds, i * router->nkeys + key);

		wire_require(bound->value != NULL || router->kind == ROUTING_RANGE);
		router->bounds.kind[i][key] = bound->kind;
		if (bound->value != NULL)
			router->bounds.datums[i][key] =
				OidInputFunctionCall(input, bound->value, parameter, -1);
	}
}

static void
prepare_key(Router *router, const Routing *routing, int index, TupleDesc columns)
{
	RoutingKey *key = list_nth(routing->keys, index);
	Oid type;
	Oid function;

	wire_require(key->column < columns->natts);
	type = getBaseType(TupleDescAttr(columns, key->column)->atttypid);
	router->columns[index] = key->column;
	router->word_lengths[index] = key_range_supports(type, type) ? get_typlen(type) : 0;
	router->collations[index] =
		key->c_collation ? C_COLLATION_OID : DEFAULT_COLLATION_OID;

	if (router->kind == ROUTING_HASH)
		function =
			lookup_type_cache(type, TYPECACHE_HASH_EXTENDED_PROC)->hash_extended_proc;
	else
	{
		Oid bound_type;

		wire_require(key->bound_type != NULL);
		bound_type = DatumGetObjectId(
			DirectFunctionCall1(regtypein, CStringGetDatum(key->bound_type)));
		function = routing_comparison(bound_type, type);
		wire_require(OidIsValid(function));
		parse_bounds(router, routing, index, bound_type);
	}
	wire_require(OidIsValid(function));
	fmgr_info(function, &router->functions[index]);
}

static void
allocate_bounds(Router *router, const Routing *routing)
{
	PartitionBoundInfo bounds = &router->bounds;

	wire_require(router->nkeys == 1 || router->kind == ROUTING_RANGE);
	bounds->ndatums = list_length(routing->bounds) / router->nkeys;
	wire_require(router->nslots == bounds->ndatums + 2);
	bounds->datums = palloc(bounds->ndatums * sizeof(Datum *));
	bounds->kind = palloc(bounds->ndatums * sizeof(PartitionRangeDatumKind *));
	for (int i = 0; i < bounds->ndatums; i++)
	{
		bounds->datums[i] = palloc0(router->nkeys * sizeof(Datum));
		bounds->kind[i] = palloc0(router->nkeys * sizeof(PartitionRangeDatumKind));
	}
}

Router *
router_create(const Routing *routing, TupleDesc columns)
{
	Router *router = palloc0(sizeof(Router));

	router->kind = routing->kind;
	router->nkeys = list_length(routing->keys);
	router->nslots = list_length(routing->slot_buckets);
	wire_require(router->nslots > 0 && router->nkeys <= PARTITION_MAX_KEYS &&
				 (router->nkeys == 0) == (router->kind == ROUTING_ANY));

	router->slot_buckets = palloc(router->nslots * sizeof(uint16));
	for (int i = 0; i < router->nslots; i++)
		router->slot_buckets[i] = list_nth_int(routing->slot_buckets, i);
	if (router->kind == ROUTING_RANGE || router->kind == ROUTING_LIST)
		allocate_bounds(router, routing);
	for (int i = 0; i < router->nkeys; i++)
		prepare_key(router, routing, i, columns);
	return router;
}

Router *
router_create_for_table(PartitionKey key, PartitionDesc partitions,
						const int *key_columns)
{
	Router *router = palloc0(sizeof(Router));
	PartitionBoundInfo bounds = partitions->boundinfo;

	Assert(key->strategy == PARTITION_STRATEGY_HASH && partitions->nparts > 0);
	if (partitions->nparts > PG_UINT16_MAX)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("cannot route rows to more than %d shards", PG_UINT16_MAX),
				errhint("Use fewer shards."));
	router->kind = ROUTING_HASH;
	router->nkeys = key->partnatts;
	for (int i = 0; i < router->nkeys; i++)
	{
		router->columns[i] = key_columns[i];
		router->collations[i] = key->partcollation[i];
		fmgr_info_copy(&router->functions[i], &key->partsupfunc[i], CurrentMemoryContext);
	}
	router->nslots = bounds->nindexes;
	router->slot_buckets = palloc(router->nslots * sizeof(uint16));
	for (int i = 0; i < router->nslots; i++)
		router->slot_buckets[i] =
			bounds->indexes[i] >= 0 ? bounds->indexes[i] : partitions->nparts;
	return router;
}

Router *
router_create_hasher(List *key_columns, TupleDesc columns)
{
	Routing routing = {
		.kind = ROUTING_HASH, .nbuckets = 1, .slot_buckets = list_make1_int(0)};
	ListCell *cell;

	foreach (cell, key_columns)
	{
		RoutingKey *key = palloc(sizeof(RoutingKey));

		*key = (RoutingKey){.column = lfirst_int(cell), .c_collation = true};
		routing.keys = lappend(routing.keys, key);
	}
	return router_create(&routing, columns);
}

/* Room for the numeric that a scaled value stands for. */
typedef int32 KeySpace[DECIMAL_NUMERIC_SIZE / sizeof(int32)];

static inline Datum
key_value(const BatchColumn *column, int row, KeySpace space)
{
	if (!column->is_scaled)
		return column->values[row];
	return batch_decimal_write(
		(Decimal){DatumGetInt64(column->values[row]), column->scale}, (char *) space);
}

/* This computes what compute_partition_hash_value() does, but a column at a time. */
void
router_hash(Router *router, const Batch *batch, uint64 *hashes)
{
	LOCAL_FCINFO(call, 2);
	KeySpace space;

	memset(hashes, 0, batch->nrows * sizeof(uint64));

	for (int key = 0; key < router->nkeys; key++)
	{
		const BatchColumn *column = &batch->columns[router->columns[key]];

		if (router->word_lengths[key] > 0)
		{
			vector_partition_hash(
				(VectorWords){column->values, router->word_lengths[key]}, column->isnull,
				hashes, batch->nrows);
			continue;
		}
		InitFunctionCallInfoData(*call, &router->functions[key], 2,
								 router->collations[key], NULL, NULL);
		call->args[0].isnull = false;
		call->args[1] = (NullableDatum){UInt64GetDatum(HASH_PARTITION_SEED), false};
		for (int i = 0; i < batch->nrows; i++)
		{
			if (column->isnull[i])
				continue;
			call->args[0].value = key_value(column, i, space);
			hashes[i] =
				hash_combine64(hashes[i], DatumGetUInt64(FunctionCallInvoke(call)));
		}
	}
}

static void
assign_by_hash(Router *router, const Batch *batch, uint16 *buckets)
{
	uint64 hashes[BATCH_ROWS];
	uint64 nslots = router->nslots;

	router_hash(router, batch, hashes);
	if ((nslots & (nslots - 1)) == 0)
		for (int i = 0; i < batch->nrows; i++)
			buckets[i] = router->slot_buckets[hashes[i] & (nslots - 1)];
	else
		for (int i = 0; i < batch->nrows; i++)
			buckets[i] = router->slot_buckets[hashes[i] % nslots];
}

static int
slot_by_bounds(Router *router, const Batch *batch, int row)
{
	Datum values[PARTITION_MAX_KEYS] = {0};
	KeySpace spaces[PARTITION_MAX_KEYS];
	bool is_equal = false;
	int below;

	for (int key = 0; key < router->nkeys; key++)
	{
		const BatchColumn *column = &batch->columns[router->columns[key]];

		if (column->isnull[row])
			return router->nslots - 1;
		values[key] = key_value(column, row, spaces[key]);
	}

	if (router->kind == ROUTING_RANGE)
		return 1 + partition_range_datum_bsearch(router->functions, router->collations,
												 &router->bounds, router->nkeys, values,
												 &is_equal);
	below = partition_list_bsearch(router->functions, router->collations, &router->bounds,
								   values[0], &is_equal);
	return below >= 0 && is_equal ? below : router->bounds.ndatums;
}

void
router_assign(Router *router, const Batch *batch, uint16 *buckets)
{
	if (router->kind == ROUTING_HASH)
		assign_by_hash(router, batch, buckets);
	else if (router->kind == ROUTING_ANY)
		for (int i = 0; i < batch->nrows; i++)
		{
			buckets[i] = router->slot_buckets[router->turn];
			router->turn = router->turn + 1 == router->nslots ? 0 : router->turn + 1;
		}
	else
		for (int i = 0; i < batch->nrows; i++)
			buckets[i] = router->slot_buckets[slot_by_bounds(router, batch, i)];
}

int
router_assign_row(Router *router, const TupleTableSlot *row)
{
	BatchColumn *columns = palloc(row->tts_nvalid * sizeof(BatchColumn));
	uint16 bucket;

	for (int i = 0; i < row->tts_nvalid; i++)
		columns[i] =
			(BatchColumn){&row->tts_values[i], &row->tts_isnull[i], row->tts_isnull[i]};
	router_assign(router, &(Batch){1, row->tts_nvalid, columns}, &bucket);
	pfree(columns);
	return bucket;
}
