/*
 * sort_keys.h
 *	  The columns by which rows are ordered, and comparing their values.
 */
#ifndef JOIN_OPT_BATCH_SORT_KEYS_H
#define JOIN_OPT_BATCH_SORT_KEYS_H

#include "nodes/pg_list.h"
#include "utils/sortsupport.h"

#include "batch/decimal.h"
#include "batch/order/store.h"

/* What is known of an order, apart from its comparison function */
typedef enum SortKind
{
	SORT_OPAQUE,
	SORT_INTEGER, /* signed, of any width */
	SORT_FLOAT,
	SORT_NUMERIC,
	SORT_BYTES, /* byte by byte, a prefix first */
	SORT_PADDED /* the same, apart from trailing spaces */
} SortKind;

typedef struct SortKey
{
	int column; /* from zero */
	SortKind kind;
	int length; /* of the type */
	Oid ordering;
	SortSupportData support;
	SortSupport ranking; /* for ranks.c, with abbreviations; NULL if it gets no ranks */
} SortKey;

typedef struct SortKeys
{
	int count;
	SortKey *keys;
} SortKeys;

/* Takes the operator that is true for values in order: a "<" or a ">". */
extern void sort_keys_add(SortKeys *keys, int column, Oid ordering, Oid collation,
						  bool nulls_first);

/* Lets values without codes be ranked.  The caller must count the memory for that. */
extern void sort_keys_allow_ranks(SortKeys *keys);

/* Keys that tell only whether rows are equal, from a plan's arrays. */
extern SortKeys sort_keys_for_equality(int count, const AttrNumber *columns,
									   const Oid *operators, const Oid *collations);

/* Less than zero if a comes before b, and zero if they tie. */
static pg_attribute_always_inline int
sort_key_compare(SortKey *key, NullableDatum a, NullableDatum b)
{
	int64 x;
	int64 y;
	Decimal first;
	Decimal second;

	if (key->kind == SORT_INTEGER && likely(!a.isnull && !b.isnull))
	{
		x = batch_value_word(a.value, key->length);
		y = batch_value_word(b.value, key->length);
	}
	else if (key->kind == SORT_NUMERIC && !a.isnull && !b.isnull &&
			 batch_decimal_read(a.value, &first) &&
			 batch_decimal_read(b.value, &second) && first.scale == second.scale)
	{
		x = (int64) first.mantissa;
		y = (int64) second.mantissa;
	}
	else
		return ApplySortComparator(a.value, a.isnull, b.value, b.isnull, &key->support);
	return key->support.ssup_reverse ? (x < y) - (x > y) : (x > y) - (x < y);
}

/* Compares two rows of batches that have the same columns. */
static pg_attribute_always_inline int
sort_keys_compare(const SortKeys *keys, const Batch *a, int a_position, const Batch *b,
				  int b_position)
{
	int order = 0;

	for (SortKey *key = keys->keys; order == 0 && key < keys->keys + keys->count; key++)
		order = sort_key_compare(key, column_value(&a->columns[key->column], a_position),
								 column_value(&b->columns[key->column], b_position));
	return order;
}

/* Compares two rows of a store, which are known to tie before the key "first". */
extern int sort_keys_compare_stored(const SortKeys *keys, int first,
									const RowStore *store, uint64 a, uint64 b);

#endif
