/*
 * signs.c
 *	  Signs, as advisory locks of kinds that SQL cannot take.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/resowner.h"

#include "commit/signs.h"

static LOCKTAG
tag_of(SignKind kind, uint64 key)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (key >> 32), (uint32) key, kind);
	return tag;
}

void
sign_show(SignKind kind, uint64 key)
{
	LOCKTAG tag = tag_of(kind, key);
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = TopTransactionResourceOwner;
	(void) LockAcquire(&tag, ShareLock, false, false);
	CurrentResourceOwner = caller;
}

bool
sign_seize(SignKind kind, uint64 key)
{
	LOCKTAG tag = tag_of(kind, key);

	return LockAcquire(&tag, ExclusiveLock, true, true) != LOCKACQUIRE_NOT_AVAIL;
}

void
sign_release(SignKind kind, uint64 key)
{
	LOCKTAG tag = tag_of(kind, key);

	(void) LockRelease(&tag, ExclusiveLock, true);
}

bool
sign_is_seized(SignKind kind, uint64 key)
{
	LOCKTAG tag = tag_of(kind, key);

	if (LockAcquire(&tag, ShareLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	(void) LockRelease(&tag, ShareLock, true);
	return false;
}
