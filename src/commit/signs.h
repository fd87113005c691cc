/*
 * signs.h
 *	  Locks by which the sessions and the watcher of a database tell each other things.
 *
 * Without a preload there is no shared memory of our own, but the lock table is shared,
 * and a lock goes when its holder does.  pg_locks shows a sign as an advisory lock, with
 * its kind as objsubid.  A user's advisory locks have 1 or 2 there.
 */
#ifndef JOIN_OPT_SIGNS_H
#define JOIN_OPT_SIGNS_H

#include "storage/lockdefs.h"

/* Recovery and the search for deadlocks, which are in SQL, spell the first two too. */
typedef enum SignKind
{
	SIGN_COMMITTING = 19001, /* the commit with this ID is still in its session's hands */
	SIGN_REMOTE_PROCESS,	 /* this server's OID and process ID work for the holder */
	SIGN_WATCHING,			 /* the holder is the watcher */
	SIGN_NEEDS_WATCHER,		 /* the holder's transaction relies on the watcher */
	SIGN_VICTIM				 /* this process is being cancelled to end a deadlock */
} SignKind;

/* Shares the sign until the transaction ends, whatever becomes of its savepoints. */
extern void sign_show(SignKind kind, uint64 key);

/* Holds it alone, also between transactions.  Returns false if someone else has it. */
extern bool sign_seize(SignKind kind, uint64 key);
extern void sign_release(SignKind kind, uint64 key);

/* Has another process seized it? */
extern bool sign_is_seized(SignKind kind, uint64 key);

#endif
