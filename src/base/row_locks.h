/*
 * row_locks.h
 *	  The SQL of a locking clause.
 */
#ifndef JOIN_OPT_ROW_LOCKS_H
#define JOIN_OPT_ROW_LOCKS_H

#include "nodes/lockoptions.h"

/* It begins with a space. */
static inline char *
row_lock_sql(LockClauseStrength strength, LockWaitPolicy policy)
{
	static const char *const strengths[] = {[LCS_FORKEYSHARE] = "KEY SHARE",
											[LCS_FORSHARE] = "SHARE",
											[LCS_FORNOKEYUPDATE] = "NO KEY UPDATE",
											[LCS_FORUPDATE] = "UPDATE"};
	static const char *const policies[] = {[LockWaitBlock] = "",
										   [LockWaitSkip] = " SKIP LOCKED",
										   [LockWaitError] = " NOWAIT"};

	Assert(strength != LCS_NONE);
	return psprintf(" FOR %s%s", strengths[strength], policies[policy]);
}

#endif
