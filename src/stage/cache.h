/*
 * cache.h
 *	  A worker's cache of the blocks of recent broadcasts.
 */
#ifndef JOIN_OPT_STAGE_CACHE_H
#define JOIN_OPT_STAGE_CACHE_H

#include "exchange/spool.h"

/* Writes the cached blocks into the inbox, and returns the positions of the others. */
extern List *cache_fill(const Segment *inbox, List *digests);

/* Caches the blocks of a filled inbox, as far as work_mem allows. */
extern void cache_keep(Segment *inbox);

#endif
