/*
 * ranks.h
 *	  Codes for values that can only be compared, such as strings under a locale.
 */
#ifndef JOIN_OPT_BATCH_RANKS_H
#define JOIN_OPT_BATCH_RANKS_H

#include "batch/order/sort_codes.h"

/* The most memory that making them takes, for each row */
#define RANK_BYTES_PER_ROW 40

/* Like sort_codes_make().  The key must allow ranks. */
extern void ranks_make(SortKey *key, SortCodes *codes);

#endif
