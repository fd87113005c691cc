/*
 * range_index.c
 *	  Finds the stored rows that satisfy one or two inequalities with given values.
 *
 * Each group is sorted so that the rows that satisfy the first bound come first, whatever
 * the value; a binary search counts them.  For the second bound there is a binary tree
 * over the places.  Each node names the place below it whose key is the likeliest to
 * satisfy the bound, so a search skips any node whose own fails.  Finding k rows among n
 * thus takes about (k + 1) log n comparisons at most.
 *
 * The root is node 1, the children of node i are 2i and 2i + 1, and place p is node
 * nleaves + p.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"

#include "batch/order/range_index.h"

/* Below this node all keys are NULL, or have yet to be added. */
#define NO_PLACE PG_UINT32_MAX

void
range_index_add_bound(RangeIndex *index, const OpExpr *source, Oid ordering)
{
	RangeBound *bound = &index->bounds[index->nbounds++];
	BatchType *type = palloc(sizeof(BatchType));
	Oid left;
	Oid right;

	get_typlenbyval(exprType(linitial(source->args)), &type->length, &type->by_value);
	bound->store = store_create((BatchLayout){1, type});
	sort_keys_add(&bound->keys, 0, ordering, source->inputcollid, false);
	fmgr_info(get_opcode(source->opno), &bound->test);
	fmgr_info_set_expr((Node *) source, &bound->test);
	bound->collation = source->inputcollid;

	/* Between values of one type, the operator is the ordering itself or allows a tie. */
	op_input_types(source->opno, &left, &right);
	bound->limit = left != right ? -1 : source->opno != ordering;
}

void
range_index_add_equality(RangeIndex *index, const OpExpr *source, int nouter_columns)
{
	Assert(index->equal.count < RANGE_MAX_EQUALITIES);
	index->outer_columns[index->equal.count] =
		linitial_node(Var, source->args)->varattno - 1;
	sort_keys_add(
		&index->equal, lsecond_node(Var, source->args)->varattno - 1 - nouter_columns,
		get_ordering_op_for_equality_op(source->opno, false), source->inputcollid, false);
}

void
range_index_reset(RangeIndex *index)
{
	for (int i = 0; i < index->nbounds; i++)
		store_reset(index->bounds[i].store);
	index->sorted.count = 0;
}

static bool
can_match(const RangeIndex *index, int64 row)
{
	for (int i = 0; i < index->equal.count; i++)
		if (store_value(index->rows, row, index->equal.keys[i].column).isnull)
			return false;
	return !store_value(index->bounds[0].store, row, 0).isnull;
}

static void
sort_groups(RangeIndex *index)
{
	RowStore *keys = index->bounds[0].store;
	RowList *sorted = &index->sorted;
	bool has_groups = index->equal.count > 0;

	if (index->starts != NULL)
		pfree(index->starts);
	index->starts =
		MemoryContextAllocHuge(GetMemoryChunkContext(keys),
							   ((has_groups ? sorted->count : 1) + 1) * sizeof(uint32));
	index->starts[0] = 0;
	index->ngroups = 0;
	if (has_groups)
		radix_sort(sorted, index->rows, &index->equal, 0, sorted->count);
	for (int64 start = 0; start < sorted->count; start = index->starts[index->ngroups])
	{
		RowList group = {sorted->rows + start, sorted->spare + start, 1};

		CHECK_FOR_INTERRUPTS();
		while (start + group.count < sorted->count &&
			   sort_keys_compare_stored(&index->equal, 0, index->rows, group.rows[0],
										group.rows[group.count]) == 0)
			group.count++;
		radix_sort(&group, keys, &index->bounds[0].keys, 0, group.count);
		index->starts[++index->ngroups] = (uint32) (start + group.count);
	}
}

void
range_index_sort(RangeIndex *index)
{
	RowStore *keys = index->bounds[0].store;
	RowList *sorted = &index->sorted;
	Size size;

	row_list_prepare(sorted, keys, keys->nrows);
	for (int64 row = 0; row < keys->nrows; row++)
		if (can_match(index, row))
			sorted->rows[sorted->count++] = row;
	sort_groups(index);
	if (index->nbounds == 1)
		return;

	if (index->tree != NULL)
		pfree(index->tree);
	index->nleaves = (int64) pg_nextpower2_64(sorted->count + 1);
	size = 2 * index->nleaves * sizeof(uint32);
	index->tree = MemoryContextAllocHuge(GetMemoryChunkContext(keys), size);
	memset(index->tree, PG_UINT8_MAX, size);
}

static pg_attribute_always_inline bool
satisfies(RangeBound *bound, uint64 row, Datum value)
{
	Datum key = bound->store->values[row];

	if (bound->limit < 0)
		return DatumGetBool(
			FunctionCall2Coll(&bound->test, bound->collation, key, value));
	return sort_key_compare(bound->keys.keys, (NullableDatum){key, false},
							(NullableDatum){value, false}) < bound->limit;
}

void
range_index_find_group(RangeIndex *index, const Batch *outer, int position,
					   RangeSearch *search)
{
	int64 low = 0;
	int64 high = index->ngroups;

	while (low < high)
	{
		int64 middle = (low + high) / 2;
		uint64 row = index->sorted.rows[index->starts[middle]];
		int order = 0;

		/* A NULL comes after every group. */
		for (int i = 0; order == 0 && i < index->equal.count; i++)
		{
			SortKey *key = &index->equal.keys[i];

			order = sort_key_compare(
				key, column_value(&outer->columns[index->outer_columns[i]], position),
				store_value(index->rows, row, key->column));
		}
		if (order == 0)
		{
			search->next = index->starts[middle];
			search->end = index->starts[middle + 1];
			return;
		}
		if (order > 0)
			low = middle + 1;
		else
			high = middle;
	}
}

void
range_index_narrow(RangeIndex *index, RangeSearch *search)
{
	int64 low = search->next;
	int64 high = search->end;

	while (low < high)
	{
		int64 middle = (low + high) / 2;

		if (satisfies(&index->bounds[0], index->sorted.rows[middle], search->value))
			low = middle + 1;
		else
			high = middle;
	}
	search->end = low;
}

void
range_index_extend(RangeIndex *index, const BatchRows *keys)
{
	RangeBound *bound = &index->bounds[1];
	uint32 *tree = index->tree;
	int64 place = bound->store->nrows;

	store_append(bound->store, keys);
	for (; place < bound->store->nrows; place++)
	{
		if (store_value(bound->store, place, 0).isnull)
			continue;
		for (int64 node = index->nleaves + place; node > 0; node /= 2)
		{
			if (tree[node] != NO_PLACE &&
				sort_keys_compare_stored(&bound->keys, 0, bound->store, tree[node],
										 place) <= 0)
				break;
			tree[node] = (uint32) place;
		}
	}
}

static inline bool
has_match(RangeIndex *index, int64 node, Datum value)
{
	return index->tree[node] != NO_PLACE &&
		   satisfies(&index->bounds[1], index->tree[node], value);
}

int64
range_index_next(RangeIndex *index, RangeSearch *search)
{
	int64 nleaves = index->nleaves;

	if (index->nbounds == 1)
		return search->next < search->end ? search->next++ : -1;

	/* The places that are left are tried a node at a time, the largest that fits. */
	while (search->next < search->end)
	{
		int64 node = nleaves + search->next;
		int height = Min(pg_rightmost_one_pos64(node),
						 pg_leftmost_one_pos64(search->end - search->next));

		node >>= height;
		if (!has_match(index, node, search->value))
		{
			search->next += (int64) 1 << height;
			continue;
		}
		while (node < nleaves)
			node = 2 * node + !(index->tree[2 * node] == index->tree[node] ||
								has_match(index, 2 * node, search->value));
		search->next = node - nleaves + 1;
		return node - nleaves;
	}
	return -1;
}
