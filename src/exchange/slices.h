/*
 * slices.h
 *	  A large key filter in slices, so that each can be merged on another worker.
 *
 * Sending every writer's filter to every worker would move N x N of them.  This way a
 * worker receives two filters' worth, however many workers there are.
 */
#ifndef JOIN_OPT_SLICES_H
#define JOIN_OPT_SLICES_H

#include "exchange/spool.h"
#include "base/wire.h"

/* Returns the number of slices into which each of so many writers cuts its filter. */
extern int slices_count(int nwriters);

/* Returns the stored size of one slice. */
extern int64 slices_size(int64 filter_size, int count);

/* Writes one slice of the filter into each of the spool's parts. */
extern void slices_write(Spool *spool, Bytes filter);

/* Writes the union of so many versions of one slice into the spool's first part. */
extern void slices_merge(const List *segments, int64 count, Spool *spool);

/*
 * Puts a filter together from its slices, which may come in any order.  Returns no bytes
 * if it is too full to be of use.
 */
extern Bytes slices_join(const List *segments, int64 count);

#endif
