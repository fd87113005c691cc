/*
 * sliding.h
 *	  An aggregate over a range of a store's rows that moves forwards.
 */
#ifndef JOIN_OPT_BATCH_SLIDING_H
#define JOIN_OPT_BATCH_SLIDING_H

#include "batch/order/fold.h"

typedef struct Sliding Sliding;

/*
 * "drops_rows" says that a range may start within the one before it.  Neither of these
 * two accepts what would then take longer than in PostgreSQL's own window.
 */
extern bool sliding_supports(Oid function, bool drops_rows);
extern bool sliding_start(Sliding *sliding, bool drops_rows);

/* sliding_start() must be called whenever the store has been filled. */
extern Sliding *sliding_create(const AggregateCall *call, const RowStore *store);

/* Neither bound may be less than the last time.  Allocates in the current context. */
extern NullableDatum sliding_result(Sliding *sliding, int64 start, int64 end);

#endif
