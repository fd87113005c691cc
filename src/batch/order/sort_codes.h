/*
 * sort_codes.h
 *	  Unsigned numbers that are in the same order as a key's values.
 */
#ifndef JOIN_OPT_BATCH_SORT_CODES_H
#define JOIN_OPT_BATCH_SORT_CODES_H

#include "batch/order/sort_keys.h"

/* The codes of some rows.  A code is valid only beside the others of the same rows. */
typedef struct SortCodes
{
	const RowStore *store;
	const uint64 *rows; /* each has the row's number in the bits of row_mask */
	uint64 row_mask;
	int64 count;

	uint64 *codes; /* ascending as the values do; unset for a NULL */
	uint64 least;
	uint64 greatest;
	bool has_nulls;
	bool is_exact; /* equal codes stand for equal values */
} SortCodes;

static inline NullableDatum
sort_codes_value(const SortKey *key, const SortCodes *codes, int64 i)
{
	return store_value(codes->store, codes->rows[i] & codes->row_mask, key->column);
}

/* Fills in the second half.  Returns false if these values can only be compared. */
extern bool sort_codes_make(const SortKey *key, SortCodes *codes);

#endif
