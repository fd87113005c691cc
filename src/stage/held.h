/*
 * held.h
 *	  The spools that a worker keeps for its coordinator between requests.
 */
#ifndef JOIN_OPT_STAGE_HELD_H
#define JOIN_OPT_STAGE_HELD_H

#include "protocol/protocol.h"

/*
 * Both make a spool that ends with the current transaction or savepoint, at the latest.
 */
extern Spool *held_create(int nparts, int64 memory_limit);
extern Spool *held_create_inbox(int64 size);

/* Gives the spool a number, by which later requests can name it. */
extern SpoolHandle held_add(Spool *spool);
extern void held_release(int id);

/* Raises an error unless this backend holds such a spool, with such a part. */
extern Spool *held_spool(int id, int part);

/* Returns an input's bytes: the inline ones, then its extents. */
extern List *held_segments(const StageInput *input);

#endif
