/*
 * memo.h
 *	  Remembers which group some keys belong to, so that they need no hashing.
 */
#ifndef JOIN_OPT_BATCH_MEMO_H
#define JOIN_OPT_BATCH_MEMO_H

#include "batch/table.h"

typedef struct GroupMemo GroupMemo;

/* For the first columns of a layout.  It takes at most about that many bytes. */
extern GroupMemo *memo_create(int nkeys, const BatchType *types, Size most_bytes);
extern void memo_reset(GroupMemo *memo);

/*
 * Sets ids[] for the rows that it knows, and returns the others, which may use unknown as
 * their storage.
 */
extern BatchRows memo_find(GroupMemo *memo, const Batch *batch, BatchRowId *ids,
						   uint16 *unknown);

/* Notes the groups of the rows that the last memo_find() returned; 0 is no group. */
extern void memo_note(GroupMemo *memo, const BatchRows *rows, const BatchRowId *ids);

#endif
