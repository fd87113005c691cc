/*
 * sort_keys.c
 *	  Finds out what is known of each key's order.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/typcache.h"

#include "batch/order/sort_keys.h"

static SortKind
kind_of_type(Oid type, Oid collation)
{
	switch (type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return SORT_INTEGER;
		case FLOAT4OID:
		case FLOAT8OID:
			return SORT_FLOAT;
		case NUMERICOID:
			return SORT_NUMERIC;
		case UUIDOID:
		case BYTEAOID:
			return SORT_BYTES;
		case TEXTOID:
		case BPCHAROID:
			if (!OidIsValid(collation) || !batch_collation_is_c(collation))
				return SORT_OPAQUE;
			return type == TEXTOID ? SORT_BYTES : SORT_PADDED;
		default:
			return SORT_OPAQUE;
	}
}

static Oid
operand_type(Oid ordering)
{
	Oid left;
	Oid right;

	op_input_types(ordering, &left, &right);
	return left;
}

static SortKind
sort_kind(Oid ordering, Oid collation)
{
	Oid type = operand_type(ordering);
	SortKind kind = kind_of_type(type, collation);
	TypeCacheEntry *usual;

	if (kind == SORT_OPAQUE)
		return kind;

	/* ORDER BY ... USING may name another order of the same type. */
	usual = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	return ordering == usual->lt_opr || ordering == usual->gt_opr ? kind : SORT_OPAQUE;
}

void
sort_keys_add(SortKeys *keys, int column, Oid ordering, Oid collation, bool nulls_first)
{
	Size size = (keys->count + 1) * sizeof(SortKey);
	SortKey *key;

	keys->keys = keys->count > 0 ? repalloc(keys->keys, size) : palloc(size);
	key = &keys->keys[keys->count++];
	*key = (SortKey){
		.column = column,
		.kind = sort_kind(ordering, collation),
		.length = get_typlen(operand_type(ordering)),
		.ordering = ordering,
		.support = {.ssup_cxt = CurrentMemoryContext,
					.ssup_collation = collation,
					.ssup_nulls_first = nulls_first},
	};
	PrepareSortSupportFromOrderingOp(ordering, &key->support);
}

void
sort_keys_allow_ranks(SortKeys *keys)
{
	for (SortKey *key = keys->keys; key < keys->keys + keys->count; key++)
	{
		if (key->kind != SORT_OPAQUE)
			continue;
		key->ranking = palloc(sizeof(SortSupportData));
		*key->ranking = (SortSupportData){.ssup_cxt = CurrentMemoryContext,
										  .ssup_collation = key->support.ssup_collation,
										  .abbreviate = true};
		PrepareSortSupportFromOrderingOp(key->ordering, key->ranking);
	}
}

SortKeys
sort_keys_for_equality(int count, const AttrNumber *columns, const Oid *operators,
					   const Oid *collations)
{
	SortKeys keys = {0};

	for (int i = 0; i < count; i++)
		sort_keys_add(&keys, columns[i] - 1,
					  get_ordering_op_for_equality_op(operators[i], false), collations[i],
					  false);
	return keys;
}

int
sort_keys_compare_stored(const SortKeys *keys, int first, const RowStore *store, uint64 a,
						 uint64 b)
{
	int order = 0;

	for (int i = first; order == 0 && i < keys->count; i++)
	{
		SortKey *key = &keys->keys[i];

		order = sort_key_compare(key, store_value(store, a, key->column),
								 store_value(store, b, key->column));
	}
	return order;
}
