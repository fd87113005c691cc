/*
 * sorter.h
 *	  Sorts any number of rows within work_mem.
 */
#ifndef JOIN_OPT_BATCH_SORTER_H
#define JOIN_OPT_BATCH_SORTER_H

#include "batch/node.h"
#include "batch/order/sort_keys.h"

typedef struct Sorter Sorter;

/* Only the first "bound" rows are wanted.  Its memory is all in the current context. */
extern Sorter *sorter_create(BatchLayout layout, const SortKeys *keys, int64 bound,
							 BatchUsage *usage);
extern void sorter_add(Sorter *sorter, const Batch *batch);
extern void sorter_finish(Sorter *sorter);

/* After sorter_finish, the rows can be read any number of times. */
extern Batch *sorter_next(Sorter *sorter);
extern void sorter_rewind(Sorter *sorter);

extern void sorter_close_files(Sorter *sorter);

#endif
