/*
 * radix.h
 *	  Sorts the numbers of a store's rows.
 */
#ifndef JOIN_OPT_BATCH_RADIX_H
#define JOIN_OPT_BATCH_RADIX_H

#include "batch/order/sort_keys.h"

/* Numbers of rows, with room to sort them.  A zeroed one is empty. */
typedef struct RowList
{
	uint64 *rows;
	uint64 *spare;
	int64 count;
	int64 capacity;
} RowList;

/* Empties a list, and makes room for so many rows in the store's own context. */
extern void row_list_prepare(RowList *list, RowStore *store, int64 capacity);

/* Lists all rows of a store. */
extern void row_list_fill(RowList *list, RowStore *store);

/*
 * Gives the places from "from" up to "to" the rows that a full sort would put there.  The
 * other places hold nothing of use afterwards.  Rows that tie stay in the store's order.
 */
extern void radix_sort(RowList *list, const RowStore *store, const SortKeys *keys,
					   int64 from, int64 to);

#endif
