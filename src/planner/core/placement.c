/*
 * placement.c
 *	  Builds and compares placements.  Knows nothing of costs or of join types.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "base/settings.h"
#include "deparse/translate.h"
#include "planner/core/columns.h"
#include "planner/core/placement.h"

/* Two hash partitionings are compared slot by slot, over this many at most. */
#define MAX_MERGED_SLOTS 65536

#define FINE_BUCKETS_PER_WORKER 16
#define MAX_FINE_BUCKETS 1024

/*
 * Returns the operator family by which values of the type are routed, or InvalidOid if
 * they cannot be routed.
 */
static Oid
routing_family(RoutingKind kind, Oid type)
{
	TypeCacheEntry *entry;

	if ((type_class(type) != TYPE_NATIVE && type_class(type) != TYPE_EXTENSION) ||
		type_has_local_operator_class(type))
		return InvalidOid;
	entry = lookup_type_cache(getBaseType(type),
							  TYPECACHE_HASH_EXTENDED_PROC | TYPECACHE_CMP_PROC);
	if (kind == ROUTING_HASH)
		return OidIsValid(entry->hash_extended_proc) ? entry->hash_opf : InvalidOid;
	return OidIsValid(entry->cmp_proc) ? entry->btree_opf : InvalidOid;
}

bool
partitioning_accepts(const Partitioning *partitioning, int key, Oid type)
{
	Oid bound_type = partitioning->bound_types[key];
	Oid family = routing_family(partitioning->kind, type);
	Oid comparison;

	if (!OidIsValid(family) || family != partitioning->families[key])
		return false;
	if (partitioning->kind == ROUTING_HASH || getBaseType(type) == bound_type)
		return true;

	/* Comparing a date with a timestamptz, say, depends on the time zone. */
	comparison = routing_comparison(bound_type, getBaseType(type));
	return OidIsValid(comparison) && func_volatile(comparison) == PROVOLATILE_IMMUTABLE;
}

static Partitioning *
new_partitioning(RoutingKind kind, int nslots)
{
	Partitioning *partitioning = palloc0(sizeof(Partitioning));

	partitioning->kind = kind;
	partitioning->nslots = nslots;
	partitioning->owners = palloc(nslots * sizeof(int));
	return partitioning;
}

static Partitioning *
copy_partitioning(const Partitioning *original, int nslots)
{
	Partitioning *copy = palloc(sizeof(Partitioning));

	*copy = *original;
	copy->nslots = nslots;
	copy->owners = palloc(nslots * sizeof(int));
	return copy;
}

static bool
set_table_key(Partitioning *partitioning, int key, Node *value, Oid collation)
{
	Oid type = getBaseType(exprType(value));

	if (partitioning->kind != ROUTING_HASH)
		partitioning->bound_types[key] = type;

	/* The order of range and list bounds depends on the collation.  A hash does not. */
	if (OidIsValid(collation))
	{
		if (!get_collation_isdeterministic(collation))
			return false;
		if (partitioning->kind == ROUTING_HASH)
			collation = InvalidOid;
		else if (collation_is_bytewise(collation))
			collation = C_COLLATION_OID;
		else if (collation != DEFAULT_COLLATION_OID)
			return false;
	}
	else if (partitioning->kind != ROUTING_HASH && type_of_elements(type) == JSONBOID)
		collation = DEFAULT_COLLATION_OID; /* by which jsonb compares its strings */
	partitioning->collations[key] = collation;
	return partitioning_accepts(partitioning, key, type);
}

Partitioning *
partitioning_of_bounds(PartitionBoundInfo bounds, List *keys, const Oid *families,
					   const Oid *collations, const int *partition_owners)
{
	bool is_hash = bounds->strategy == PARTITION_STRATEGY_HASH;
	bool is_list = bounds->strategy == PARTITION_STRATEGY_LIST;
	Partitioning *result = is_hash
							   ? new_partitioning(ROUTING_HASH, bounds->nindexes)
							   : new_partitioning(is_list ? ROUTING_LIST : ROUTING_RANGE,
												  bounds->ndatums + 2);

	result->bounds = is_hash ? NULL : bounds;
	result->nkeys = list_length(keys);
	memcpy(result->families, families, result->nkeys * sizeof(Oid));
	for (int key = 0; key < result->nkeys; key++)
		if (!set_table_key(result, key, list_nth(keys, key), collations[key]))
			return NULL;

	for (int slot = 0; slot < result->nslots; slot++)
	{
		int partition = slot < bounds->nindexes ? bounds->indexes[slot] : -1;

		if (is_list && slot == result->nslots - 1)
			partition = bounds->null_index;
		if (partition < 0)
			partition = bounds->default_index;
		result->owners[slot] = partition < 0 ? NO_WORKER : partition_owners[partition];
	}
	return result;
}

Partitioning *
partitioning_of_table(RelOptInfo *rel, const int *partition_owners)
{
	List *keys = NIL;

	for (int key = 0; key < rel->part_scheme->partnatts; key++)
		keys = lappend(keys, linitial(rel->partexprs[key]));
	return partitioning_of_bounds(rel->boundinfo, keys, rel->part_scheme->partopfamily,
								  rel->part_scheme->partcollation, partition_owners);
}

static void
deal_slots(Partitioning *partitioning, Bitmapset *workers)
{
	int worker = -1;

	Assert(!bms_is_empty(workers));
	for (int slot = 0; slot < partitioning->nslots; slot++)
	{
		worker = bms_next_member(workers, worker);
		if (worker < 0)
			worker = bms_next_member(workers, -1);
		partitioning->owners[slot] = worker;
	}
}

List *
partitioning_hashable_keys(List *exprs)
{
	List *keys = NIL;
	ListCell *cell;

	foreach (cell, exprs)
	{
		Node *key = (Node *) expr_as_key(lfirst(cell));

		if (OidIsValid(routing_family(ROUTING_HASH, exprType(key))) &&
			!expr_is_row_independent(key))
			keys = lappend(keys, key);
	}
	return list_truncate(keys, PARTITION_MAX_KEYS);
}

Partitioning *
partitioning_by_hash(List *keys, int nbuckets, Bitmapset *workers)
{
	Partitioning *result = new_partitioning(ROUTING_HASH, nbuckets);

	result->nkeys = list_length(keys);
	result->bucket_per_slot = true;
	for (int key = 0; key < result->nkeys; key++)
	{
		result->families[key] =
			routing_family(ROUTING_HASH, exprType(list_nth(keys, key)));
		if (!OidIsValid(result->families[key]))
			return NULL;
	}
	deal_slots(result, workers);
	return result;
}

Partitioning *
partitioning_in_turn(Bitmapset *workers)
{
	Partitioning *result = new_partitioning(ROUTING_ANY, bms_num_members(workers));

	deal_slots(result, workers);
	return result;
}

static bool
same_bounds(const Partitioning *a, const Partitioning *b)
{
	if (a->bounds == b->bounds)
		return true;
	if (a->nslots != b->nslots)
		return false;
	for (int key = 0; key < a->nkeys; key++)
	{
		int16 length;
		bool by_value;

		if (a->bound_types[key] != b->bound_types[key] ||
			a->collations[key] != b->collations[key])
			return false;
		get_typlenbyval(a->bound_types[key], &length, &by_value);
		for (int i = 0; i < a->bounds->ndatums; i++)
		{
			if (a->bounds->kind && a->bounds->kind[i][key] != b->bounds->kind[i][key])
				return false;
			if (a->bounds->kind && a->bounds->kind[i][key] != PARTITION_RANGE_DATUM_VALUE)
				continue;
			if (!datumIsEqual(a->bounds->datums[i][key], b->bounds->datums[i][key],
							  by_value, length))
				return false;
		}
	}
	return true;
}

/* Returns the slot's owner, or NO_WORKER if the placement has no rows on that worker. */
static int
live_owner(const Placement *placement, int slot)
{
	const Partitioning *partitioning = placement->partitioning;
	int owner = partitioning->owners[slot % partitioning->nslots];

	return owner != NO_WORKER && bms_is_member(owner, placement->workers) ? owner
																		  : NO_WORKER;
}

static int64
least_common_multiple(int a, int b)
{
	int divisor = a;

	for (int rest = b; rest != 0;)
	{
		int next = divisor % rest;

		divisor = rest;
		rest = next;
	}
	return (int64) a / divisor * b;
}

const Partitioning *
partitioning_merge(const Placement *a, const Placement *b)
{
	const Partitioning *first = a->partitioning;
	const Partitioning *second = b->partitioning;
	Partitioning *merged;
	int64 nslots;

	if (first == NULL || second == NULL || first->kind != second->kind ||
		first->nkeys != second->nkeys ||
		memcmp(first->families, second->families, first->nkeys * sizeof(Oid)) != 0 ||
		!(first->kind == ROUTING_HASH || same_bounds(first, second)))
		return NULL;
	nslots = least_common_multiple(first->nslots, second->nslots);
	if (nslots > MAX_MERGED_SLOTS)
		return NULL;

	merged = copy_partitioning(first, (int) nslots);
	merged->bucket_per_slot = false;
	for (int slot = 0; slot < nslots; slot++)
	{
		int one = live_owner(a, slot);
		int other = live_owner(b, slot);

		if (one != other && one != NO_WORKER && other != NO_WORKER)
			return NULL;
		merged->owners[slot] = Max(one, other);
	}
	return merged;
}

const Partitioning *
partitioning_complete(const Placement *placement)
{
	const Partitioning *original = placement->partitioning;
	Partitioning *complete = copy_partitioning(original, original->nslots);

	complete->bucket_per_slot = false;
	deal_slots(complete, placement->workers);
	for (int slot = 0; slot < complete->nslots; slot++)
		if (live_owner(placement, slot) != NO_WORKER)
			complete->owners[slot] = original->owners[slot];
	return complete;
}

bool
partitioning_is_complete(const Partitioning *partitioning, Bitmapset *workers)
{
	Placement placement = {workers, partitioning};

	for (int slot = 0; slot < partitioning->nslots; slot++)
		if (live_owner(&placement, slot) == NO_WORKER)
			return false;
	return true;
}

const Partitioning *
partitioning_refine(const Partitioning *partitioning, Bitmapset *workers)
{
	int wanted =
		Min(FINE_BUCKETS_PER_WORKER * bms_num_members(workers), MAX_FINE_BUCKETS);
	int nslots = partitioning->nslots;
	Partitioning *fine;

	/*
	 * Only skew handling and adaptive execution gain from finer buckets.  Nor do we
	 * override a number of buckets that the user has set with shuffle_partitions.
	 */
	if (nslots > MAX_FINE_BUCKETS ||
		!(join_opt_settings.skew_join || join_opt_settings.adaptive) ||
		(partitioning->bucket_per_slot && join_opt_settings.shuffle_partitions > 0))
		return partitioning;
	while (partitioning->kind == ROUTING_HASH && nslots < wanted)
		nslots *= 2;
	fine = copy_partitioning(partitioning, nslots);
	fine->bucket_per_slot = true;
	for (int slot = 0; slot < nslots; slot++)
		fine->owners[slot] = partitioning->owners[slot % partitioning->nslots];
	return fine;
}

bool
join_key_suits(const JoinKey *equality, const Partitioning *partitioning, int key)
{
	return op_in_opfamily(equality->operator, partitioning->families[key]) &&
		   partitioning_accepts(partitioning, key,
								exprType((Node *) equality->sides[0])) &&
		   partitioning_accepts(partitioning, key, exprType((Node *) equality->sides[1]));
}

List *
join_keys_hashable(List *keys)
{
	List *hashable = NIL;
	ListCell *cell;

	foreach (cell, keys)
	{
		JoinKey *key = lfirst(cell);
		Partitioning trial = {
			ROUTING_HASH,
			1,
			{routing_family(ROUTING_HASH, exprType((Node *) key->sides[0]))}};

		if (OidIsValid(trial.families[0]) && join_key_suits(key, &trial, 0))
			hashable = lappend(hashable, key);
	}
	return list_truncate(hashable, PARTITION_MAX_KEYS);
}

List *
join_keys_side(List *keys, int side)
{
	List *exprs = NIL;
	ListCell *cell;

	foreach (cell, keys)
		exprs = lappend(exprs, ((JoinKey *) lfirst(cell))->sides[side]);
	return exprs;
}

static List *
bounds_as_text(const Partitioning *partitioning)
{
	PartitionBoundInfo bounds = partitioning->bounds;
	List *result = NIL;

	for (int i = 0; bounds != NULL && i < bounds->ndatums; i++)
		for (int key = 0; key < partitioning->nkeys; key++)
		{
			RoutingBound *bound = palloc0(sizeof(RoutingBound));
			Oid output;
			bool is_varlena;

			bound->kind =
				bounds->kind ? bounds->kind[i][key] : PARTITION_RANGE_DATUM_VALUE;
			getTypeOutputInfo(partitioning->bound_types[key], &output, &is_varlena);
			if (bound->kind == PARTITION_RANGE_DATUM_VALUE)
				bound->value = OidOutputFunctionCall(output, bounds->datums[i][key]);
			result = lappend(result, bound);
		}
	return result;
}

List *
partitioning_to_routing(const Partitioning *partitioning, Routing *routing)
{
	List *bucket_workers = NIL;

	routing->kind = partitioning->kind;
	routing->bounds = bounds_as_text(partitioning);
	for (int i = 0; i < partitioning->nkeys; i++)
	{
		RoutingKey *key = palloc0(sizeof(RoutingKey));

		if (partitioning->kind != ROUTING_HASH)
			key->bound_type = format_type_with_typemod(partitioning->bound_types[i], -1);
		key->c_collation = partitioning->collations[i] != DEFAULT_COLLATION_OID;
		routing->keys = lappend(routing->keys, key);
	}

	for (int slot = 0; slot < partitioning->nslots; slot++)
	{
		int owner = partitioning->owners[slot];
		int bucket = partitioning->bucket_per_slot ? slot : 0;

		while (bucket < list_length(bucket_workers) &&
			   list_nth_int(bucket_workers, bucket) != owner)
			bucket++;
		if (bucket == list_length(bucket_workers))
			bucket_workers = lappend_int(bucket_workers, owner);
		routing->slot_buckets = lappend_int(routing->slot_buckets, bucket);
	}
	routing->nbuckets = list_length(bucket_workers);
	return bucket_workers;
}

bool
placement_has_key(List *alternatives, Expr *expr)
{
	ListCell *cell;

	foreach (cell, alternatives)
		if (columns_same_value(lfirst(cell), expr))
			return true;
	return false;
}

List *
placement_match(const Placement *placement, List *join_keys, int side,
				const Placement *other)
{
	List *matches = NIL;

	for (int key = 0; key < list_length(placement->keys); key++)
	{
		ListCell *cell;

		foreach (cell, join_keys)
		{
			JoinKey *candidate = lfirst(cell);

			if (placement_has_key(list_nth(placement->keys, key),
								  candidate->sides[side]) &&
				(other == NULL || placement_has_key(list_nth(other->keys, key),
													candidate->sides[1 - side])) &&
				op_in_opfamily(candidate->operator,
							   placement->partitioning->families[key]))
			{
				matches = lappend(matches, candidate);
				break;
			}
		}
		if (list_length(matches) <= key)
			return NIL;
	}
	return matches;
}

void
placement_restrict(Placement *placement, List *columns)
{
	List *keys = NIL;
	ListCell *key;

	foreach (key, placement->keys)
	{
		List *kept = NIL;
		ListCell *cell;

		foreach (cell, lfirst(key))
			if (columns_compute(columns, lfirst(cell)))
				kept = lappend(kept, lfirst(cell));
		if (kept == NIL)
		{
			keys = NIL;
			break;
		}
		keys = lappend(keys, kept);
	}
	placement->keys = keys;
	if (keys == NIL)
		placement->partitioning = NULL;
}

static List *
rename_computable(List *alternatives, List *exprs, List *names)
{
	List *renamed = NIL;
	ListCell *cell;

	foreach (cell, alternatives)
		if (columns_compute(exprs, lfirst(cell)))
			renamed = lappend(renamed, columns_replace(lfirst(cell), exprs, names));
	return renamed;
}

Placement
placement_rename(const Placement *placement, List *exprs, List *names)
{
	Placement result = *placement;
	ListCell *key;

	placement_restrict(&result, exprs);
	result.keys = list_copy(result.keys);
	foreach (key, result.keys)
		lfirst(key) = rename_computable(lfirst(key), exprs, names);
	result.padded = rename_computable(result.padded, exprs, names);
	return result;
}

static bool
groups_by_key(const Placement *placement, int key, List *exprs)
{
	ListCell *cell;

	foreach (cell, exprs)
	{
		Expr *expr = expr_as_key(lfirst(cell));

		if (placement_has_key(list_nth(placement->keys, key), expr) &&
			!placement_has_key(placement->padded, expr) &&
			partitioning_accepts(placement->partitioning, key, exprType((Node *) expr)))
			return true;
	}
	return false;
}

bool
placement_groups(const Placement *placement, List *exprs)
{
	if (bms_membership(placement->workers) == BMS_SINGLETON)
		return true;
	for (int key = 0; key < list_length(placement->keys); key++)
		if (!groups_by_key(placement, key, exprs))
			return false;
	return placement->keys != NIL;
}

Placement
placement_union(const Placement *a, const Placement *b)
{
	Placement scattered = {bms_union(a->workers, b->workers)};
	Placement result = {scattered.workers, NULL, NIL,
						list_concat_copy(a->padded, b->padded)};
	ListCell *mine;
	ListCell *theirs;

	if (a->keys == NIL || b->keys == NIL)
		return scattered;
	result.partitioning = partitioning_merge(a, b);
	if (result.partitioning == NULL)
		return scattered;
	forboth (mine, a->keys, theirs, b->keys)
	{
		List *common = list_intersection(lfirst(mine), lfirst(theirs));

		if (common == NIL)
			return scattered;
		result.keys = lappend(result.keys, common);
	}
	return result;
}

bool
placement_covers(const Placement *a, const Placement *b)
{
	ListCell *mine;
	ListCell *theirs;

	/* Rows that are all on one worker are colocated with any others on it, by any key. */
	if (bms_membership(b->workers) == BMS_SINGLETON && !bms_equal(a->workers, b->workers))
		return false;
	if (b->partitioning == NULL)
		return true;
	if (list_length(a->keys) != list_length(b->keys))
		return false;
	forboth (mine, a->keys, theirs, b->keys)
	{
		ListCell *cell;

		foreach (cell, lfirst(theirs))
			if (!placement_has_key(lfirst(mine), lfirst(cell)) ||
				(placement_has_key(a->padded, lfirst(cell)) &&
				 !placement_has_key(b->padded, lfirst(cell))))
				return false;
	}
	return a->partitioning == b->partitioning || partitioning_merge(a, b) != NULL;
}
