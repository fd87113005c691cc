/*
 * aggregate.h
 *	  Aggregate functions that take their input in batches.
 *
 * All of them ignore a row in which an argument is NULL.  A numeric may come scaled.
 */
#ifndef JOIN_OPT_BATCH_AGGREGATE_H
#define JOIN_OPT_BATCH_AGGREGATE_H

#include "nodes/primnodes.h"

#include "batch/batch.h"

typedef struct BatchAggregate BatchAggregate;

/* Whether the function is covered.  DISTINCT and FILTER are the caller's to apply. */
extern bool batch_aggregate_knows(const Aggref *aggref);

/* The same, for a caller that has no way to apply DISTINCT or pass two arguments. */
extern bool batch_aggregate_supports(const Aggref *aggref);

/*
 * The arguments must be Vars of the input.  The state takes the next bytes of each group,
 * from *group_size, which is advanced.  They start as zeros, and may come to point into
 * the given memory context.
 */
extern BatchAggregate *batch_aggregate_create(const Aggref *aggref, Size *group_size,
											  MemoryContext states);

/* Adds each row to its group; groups is indexed by position in the batch. */
extern void batch_aggregate_update(BatchAggregate *aggregate, const BatchRows *rows,
								   char *const *groups);

/* Adds all of the rows to one group, which is faster. */
extern void batch_aggregate_update_group(BatchAggregate *aggregate, const BatchRows *rows,
										 char *group);

/* The result, perhaps in the current memory context.  It can be asked for again. */
extern NullableDatum batch_aggregate_result(BatchAggregate *aggregate, char *group);

/* The same for several groups at once.  The column may come out scaled. */
extern void batch_aggregate_results(BatchAggregate *aggregate, char *const *groups,
									int count, BatchColumn *column);

#endif
