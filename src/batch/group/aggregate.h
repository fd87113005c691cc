/*
 * aggregate.h
 *	  Aggregate functions that take their input in batches.
 */
#ifndef JOIN_OPT_BATCH_AGGREGATE_H
#define JOIN_OPT_BATCH_AGGREGATE_H

#include "nodes/primnodes.h"

#include "batch/batch.h"

typedef struct BatchAggregate BatchAggregate;

extern bool batch_aggregate_supports(const Aggref *aggref);

/*
 * The argument must be a Var of the input.  The state takes the next bytes of each group,
 * from *group_size, which is advanced.  They start as zeros, and may come to point into
 * the given memory context.
 */
extern BatchAggregate *batch_aggregate_create(const Aggref *aggref, Size *group_size,
											  MemoryContext states);

/* Adds each row to its group; groups is indexed by position in the batch. */
extern void batch_aggregate_update(BatchAggregate *aggregate, const BatchRows *rows,
								   char *const *groups);

/* The result, perhaps in the current memory context.  It can be asked for again. */
extern NullableDatum batch_aggregate_result(BatchAggregate *aggregate, char *group);

#endif
