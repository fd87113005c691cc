/*
 * merge.h
 *	  Merges sorted runs of rows.
 */
#ifndef JOIN_OPT_BATCH_MERGE_H
#define JOIN_OPT_BATCH_MERGE_H

#include "batch/order/sort_keys.h"

/* The next batch of a run, or NULL at its end. */
typedef Batch *(*RunReader)(void *run);

typedef struct Merge Merge;

/* All of its memory comes from the current context. */
extern Merge *merge_create(const SortKeys *keys, int ncolumns, int max_runs);
extern void merge_add_run(Merge *merge, RunReader read, void *run);

/* Where rows tie, those of the run that was added first come first. */
extern Batch *merge_next(Merge *merge);

#endif
